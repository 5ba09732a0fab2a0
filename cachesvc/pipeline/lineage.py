"""Which of a user's builds could have tampered with the work that a later one reuses.

A build is known by its mark, a name for its sources, command, variables and tools. It leaves its
lineage beside each folder and Step that it keeps, where no container sees it. A build that uses one
of those inherits that lineage. What has none, or an outdated one, puts the heir's in doubt.
"""

import contextlib
import json
import os
from collections.abc import Iterable

from cachesvc.source.digest import encode, name_for
from cachesvc.store import disk, kept
from cachesvc.store.garbage import NOTES
from cachesvc.store.index import Transaction
from cachesvc.store.store import Store

Marks = frozenset[str]

_VERSION = 1
_NOTES = f"{NOTES}lineage{_VERSION}/"
_SET, _STEP, _TRUSTED = f"{_NOTES}set/", f"{_NOTES}step/", f"{_NOTES}trusted/"
_MOST_MARKS = 500  # a choice: each build that stores Steps notes them all, at 35 bytes each


class Lineage:
    """That of a build in progress. `marks` has its own too, and is None once there is doubt."""

    def __init__(self, store: Store, mark: str) -> None:
        self._store, self.mark = store, mark
        self.marks: Marks | None = frozenset([mark])

    def inherit(self, marks: Iterable[str] | None) -> None:
        joined = None if marks is None or self.marks is None else self.marks.union(marks)
        self.marks = joined if joined and len(joined) <= _MOST_MARKS else None

    def use_folder(self, place: kept.Folder) -> None:
        saved = json.loads(disk.read_checked(f"{place.folder}/lineage") or b"[]")
        self.inherit(saved[2] if saved[:2] == [_VERSION, _moment(place)] else None)

    def leave_in(self, place: kept.Folder) -> None:
        """After its state is saved."""
        disk.remove(path := f"{place.folder}/lineage")
        if self.marks:
            disk.write_checked(path, encode([_VERSION, _moment(place), sorted(self.marks)]))

    def use_steps(self, steps: Iterable[tuple[str, str]]) -> None:
        """Each is a key and a name."""
        keys = [_STEP + name_for(*step) for step in steps]
        for name in self._store.index.read(lambda txn: {txn.get_json(key) for key in keys}):
            self.inherit(name and recall(self._store, name))

    def leave_with(
        self, made: Iterable[tuple[str, str]], signed: Iterable[tuple[str, str]]
    ) -> None:
        """A Step's name is its Digest, so any build that made it may vouch for it."""
        notes: dict[str, bytes] = {}
        for steps, marks in ((made, self.marks), (signed, Marks())):
            if marks is not None and (keys := [_STEP + name_for(*step) for step in steps]):
                name = name_for(*sorted(marks))
                notes |= {_SET + name: encode(sorted(marks))} | dict.fromkeys(keys, encode(name))
        self._store.index.remember(notes)


def note(store: Store, name: str, marks: Marks) -> None:
    store.index.remember({_SET + name: encode(sorted(marks))})


def recall(store: Store, name: str) -> Marks | None:
    marks = store.index.get_json(_SET + name)
    return None if marks is None else Marks(marks)


def trust(store: Store, mark: str) -> None:
    """The store's user has run that build or taken it."""
    if not store.index.has(_TRUSTED + mark):
        store.index.remember({_TRUSTED + mark: b"1"})


def is_trusted(store: Store, marks: Marks | None, own: str) -> bool:
    """By the store's user, who asks for the build whose mark is `own`."""
    if marks is None:
        return False
    return store.index.read(lambda txn: all(txn.has(_TRUSTED + each) for each in marks - {own}))


def withdraw_trust(store: Store) -> None:
    def delete(txn: Transaction) -> None:
        for key in list(txn.keys(_TRUSTED)):
            txn.delete(key)

    store.index.update(delete)


def _moment(place: kept.Folder) -> int:
    """Every use that changes a folder saves its state anew, even one that knows no lineage."""
    with contextlib.suppress(FileNotFoundError):
        return os.stat(f"{place.folder}/state").st_mtime_ns
    return 0
