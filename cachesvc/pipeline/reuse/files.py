"""What is where in a workspace between builds, asked by the container's paths."""

import os

from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.sandbox.spec import HOME
from cachesvc.source.digest import read_file
from cachesvc.source.tree import Folder
from cachesvc.store.kept.workspaces import Workspace


class Files:
    def __init__(self, workspace: Workspace, tree: Folder, found: Differences) -> None:
        self._workspace, self._tree, self._found = workspace, tree, found

    def is_made(self, path: str) -> bool:
        return relative(path) in self._found.made

    def is_source(self, path: str) -> bool:
        inner = relative(path)
        return inner is not None and self._tree.find(inner) is not None

    def is_own(self, inner: str) -> bool:
        """For a path from the workspace's top: whether it is a source or made, and not mounted."""
        return inner in self._found.made or self._tree.find(inner) is not None

    def inode(self, inner: str) -> int:
        return os.lstat(f"{self._workspace.contents}/{inner}").st_ino

    def is_folder(self, path: str) -> bool:
        inner = relative(path)
        return os.path.isdir(self._place(path)) if inner is None else inner in self._found.extras

    def exists(self, path: str) -> bool:
        inner = relative(path)
        if inner is None:
            return os.path.lexists(self._place(path))
        return inner in self._found.made or inner in self._found.extras or self.is_source(path)

    def text(self, path: str) -> str:
        is_known = self.is_made(path) or self.is_source(path)
        return read_clean(self._place(path)) if is_known and self._is_readable(path) else ""

    def content(self, path: str) -> str:
        """A made file's Digest, or a made link's target."""
        if not self.is_made(path):
            return ""
        place = self._place(path)
        if os.path.islink(place):
            return os.readlink(place)
        return read_file(place).digest if self._is_readable(path) else ""

    def _is_readable(self, path: str) -> bool:
        place = self._place(path)
        return os.path.isfile(place) and not os.path.islink(place) and os.access(place, os.R_OK)

    def _place(self, path: str) -> str:
        if (inner := relative(path)) is not None:
            return f"{self._workspace.contents}/{inner}"
        scratch = self._workspace.scratch
        return scratch + (f"/home{path[len(HOME) :]}" if path.startswith(HOME) else path)
