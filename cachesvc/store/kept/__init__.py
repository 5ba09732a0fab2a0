"""Folders that the store keeps between builds: workspaces, tools' caches, dependencies and images.

A folder has a Record in the index only while it is in a known state. One with neither a Record nor
a holder of its lock was left by a killed process, and is removed.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cachesvc.store import disk
from cachesvc.store.index import Transaction
from cachesvc.store.locks import Lock
from cachesvc.store.store import Store

PREFIX = "workspace/"
# The stored format has one Record for every kind, and tells them apart by these marks.
CACHE_MARK = "ccache:"  # begins the `action` of a tool's cache
FETCHED_MARK = " (dependencies)"  # ends the `project` of fetched dependencies


class Record(NamedTuple):
    """A folder that waits for its next use. The last two fields are empty but for a workspace."""

    name: str
    project: str
    action: str  # what it is good for
    size: int
    used: float
    tree: str = ""  # the sources that it holds
    roots: Sequence[str] = ()  # the checkouts that it has served, latest first


class Folder:
    """`contents` is what a container is shown, and `scratch` holds its /tmp and home folder."""

    def __init__(self, store: Store, name: str) -> None:
        self.name = name
        self.folder = store.path("workspaces", name)
        self.contents = f"{self.folder}/work"
        self.scratch = f"{self.folder}/scratch"
        self.kept = False
        self._store = store

    def load(self) -> bytes | None:
        """What was last saved here, unless it is missing or damaged."""
        return disk.read_checked(f"{self.folder}/state")

    def save(self, data: bytes) -> None:
        self._write("state", data)

    def _write(self, name: str, data: bytes | None) -> None:
        """A rename over an old file would have ext4 write the new one to disk first."""
        disk.remove(f"{self.folder}/{name}")
        if data is not None:
            disk.write_checked(f"{self.folder}/{name}", data)

    def _keep(
        self, project: str, action: str, size: int, tree: str = "", roots: Sequence[str] = ()
    ) -> None:
        record = Record(self.name, project, action, size, time.time(), tree, roots)
        self._store.index.update(lambda txn: txn.put_json(PREFIX + self.name, record._asdict()))
        self.kept = True

    @contextlib.contextmanager
    def removed_unless_kept(self, lock: Lock | None = None) -> Iterator[None]:
        """Also releases `lock`."""
        try:
            os.makedirs(self.scratch, exist_ok=True)
            yield
        finally:
            if not self.kept:
                disk.remove(self.folder)
            if lock:
                lock.release(remove=not self.kept)


def take_first_free(store: Store, names: Iterable[str]) -> tuple[str, Record | None, Lock]:
    """The first of these folders that nobody holds, or else a new one, which has no Record."""
    for name in names:
        lock = lock_of(store, name)
        if lock.acquire(wait=False):
            try:
                record = take_record(store, name)
            except BaseException:
                lock.release()
                raise
            if record and _is_usable(Folder(store, name)):
                return name, record, lock
            lock.release()
    name = os.urandom(8).hex()
    lock = lock_of(store, name)
    lock.acquire()
    return name, None, lock


def _is_usable(place: Folder) -> bool:
    """A build moves the folders in it. One that allows no such thing is left for `reclaim`."""
    trial = f"{place.scratch}.moved"
    try:
        return disk.move_folder(place.scratch, trial) and disk.move_folder(trial, place.scratch)
    except FileNotFoundError:
        return os.path.isdir(place.folder)


def idle(store: Store) -> list[Record]:
    """Most recently used first."""
    return sorted(store.index.read(_records), key=lambda record: -record.used)


def recorded_size(txn: Transaction) -> int:
    return sum(record.size for record in _records(txn))


def discard(store: Store, name: str) -> None:
    """Remove a folder, unless a build is using it."""
    lock = lock_of(store, name)
    if lock.acquire(wait=False):
        try:
            # The rename takes it out of use at once, even if a full disk keeps its Record.
            folder = store.path("workspaces", name)
            with contextlib.suppress(FileNotFoundError):
                if not disk.move_folder(folder, store.path("jobs", name)):
                    take_record(store, name)
                    disk.remove(folder)
            with store.lock(f"jobs-{name}").held():
                disk.remove(store.path("jobs", name))
            take_record(store, name)
        finally:
            lock.release(remove=True)


def discard_project(store: Store, project: str) -> None:
    for record in idle(store):
        if record.project in (project, project + FETCHED_MARK):
            discard(store, record.name)


def reclaim(store: Store) -> None:
    for name in os.listdir(store.path("workspaces")):
        lock = lock_of(store, name)
        if store.index.get(PREFIX + name) is None and lock.acquire(wait=False):
            abandoned = store.index.get(PREFIX + name) is None
            if abandoned:
                disk.remove(store.path("workspaces", name))
            lock.release(remove=abandoned)


def prune_records(store: Store, txn: Transaction) -> set[str]:
    """Drop the Records of folders that are gone, and give the Trees of the others."""
    for record in _records(txn):
        if not os.path.isdir(store.path("workspaces", record.name)):
            txn.delete(PREFIX + record.name)
    return {record.tree for record in _records(txn)}


def take_record(store: Store, name: str) -> Record | None:
    def take(txn: Transaction) -> Record | None:
        fields = txn.get_json(PREFIX + name)
        txn.delete(PREFIX + name)
        return Record(**fields) if fields else None

    return store.index.update(take)


def lock_of(store: Store, name: str) -> Lock:
    return store.lock(f"workspaces-{name}")


def _records(txn: Transaction) -> list[Record]:
    return [Record(**fields) for key in txn.keys(PREFIX) if (fields := txn.get_json(key))]
