"""Tools' own caches, such as go's. Each is used by one build at a time."""

import contextlib
from collections.abc import Iterator

from cachesvc.store import disk, kept
from cachesvc.store.store import Store

_PER_PROJECT = 4  # a choice: as many as a project has workspaces
_SHARE_OF_STORE = 4  # a choice: a larger one would push out the Entries that it helped to make


class CacheFolder(kept.Folder):
    def __init__(self, store: Store, name: str, project: str, key: str) -> None:
        super().__init__(store, name)
        self._project, self._key = project, key

    def keep(self, *, bounds_itself: bool = False) -> None:
        size = disk.usage(self.folder)
        if bounds_itself or size < self._store.max_size // _SHARE_OF_STORE:
            self._keep(self._project, kept.CACHE_MARK + self._key, size)


@contextlib.contextmanager
def claim(store: Store, project: str, key: str) -> Iterator[CacheFolder]:
    """A free one that was kept under this key, or a new one. It is removed unless it is kept."""
    alike = (e.name for e in _of_project(store, project) if e.action == kept.CACHE_MARK + key)
    name, _, lock = kept.take_first_free(store, alike)
    folder = CacheFolder(store, name, project, key)
    with folder.removed_unless_kept(lock):
        yield folder


def discard_surplus(store: Store, project: str) -> None:
    for surplus in _of_project(store, project)[_PER_PROJECT:]:
        kept.discard(store, surplus.name)


def _of_project(store: Store, project: str) -> list[kept.Record]:
    return [
        each
        for each in kept.idle(store)
        if each.project == project and each.action.startswith(kept.CACHE_MARK)
    ]
