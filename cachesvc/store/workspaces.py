"""The pool of workspaces. Each is used by one build at a time.

A workspace has a record in the index only while it is idle and in a known state. One with neither
a record nor a holder was left by a killed process, and is removed.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cachesvc.store import disk
from cachesvc.store.index import Transaction
from cachesvc.store.locks import Lock
from cachesvc.store.store import Store

PREFIX = "workspace/"
FETCHED = " (dependencies)"  # follows a project's name in the records of what was fetched for it


class Idle(NamedTuple):
    """The record of a workspace that waits for its next build."""

    name: str
    project: str
    action: str
    tree: str  # the sources that it holds
    size: int
    used: float
    roots: Sequence[str]  # the checkouts that it has served, latest first


class Workspace:
    """A claimed workspace. `previous` is its record from before the claim, if it had one."""

    def __init__(self, store: Store, name: str, previous: Idle | None) -> None:
        self.name = name
        self.previous = previous
        self.folder = store.path("workspaces", name)
        self.sources = f"{self.folder}/work"
        self.scratch = f"{self.folder}/scratch"
        self.kept = False
        self._store = store

    def load(self) -> bytes | None:
        """What was last saved here, unless it is missing or damaged."""
        return disk.read_checked(f"{self.folder}/state")

    def save(self, data: bytes) -> None:
        disk.write_checked(f"{self.folder}/state", data)

    def keep(self, project: str, action: str, tree: str, size: int, roots: Sequence[str]) -> None:
        record = Idle(self.name, project, action, tree, size, time.time(), roots)
        self._store.index.update(lambda txn: txn.put_json(PREFIX + self.name, record._asdict()))
        self.kept = True


@contextlib.contextmanager
def claim(store: Store, candidates: list[Idle]) -> Iterator[Workspace]:
    """The first candidate that is free, or a new one. It is removed unless it is kept."""
    workspace, lock = _first_free(store, candidates)
    try:
        os.makedirs(workspace.scratch, exist_ok=True)
        yield workspace
    finally:
        if not workspace.kept:
            disk.remove(workspace.folder)
        lock.release(remove=not workspace.kept)


@contextlib.contextmanager
def share(
    store: Store, name: str, fill: Callable[[Workspace], None], pause: Callable[[], None]
) -> Iterator[Workspace]:
    """One that many read at once. If it is not there, one of them fills and keeps it."""
    lock = _lock(store, name)
    try:
        while not (lock.acquire(shared=True, wait=False) and _mark_used(store, name)):
            lock.release()
            if not lock.acquire(wait=False):
                pause()
            elif not _mark_used(store, name):
                _take_record(store, name)
                _fill(Workspace(store, name, None), fill)
            lock.release()
        yield Workspace(store, name, None)
    finally:
        lock.release()


def _fill(workspace: Workspace, fill: Callable[[Workspace], None]) -> None:
    disk.remove(workspace.folder)
    try:
        os.makedirs(workspace.scratch)
        fill(workspace)
    finally:
        if not workspace.kept:
            disk.remove(workspace.folder)


def _mark_used(store: Store, name: str) -> bool:
    """False if there is no such workspace."""

    def mark(txn: Transaction) -> bool:
        if fields := txn.get_json(PREFIX + name):
            txn.put_json(PREFIX + name, fields | {"used": time.time()})
        return bool(fields)

    return os.path.isdir(store.path("workspaces", name)) and store.index.update(mark)


def idle(store: Store) -> list[Idle]:
    """Most recently used first."""
    return sorted(store.index.read(_records), key=lambda record: -record.used)


def recorded_size(txn: Transaction) -> int:
    return sum(record.size for record in _records(txn))


def discard(store: Store, name: str) -> None:
    """Remove a workspace, unless a build is using it."""
    lock = _lock(store, name)
    if lock.acquire(wait=False):
        try:
            # The rename takes it out of use at once, even if a full disk keeps its record.
            with contextlib.suppress(FileNotFoundError):
                os.rename(store.path("workspaces", name), store.path("jobs", name))
            with store.lock(f"jobs-{name}").held():
                disk.remove(store.path("jobs", name))
            _take_record(store, name)
        finally:
            lock.release(remove=True)


def discard_project(store: Store, project: str) -> None:
    for record in idle(store):
        if record.project in (project, project + FETCHED):
            discard(store, record.name)


def reclaim(store: Store) -> None:
    for name in os.listdir(store.path("workspaces")):
        lock = _lock(store, name)
        if store.index.get(PREFIX + name) is None and lock.acquire(wait=False):
            abandoned = store.index.get(PREFIX + name) is None
            if abandoned:
                disk.remove(store.path("workspaces", name))
            lock.release(remove=abandoned)


def prune_records(store: Store, txn: Transaction) -> set[str]:
    """Drop the records of workspaces that are gone, and give the Trees of the others."""
    for record in _records(txn):
        if not os.path.isdir(store.path("workspaces", record.name)):
            txn.delete(PREFIX + record.name)
    return {record.tree for record in _records(txn)}


def _first_free(store: Store, candidates: list[Idle]) -> tuple[Workspace, Lock]:
    for candidate in candidates:
        lock = _lock(store, candidate.name)
        if lock.acquire(wait=False):
            try:
                record = _take_record(store, candidate.name)
            except BaseException:
                lock.release()
                raise
            if record and os.path.isdir(store.path("workspaces", record.name)):
                return Workspace(store, record.name, record), lock
            lock.release()
    name = os.urandom(8).hex()
    lock = _lock(store, name)
    lock.acquire()
    return Workspace(store, name, None), lock


def _take_record(store: Store, name: str) -> Idle | None:
    def take(txn: Transaction) -> Idle | None:
        fields = txn.get_json(PREFIX + name)
        txn.delete(PREFIX + name)
        return Idle(**fields) if fields else None

    return store.index.update(take)


def _records(txn: Transaction) -> list[Idle]:
    return [Idle(**fields) for key in txn.keys(PREFIX) if (fields := txn.get_json(key))]


def _lock(store: Store, name: str) -> Lock:
    return store.lock(f"workspaces-{name}")
