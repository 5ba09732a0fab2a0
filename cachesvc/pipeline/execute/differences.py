"""How a workspace differs from its Tree, after a build."""

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.execute.stage import staged_mode, staged_time_ns
from cachesvc.sandbox.tracing.flags import CHANGES, TREE
from cachesvc.source.digest import read_file
from cachesvc.source.scanner import MAX_DEPTH
from cachesvc.source.tree import FOLDER, LINK, Folder, Node, file_node, join, parents


class Differences(NamedTuple):
    made: dict[str, int]  # with sizes: new files and links, and compiled inputs written anew
    extras: set[str]  # new folders, and whatever is neither a file nor a link
    touched: set[str]  # paths of the Tree that may no longer be as they were staged
    rewritten: set[str]  # those of them that are sources, and changed or gone
    retimed: set[str]  # folders of the Tree whose time has moved, as names came or went

    @staticmethod
    def blank() -> "Differences":
        return Differences({}, set(), set(), set(), set())

    @property
    def unmade(self) -> set[str]:
        """The paths to undo, to leave the sources alone."""
        return {*self.made, *self.extras, *self.touched}


def differences_from(
    sources: str, tree: Folder, flags: Mapping[str, int] | None, before: Differences
) -> Differences:
    """Bring `before` up to date. With a trace's `flags`, only what they name is looked at."""
    comparison = _Comparison(sources, tree, before)
    if flags is None:
        comparison.examine("", deep=True)
    else:
        changed = {path: bool(how & TREE) for path, how in flags.items() if how & CHANGES}
        if moved := {path for path, deep in changed.items() if deep}:
            earlier = (*before.made, *before.extras)
            changed |= {p: False for p in earlier if p not in moved and moved & {*parents(p)}}
        for path, deep in changed.items():
            if tree.find(path):
                comparison.found.touched.add(path)
            comparison.examine(path, deep)
        folders = {path.rpartition("/")[0] for path in changed}
        comparison.found.retimed.update(filter(tree.folder, folders))
    return comparison.found


class _Comparison:
    def __init__(self, sources: str, tree: Folder, before: Differences) -> None:
        self.found = Differences(dict(before.made), *map(set, before[1:]))
        self._sources = sources
        self._tree = tree
        self._real_folders: dict[str, bool] = {}

    def examine(self, path: str, deep: bool) -> None:
        found, node, status = self.found, self._tree.find(path), self._status(path)
        found.made.pop(path, None)
        found.extras.discard(path)
        if status is None:
            if node and not node.compiled:
                found.rewritten.add(path)
        elif stat.S_ISDIR(status.st_mode) and (node is None or node.kind == FOLDER):
            if node is None:
                found.extras.add(path)
            if deep:
                self._examine_within(path)
        elif node is None or (node.compiled and not is_as_staged(status, node)):
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                found.made[path] = status.st_size
            else:
                found.extras.add(path)
        elif (path in found.touched or not is_as_staged(status, node)) and node != _node(
            f"{self._sources}/{path}", status
        ):
            found.rewritten.add(path)

    def _examine_within(self, path: str) -> None:
        if path.count("/") >= MAX_DEPTH:
            raise CachesvcError("output_too_deep", f"The build nests over {MAX_DEPTH} folders.")
        if self._is_folder(path):
            folder = self._tree.folder(path)
            for name in {*os.listdir(f"{self._sources}/{path}"), *(folder.nodes if folder else ())}:
                self.examine(join(path, name), deep=True)

    def _status(self, path: str) -> os.stat_result | None:
        """Never through a link: the build may have put one in a folder's place."""
        if path and not self._is_folder(os.path.dirname(path)):
            return None
        try:
            return os.lstat(f"{self._sources}/{path}")
        except OSError:
            return None

    def _is_folder(self, path: str) -> bool:
        if path not in self._real_folders:
            status = self._status(path)
            is_folder = self._real_folders[path] = bool(status and stat.S_ISDIR(status.st_mode))
            if status and is_folder and status.st_mode & 0o500 != 0o500:
                os.chmod(f"{self._sources}/{path}", status.st_mode | 0o500)
        return self._real_folders[path]


def is_as_staged(status: os.stat_result, node: Node) -> bool:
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
