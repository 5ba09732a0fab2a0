"""Say what an edit undoes under cargo or tsc, and check the build that followed.

Sources keep their fixed time, so no tool is told of an edit by its clock. Instead, whatever looked
at a changed file loses what it wrote, whether or not it had declared that file.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.seen import relative
from cachesvc.pipeline.warm import StartEmpty
from cachesvc.pipeline.warm.commands import Command
from cachesvc.pipeline.warm.tracking import Run, Tracking
from cachesvc.sandbox.tracing.flags import CHANGES, MODIFY, READ, REMOVE, WRITE
from cachesvc.source.tree import FOLDER, LINK, Change, parents


class Surprise(StartEmpty):
    """The project's own Units cannot be trusted. Those of fetched packages may be."""


class Invalid(NamedTuple):
    tracking: Tracking  # without what is deleted, and with the undone Units owed
    unmade: set[str]
    scripts: set[str]  # to be dated now, which makes cargo run them again
    records: set[str]  # to be dated before the sources, which makes `tsc -b` compare contents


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
    changed = _changed(changes, made)
    thorough = _affects_tools(tracking, changes, made) or thorough
    unmade = {path for path in made if path not in writers}
    unmade.update(p for p in outputs if p in writers and not tools[writers[p][0]].is_emitter)
    products, readers = defaultdict(list), defaultdict(list)
    for path, (_, name) in writers.items():
        products[name].append(path)
    for name, unit in units.items():
        for path in unit.reads:
            readers[path].append(name)

    # What a script made is made again, and perhaps differently.
    changed.update(path for path in made if path not in writers)
    pending = [
        name
        for name, unit in units.items()
        if unit.is_owed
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
    owed = {name: units[name]._replace(is_owed=True) for name in undone}
    return Invalid(
        Tracking(tools, units | owed, kept),
        unmade,
        {unit.program for unit in owed.values() if unit.program and unit.program in kept},
        {path for path in kept if path.endswith(".tsbuildinfo")},
    )


def _changed(changes: Sequence[Change], made: Collection[str]) -> set[str]:
    changed = set()
    for path, old, new in changes:
        if path in made or any(node and node.kind == LINK for node in (old, new)):
            raise StartEmpty(f"{path} changed in kind")
        if old and (old.kind == FOLDER or (new and new.kind == FOLDER)):
            raise StartEmpty(f"{path} is gone")
        changed.add(path)
        if not (old and new):
            changed.add(path.rpartition("/")[0] + "/")
    return changed


def _affects_tools(tracking: Tracking, changes: Sequence[Change], made: Collection[str]) -> bool:
    """Whether a manifest changed. Raises StartEmpty for settings, and for an emitter's set."""
    found = False
    for tool in tracking.tools.values():
        reads, looks = set(tool.reads), set(tool.looks)
        for path in reads.intersection(made):
            if not tool.is_emitter or path.endswith(".json"):
                raise StartEmpty(f"the build makes {path}, which holds a tool's settings")
        for path, old, new in changes:
            if tool.is_emitter:
                # tsc never removes what it emitted for other settings or other sources.
                is_setting = path in reads and path.endswith(".json")
                if is_setting or (not (old and new) and path in looks):
                    raise StartEmpty(f"{path} decides which files are emitted")
            elif path in reads:
                if not toolchains.is_manifest(path):
                    raise StartEmpty(f"{path} holds a tool's settings")
                found = True
    return found


def _folders_of(paths: Collection[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    return folders.union(*map(parents, folders))


def audit_tools(
    before: Tracking,
    after: Tracking,
    runs: dict[str, Run],
    bystanders: Sequence[Command],
    changes: Sequence[Change],
    passed: bool,
) -> None:
    """`before` is what `invalidate` left."""
    edited = {change.path for change in changes}
    is_explained = passed or any(run.leader.failed for run in runs.values() if run.is_tool)
    if not is_explained and any(c.role != "compiler" and _met(c, before) for c in bystanders):
        raise StartEmpty("the build failed beside what a tool had left")
    for name, tool in before.tools.items():
        if name not in runs:
            # Only a relinker's Units can be left owing.
            if passed or tool.is_emitter:
                raise StartEmpty("a tool that had run before did not run again")
        elif tool.is_emitter:
            unread = edited.intersection(tool.reads) - runs[name].paths(READ)
            if moved := unread | ({*tool.reads} ^ {*after.tools[name].reads}):
                raise StartEmpty(f"{min(moved)} may have changed which files are emitted")
        else:
            for path in {*after.tools[name].reads} - {*tool.reads}:
                if not toolchains.is_manifest(path):
                    raise StartEmpty(f"{path} holds a tool's settings")


def _met(command: Command, tracking: Tracking) -> bool:
    return any(relative(path) in tracking.writers for path in command.flags)


def audit_units(
    before: Tracking,
    after: Tracking,
    runs: dict[str, Run],
    bystanders: Sequence[Command],
    passed: bool,
) -> Tracking:
    """Gives `after`, less the Units that the project no longer has. Raises Surprise."""
    for path, (_, name) in before.writers.items():
        run = runs.get(name)
        if run and not run.is_tool and run.leader.role != "compiler":
            flags = run.flags.get(path, 0)
            is_anew = flags & (WRITE | REMOVE) and not flags & (READ | MODIFY)
            if not (is_anew or toolchains.is_bookkeeping(f"/{path}")):
                raise Surprise(f"{run.leader.title} ran again beside its old {path}")
    renewed = {p for run in runs.values() if not run.is_tool for p in run.paths(WRITE)}
    renewed.update(
        relative(p) or "" for each in bystanders for p, how in each.flags.items() if how & CHANGES
    )
    renewed.discard("")
    units = {}
    for name, unit in after.units.items():
        if name in runs:
            units[name] = unit
        elif not unit.is_owed:
            if not renewed.isdisjoint(unit.looks):
                if passed:
                    raise Surprise(f"{unit.title} did not run again, though a file it used is new")
                unit = unit._replace(is_owed=True)
            units[name] = unit
        elif not passed:
            units[name] = unit
        elif unit.program in after.writers:
            raise Surprise(f"{unit.title} was out of date, and did not run again")
    return after._replace(units=units)
