"""Workspaces: copies of a project's sources, each used by one build at a time."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cachesvc.store import disk, kept
from cachesvc.store.store import Store


class RecordFiles(NamedTuple):
    """The record of a workspace's build, or what has changed in it."""

    head: bytes
    shards: dict[str, bytes]  # by name
    is_new: bool  # the shards of an earlier record are to go


class Workspace(kept.Folder):
    """A claimed workspace. `previous` is its Record from before the claim, if it had one."""

    def __init__(self, store: Store, name: str, previous: kept.Record | None) -> None:
        super().__init__(store, name)
        self.previous = previous

    def load_record(self) -> bytes | None:
        return disk.read_checked(f"{self.folder}/record")

    def load_shard(self, name: str) -> bytes | None:
        """Unchecked, since the head has its Digest."""
        with contextlib.suppress(OSError), open(f"{self.folder}/shards/{name}", "rb") as file:
            return file.read()
        return None

    def save_record(self, files: RecordFiles | None) -> None:
        shards = f"{self.folder}/shards"
        if files is None or files.is_new:
            disk.remove(shards)
        self._write("record", files.head if files else None)
        if files:
            os.makedirs(shards, exist_ok=True)
            for name, data in files.shards.items():
                disk.remove(f"{shards}/{name}")
                with open(f"{shards}/{name}", "xb") as file:
                    file.write(data)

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
