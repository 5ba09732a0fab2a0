"""Collect: what a build made in its workspace, and which of that are its outputs."""

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

import toolchains
from cachesvc.errors import CachesvcError
from cachesvc.pipeline.context import Context, Plan
from cachesvc.pipeline.placement import is_safe_link, is_safe_path
from cachesvc.pipeline.stage import staged_mode, staged_time_ns
from cachesvc.pipeline.wording import some
from cachesvc.source.digest import read_file
from cachesvc.source.patterns import parse, rules
from cachesvc.source.scanner import MAX_DEPTH
from cachesvc.source.tree import FOLDER, LINK, Folder, Node, file_node, join

MAX_OUTPUTS = 200_000


class Survey(NamedTuple):
    """How a workspace differs from its Tree."""

    made: dict[str, os.stat_result]  # new files and links, and compiled inputs written anew
    rewritten: list[str]  # sources that were changed or removed


def survey(sources: str, tree: Folder) -> Survey:
    found = Survey({}, [])
    _visit(sources, "", tree, found)
    return found


def _visit(sources: str, path: str, folder: Folder | None, found: Survey) -> None:
    if path.count("/") >= MAX_DEPTH:
        raise CachesvcError("output_too_deep", f"The build nests over {MAX_DEPTH} folders.")
    place = os.path.join(sources, path)
    if not os.access(place, os.R_OK | os.X_OK):
        os.chmod(place, 0o755)
    expected = folder.nodes if folder else {}
    with os.scandir(place) as listed:
        statuses = {entry.name: entry.stat(follow_symlinks=False) for entry in listed}
    for name in expected.keys() - statuses.keys():
        if not expected[name].compiled:
            found.rewritten.append(join(path, name))
    for name, status in statuses.items():
        inner, node = join(path, name), expected.get(name)
        if stat.S_ISDIR(status.st_mode) and (node is None or node.kind == FOLDER):
            _visit(sources, inner, folder.folders.get(name) if folder else None, found)
        elif node is None or (node.compiled and not _is_as_staged(status, node)):
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                found.made[inner] = status
        elif not _is_as_staged(status, node) and _node(f"{sources}/{inner}", status) != node:
            found.rewritten.append(inner)


def _is_as_staged(status: os.stat_result, node: Node) -> bool:
    return status.st_mtime_ns == staged_time_ns(node) and (
        stat.S_ISLNK(status.st_mode)
        if node.kind == LINK
        else (status.st_size, status.st_mode) == (node.size, stat.S_IFREG | staged_mode(node))
    )


def _node(place: str, status: os.stat_result) -> Node | None:
    if stat.S_ISLNK(status.st_mode):
        return Node(LINK, os.readlink(place))
    if stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IRUSR:
        return file_node(read_file(place), status.st_mode)
    return None


def collect(
    context: Context, plan: Plan, sources: str, seen_at: str, found: Survey
) -> tuple[dict[str, Node], list[str]]:
    """Put the outputs in the store. Gives them oldest first, and notes on what was left out."""
    paths = _selected(plan, found.made.keys())
    if len(paths) > MAX_OUTPUTS:
        raise CachesvcError(
            "too_many_outputs",
            f"The build made {len(paths):,} files, and {MAX_OUTPUTS:,} is the most.",
            hint="Name the ones that you need as outputs.",
        )
    outputs, refused = {}, []
    for path in sorted(paths, key=lambda each: (found.made[each].st_mtime_ns, each)):
        place, mode = f"{sources}/{path}", found.made[path].st_mode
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
            outputs[path] = file_node(context.store.blobs.put_file(place), mode)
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


def _selected(plan: Plan, made: Iterable[str]) -> list[str]:
    paths = list(made)
    likely = toolchains.outputs_among(set(paths), lambda path: plan.tree.find(path) is not None)
    globs = plan.action.outputs
    if not globs:
        return likely
    for glob in globs:
        if not glob.startswith("!") and not any(map(rules(parse([glob])).covers, paths)):
            raise CachesvcError(
                "output_missing",
                f"The build made nothing that matches the output {glob[1:]}.",
                field="outputs",
                hint=f"It made: {some(sorted(likely), 8)}." if likely else "It made no outputs.",
            )
    return list(filter(rules(parse(globs)).covers, paths))


def _relative_target(path: str, target: str, workspace: str) -> str:
    if (target + "/").startswith(workspace + "/"):
        return os.path.relpath(target, os.path.dirname(f"{workspace}/{path}"))
    return target
