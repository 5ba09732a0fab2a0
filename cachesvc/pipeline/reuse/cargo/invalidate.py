"""Say what an edit undoes under cargo, and check the build that followed.

Sources keep their fixed time, so no tool is told of an edit by its clock. Instead, whatever looked
at a changed file loses what it wrote, whether or not it had declared that file.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.cargo.tracking import Run, Tracking
from cachesvc.pipeline.reuse.invocations import Invocation
from cachesvc.sandbox.tracing.flags import CHANGES, MODIFY, READ, REMOVE, WRITE
from cachesvc.source.tree import FOLDER, LINK, Change, parents


class UnitsUntrusted(StartEmpty):
    """The project's own Units cannot be trusted. Those of fetched packages may be."""


class Invalid(NamedTuple):
    tracking: Tracking  # without what is deleted, and with the undone Units marked to run
    unmade: set[str]
    scripts: set[str]  # to be dated now, which makes cargo run them again


def invalidate(
    tracking: Tracking,
    changes: Sequence[Change],
    made: Collection[str],
    outputs: Collection[str],
    *,
    thorough: bool,
) -> Invalid:
    """`made` holds folders too. A `thorough` one keeps only what came of fetched packages."""
    tools, units, writers = tracking
    changed = _changed(tracking, changes, made)
    thorough = _affects_manifests(tracking, {*changed, *made}) or thorough
    unmade = {path for path in made if path not in writers}
    # The tool links its outputs again, so none is left over. It would not miss a Unit's own.
    unmade.update(
        path for path in outputs if (by := writers.get(path)) and (by.is_link or by.unit in tools)
    )
    products, readers = defaultdict(list), defaultdict(list)
    for path, (_, name, _) in writers.items():
        products[name].append(path)
    for name, unit in units.items():
        for path in unit.reads:
            readers[path].append(name)

    # What a script made is made again, and perhaps differently.
    changed.update(path for path in made if path not in writers)
    pending = [
        name
        for name, unit in units.items()
        if unit.must_run
        or unit.always_runs
        or not changed.isdisjoint(unit.looks)
        or (thorough and unit.is_local and (unit.program or products[name]))
    ]
    undone = set[str]()
    while pending:
        if (name := pending.pop()) not in undone:
            undone.add(name)
            for path in products[name]:
                if thorough or not toolchains.is_bookkeeping(f"/{path}"):
                    unmade.add(path)
                    pending += readers.pop(path, ())
    kept = {path: names for path, names in writers.items() if path not in unmade}
    unmade.difference_update(_folders_of(kept))
    must_run = {name: units[name]._replace(must_run=True) for name in undone}
    return Invalid(
        Tracking(tools, units | must_run, kept),
        unmade,
        {unit.program for unit in must_run.values() if unit.program and unit.program in kept},
    )


def _changed(tracking: Tracking, changes: Sequence[Change], made: Collection[str]) -> set[str]:
    changed, folders = set(), []
    for path, old, new in changes:
        if path in made or any(node and node.kind == LINK for node in (old, new)):
            raise StartEmpty(f"{path} changed in kind")
        if FOLDER in (old and old.kind, new and new.kind):
            folders.append(f"{path}/")
        changed.add(path)
        if not (old and new and old.is_file and new.is_file):
            changed.add(path.rpartition("/")[0] + "/")
    if below := tuple(folders):
        if any(path.startswith(below) for path in made):
            raise StartEmpty("a folder with made files is gone")
        known = (*tracking.tools.values(), *(unit.looks for unit in tracking.units.values()))
        changed.update(path for paths in known for path in paths if path.startswith(below))
    return changed


def _affects_manifests(tracking: Tracking, changed: set[str]) -> bool:
    """Raises StartEmpty for a tool's settings, which reach fetched packages too."""
    reads = {path for paths in tracking.tools.values() for path in paths}
    _require_manifests(reads & changed)
    return bool(reads & changed)


def _require_manifests(paths: Collection[str]) -> None:
    for path in paths:
        if not toolchains.is_manifest(path):
            raise StartEmpty(f"{path} holds a tool's settings")


def _folders_of(paths: Collection[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    return folders.union(*map(parents, folders))


def audit_tools(
    before: Tracking,
    after: Tracking,
    runs: dict[str, Run],
    outside_tools: Sequence[Invocation],
    passed: bool,
) -> None:
    """`before` is what `invalidate` left."""
    is_explained = passed or any(run.leader.failed for run in runs.values() if run.is_tool)
    if not is_explained and any(c.role != "compiler" and _met(c, before) for c in outside_tools):
        raise StartEmpty("the build failed beside what a tool had left")
    for name, reads in before.tools.items():
        if passed and name not in runs:
            raise StartEmpty("a tool that had run before did not run again")
        _require_manifests({*after.tools[name]} - {*reads})


def _met(command: Invocation, tracking: Tracking) -> bool:
    return any(relative(path) in tracking.writers for path in command.flags)


def audit_units(
    before: Tracking,
    after: Tracking,
    runs: dict[str, Run],
    outside_tools: Sequence[Invocation],
    passed: bool,
) -> Tracking:
    """Gives `after`, less the Units that the project no longer has. Raises UnitsUntrusted.

    A script that met its old files is marked in `after`, so that it loses them from now on.
    """
    for path, (_, name, _) in before.writers.items():
        run = runs.get(name)
        if run and not run.is_tool and run.leader.role != "compiler":
            flags = run.flags.get(path, 0)
            is_anew = flags & (WRITE | REMOVE) and not flags & (READ | MODIFY)
            if not (is_anew or toolchains.is_bookkeeping(f"/{path}")):
                after.units[name] = after.units[name]._replace(always_runs=True)
                raise UnitsUntrusted(f"{run.leader.title} ran again beside its old {path}")
    renewed = {p for run in runs.values() if not run.is_tool for p in run.paths(WRITE)}
    renewed.update(
        relative(p) or ""
        for each in outside_tools
        for p, how in each.flags.items()
        if how & CHANGES
    )
    renewed.discard("")
    units = {}
    for name, unit in after.units.items():
        if name in runs:
            units[name] = unit
        elif not unit.must_run:
            if not renewed.isdisjoint(unit.looks):
                if passed:
                    raise UnitsUntrusted(
                        f"{unit.title} did not run again, though a file it used is new"
                    )
                unit = unit._replace(must_run=True)
            units[name] = unit
        elif not passed:
            units[name] = unit
        elif unit.program in after.writers:
            raise UnitsUntrusted(f"{unit.title} was out of date, and did not run again")
    return after._replace(units=units)
