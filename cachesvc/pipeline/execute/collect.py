"""Collect: which of the files that a build made are its outputs."""

import os
import stat
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import toolchains
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute import folder_use
from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.execute.steady import erase
from cachesvc.pipeline.lookup.placement import FOLDER_IN_TEXT, is_safe_link, is_safe_path
from cachesvc.pipeline.notes import stand_ins
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.source.digest import stamp_of
from cachesvc.source.git import dot_git_of
from cachesvc.source.patterns import parse, rules
from cachesvc.source.tree import LINK, Node, file_node
from cachesvc.store import disk
from cachesvc.store.kept.workspaces import Workspace

MAX_OUTPUTS = 200_000  # a choice: twice the largest project that the benchmarks build


class Kept(NamedTuple):
    """An output that is a Blob already."""

    stamp: str
    node: Node
    is_located: bool = False  # as in folder_use.Use
    needed_for: str = ""
    erasure: str = ""
    stand_ins: str = ""  # as from stand_ins.shown_by


Stored = dict[str, Kept]


class Collected(NamedTuple):
    outputs: dict[str, Node]  # oldest first
    notes: list[str]  # on what was left out
    located: tuple[str, ...]
    modes: dict[str, int]
    needed_for: str  # why the build must run at the checkout's path, if an output says so
    erasures: dict[str, str]  # by output, as in folder_use.Use
    stand_ins: dict[str, str]  # likewise, as in Kept


def collect(
    context: Context,
    paths: list[str],
    workspace: Workspace,
    seen_at: str,
    found: Differences,
    stored: Stored,
    read: Collection[str],
    steady: str,
) -> Collected:
    """Put the outputs in the store. `read` has the sources that the build has read.

    `stored` is brought up to date. An output that it vouches for is not read again.
    """
    sources = workspace.contents
    statuses = {path: os.lstat(f"{sources}/{path}") for path in paths}
    outputs, modes, refused = {}, {}, []
    in_sources = cache(lambda pattern: folder_use.holds(sources, read, pattern))
    for path in sorted(paths, key=lambda each: (statuses[each].st_mtime_ns, each)):
        place, mode = f"{sources}/{path}", statuses[path].st_mode
        if not is_safe_path(path):
            refused.append(path)
        elif stat.S_ISLNK(mode):
            target = _relative_target(path, os.readlink(place).removeprefix(steady), seen_at)
            if is_safe_link(path, target):
                outputs[path] = Node(LINK, target)
            else:
                refused.append(path)
        else:
            if not mode & stat.S_IRUSR:
                os.chmod(place, mode | stat.S_IRUSR)
            stamp, known = stamp_of(statuses[path]).hex(), stored.get(path)
            if not (known and known.stamp == stamp and _is_intact(context, known.node)):
                use, copy = folder_use.Use(place), f"{workspace.folder}/settled"
                if steady:
                    use = erase.use_in(context, sources, path, copy, steady, seen_at)
                elif seen_at == WORKSPACE:
                    use = folder_use.use_in(context, sources, path, copy)
                if use.is_located and in_sources(FOLDER_IN_TEXT):
                    use = use._replace(is_located=False, needed_for=f"the path in {path}")
                is_named = seen_at == WORKSPACE and folder_use.is_named_in(sources, path)
                if is_named and not in_sources(folder_use.NAME_IN_TEXT):
                    use = use._replace(is_located=False, needed_for=f"its name in {path}")
                node = file_node(context.store.blobs.put_file(use.stored), mode)
                stored[path] = Kept(stamp, node, *use[1:], stand_ins.shown_by(use.stored))
                disk.remove(copy)
            outputs[path] = stored[path].node
            if ~mode & (0o755 if mode & stat.S_IXUSR else 0o644):
                modes[path] = mode & 0o777 | stat.S_IRUSR
    files = [(path, stored[path]) for path, node in outputs.items() if node.is_file]
    located = tuple(path for path, kept in files if kept.is_located)
    needed_for = next((kept.needed_for for _, kept in files if kept.needed_for), "")
    erasures = {path: kept.erasure for path, kept in files if kept.erasure}
    erasures |= {path: "failed" for path in outputs if erase.is_in_name(path, steady)}
    shown = {path: kept.stand_ins for path, kept in files}
    return Collected(outputs, _notes(refused, found), located, modes, needed_for, erasures, shown)


def _notes(refused: list[str], found: Differences) -> list[str]:
    """git refreshes its index even when it only answers a question, which needs no note."""
    notes = []
    if refused := [path for path in refused if not dot_git_of(path) or "/hooks/" in path]:
        notes.append(
            f"Left out of the outputs: {some(refused)}. A link may not leave the project, and a "
            "build may not write git's files or cachesvc.toml."
        )
    if rewritten := sorted(path for path in found.rewritten if not dot_git_of(path)):
        notes.append(
            f"The build changed or removed its own sources: {some(rewritten)}. "
            "Your checkout keeps its versions."
        )
    return notes


def outputs_among(plan: Plan, made: Collection[str]) -> list[str]:
    """Refuses too many, and a declared output that is missing."""
    _require_declared(plan, made)
    paths = selected(plan, made)
    if len(paths) > MAX_OUTPUTS:
        raise CachesvcError(
            "too_many_outputs",
            f"The build made {len(paths):,} files, and {MAX_OUTPUTS:,} is the most.",
            hint="Name the ones that you need as outputs.",
        )
    return paths


def selected(plan: Plan, made: Collection[str]) -> list[str]:
    globs = plan.action.outputs
    return list(filter(rules(parse(globs)).covers, made)) if globs else detected(plan, made)


def detected(plan: Plan, made: Collection[str]) -> list[str]:
    return toolchains.outputs_among(made, lambda path: plan.tree.find(path) is not None)


def _require_declared(plan: Plan, made: Collection[str]) -> None:
    for glob in plan.action.outputs:
        if not glob.startswith("!") and not any(map(rules(parse([glob])).covers, made)):
            likely = detected(plan, made)
            raise CachesvcError(
                "output_missing",
                f"The build made nothing that matches the output {glob[1:]}.",
                field="outputs",
                hint=f"It made: {some(likely, 8)}." if likely else "It made no outputs.",
            )


def _is_intact(context: Context, node: Node) -> bool:
    """Its bytes are checked when they are restored, and a bad Blob is then stored afresh."""
    return os.path.exists(context.store.blobs.path(node.content))


def _relative_target(path: str, target: str, workspace: str) -> str:
    if (target + "/").startswith(workspace + "/"):
        return os.path.relpath(target, os.path.dirname(f"{workspace}/{path}"))
    return target
