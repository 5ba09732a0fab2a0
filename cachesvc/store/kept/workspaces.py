"""Workspaces: copies of a project's sources, each used by one build at a time."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from cachesvc.store import disk, kept
from cachesvc.store.store import Store


class Workspace(kept.Folder):
    """A claimed workspace. `previous` is its Record from before the claim, if it had one."""

    def __init__(self, store: Store, name: str, previous: kept.Record | None) -> None:
        super().__init__(store, name)
        self.previous = previous

    def load_record(self) -> bytes | None:
        return disk.read_checked(f"{self.folder}/record")

    def save_record(self, data: bytes | None) -> None:
        self._write("record", data)

    def keep(self, project: str, action: str, tree: str, size: int, roots: Sequence[str]) -> None:
        self._keep(project, action, size, tree, roots)


def of_project(store: Store, project: str) -> list[kept.Record]:
    """The idle ones, most recently used first."""
    return [
        each
        for each in kept.idle(store)
        if each.project == project and not each.action.startswith(kept.CACHE_MARK)
    ]


@contextlib.contextmanager
def claim(store: Store, candidates: Iterable[kept.Record]) -> Iterator[Workspace]:
    """The first candidate that is free, or a new one. It is removed unless it is kept."""
    name, previous, lock = kept.take_first_free(store, (each.name for each in candidates))
    workspace = Workspace(store, name, previous)
    with workspace.removed_unless_kept(lock):
        yield workspace
