"""Collect: which of the files that a build made are its outputs."""

import os
import stat
from collections.abc import Collection

import toolchains
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.lookup.placement import is_safe_link, is_safe_path
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.source.digest import stamp_of
from cachesvc.source.patterns import parse, rules
from cachesvc.source.tree import LINK, Node, file_node

MAX_OUTPUTS = 200_000  # a choice: twice the largest project that the benchmarks build

Stored = dict[str, tuple[str, Node]]  # outputs that are Blobs already, with their Stamps


def collect(
    context: Context,
    paths: list[str],
    sources: str,
    seen_at: str,
    found: Differences,
    stored: Stored,
) -> tuple[dict[str, Node], list[str]]:
    """Put the outputs in the store. Gives them oldest first, and notes on what was left out.

    `stored` is brought up to date. An output that it vouches for is not read again.
    """
    statuses = {path: os.lstat(f"{sources}/{path}") for path in paths}
    outputs, refused = {}, []
    for path in sorted(paths, key=lambda each: (statuses[each].st_mtime_ns, each)):
        place, mode = f"{sources}/{path}", statuses[path].st_mode
        if not is_safe_path(path):
            refused.append(path)
        elif stat.S_ISLNK(mode):
            target = _relative_target(path, os.readlink(place), seen_at)
            if is_safe_link(path, target):
                outputs[path] = Node(LINK, target)
            else:
                refused.append(path)
        else:
            if not mode & stat.S_IRUSR:
                os.chmod(place, mode | stat.S_IRUSR)
            stamp, known = stamp_of(statuses[path]).hex(), stored.get(path)
            if not (known and known[0] == stamp and _is_intact(context, known[1])):
                stored[path] = stamp, file_node(context.store.blobs.put_file(place), mode)
            outputs[path] = stored[path][1]
    notes = []
    if refused:
        notes.append(
            f"Left out of the outputs: {some(refused)}. A link may not leave the project, and a "
            "build may not write git's files or cachesvc.toml."
        )
    if found.rewritten:
        notes.append(
            f"The build changed or removed its own sources: {some(sorted(found.rewritten))}. "
            "Your checkout keeps its versions."
        )
    return outputs, notes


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
