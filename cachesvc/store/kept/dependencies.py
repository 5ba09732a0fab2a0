"""Fetched dependencies. One build fills a folder, and then many read it at once."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from cachesvc.store import disk, kept
from cachesvc.store.index import Transaction
from cachesvc.store.store import Store


class Dependencies(kept.Folder):
    def keep(self, project: str, package_manager: str) -> None:
        self._keep(project + kept.FETCHED_MARK, package_manager, disk.usage(self.folder))


@contextlib.contextmanager
def share(
    store: Store, name: str, fill: Callable[[Dependencies], None], pause: Callable[[], None]
) -> Iterator[Dependencies]:
    """If the folder is not there, one caller fills and keeps it while the others `pause`."""
    lock = kept.lock_of(store, name)
    try:
        while not (lock.acquire(shared=True, wait=False) and mark_used(store, name)):
            lock.release()
            if not lock.acquire(wait=False):
                pause()
            elif not mark_used(store, name):
                kept.take_record(store, name)
                fresh = Dependencies(store, name)
                disk.remove(fresh.folder)
                with fresh.removed_unless_kept():
                    fill(fresh)
            lock.release()
        yield Dependencies(store, name)
    finally:
        lock.release()


def mark_used(store: Store, name: str) -> bool:
    """False if there is no such folder."""

    def mark(txn: Transaction) -> bool:
        if fields := txn.get_json(kept.PREFIX + name):
            txn.put_json(kept.PREFIX + name, fields | {"used": time.time()})
        return bool(fields)

    return os.path.isdir(store.path("workspaces", name)) and store.index.update(mark)
