"""Prune a remote by age and size, starting with the Entry that was used longest ago.

An Entry was last used when it was pushed, pushed again, or hit by a reader that may write.

A remote may hold millions of objects. So no limit of time covers more than one request, the
listings go to a temporary database on disk, and what was listed is pruned even if the rest of the
listing fails. Entries go before their Blobs, so a run that is cut short leaves only garbage.
"""

import contextlib
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator

from cachesvc.model.result import Freed
from cachesvc.remote import blobs, entries, jobs, steps
from cachesvc.remote.bucket import Bucket, Unreachable
from cachesvc.remote.entries import ENTRIES, LISTS, USED, Shared
from cachesvc.remote.step_garbage import StepStock
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import details_from

# A Blob that no Entry names may belong to a push that is under way. A choice: few take an hour.
_GRACE_SECONDS = 3600
_MOST_DETAILS_BYTES = 256 << 20  # a choice, to bound memory, since anyone may have signed the size
# What cachesvc did not write is not its to remove.
_NAMES = {
    ENTRIES: entries.NAME,
    LISTS: f"(key|action|project)-[0-9a-f]+|{USED}{entries.NAME}",
    blobs.FOLDER: blobs.NAME,
}
_UNREADABLE = (Damaged, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_Row = tuple[str, int, float, float]  # an Entry: its name, size, last push and last use
_TABLES = """
CREATE TABLE objects(folder, name, size, modified, PRIMARY KEY(folder, name)) WITHOUT ROWID;
CREATE TABLE judged(name PRIMARY KEY, modified, is_kept) WITHOUT ROWID;  -- Entries
CREATE TABLE named(digest PRIMARY KEY, is_kept) WITHOUT ROWID;  -- Blobs, by the Entries judged
"""
# Those that are new, or were written again, since they were judged.
_TO_JUDGE = f"""
SELECT e.name, e.size, e.modified, max(e.modified, ifnull(hit.modified, 0)) AS used
FROM objects e LEFT JOIN objects hit ON (hit.folder, hit.name) = ('{LISTS}', '{USED}' || e.name)
WHERE e.folder = '{ENTRIES}'
AND NOT EXISTS (SELECT 1 FROM judged j WHERE (j.name, j.modified) = (e.name, e.modified))
ORDER BY used DESC
"""
_KEPT = "SELECT name FROM judged WHERE is_kept"
# For each folder, in the order of removal. A push writes lists after their Entry, so a list that is
# well older than every Entry names none.
_GARBAGE = {
    ENTRIES: f"name NOT IN ({_KEPT})",
    LISTS: f"""CASE WHEN name GLOB '{USED}*' THEN substr(name, {len(USED) + 1}) NOT IN ({_KEPT})
        ELSE modified + {_GRACE_SECONDS}
            < (SELECT ifnull(min(modified), 1e99) FROM judged WHERE is_kept) END""",
    blobs.FOLDER: f"""NOT ifnull((SELECT is_kept FROM named WHERE digest = substr(name, 1, 64)),
        modified + {_GRACE_SECONDS} >= :now)""",
}


def collect(bucket: Bucket, max_age: float | None, max_size: int | None) -> Freed:
    """Entries of every signer count, so that one team's gc does not remove another's Blobs."""
    with contextlib.closing(sqlite3.connect("")) as database:  # no name: a temporary file
        run, fault = _Run(bucket, database, max_age), None
        try:
            run.take_stock(blobs.FOLDER)
        except Unreachable as error:
            if not run.size():
                raise
            fault = error
        stock = StepStock(bucket, _GRACE_SECONDS)
        run.take_stock(LISTS)
        run.take_stock(ENTRIES)
        run.judge(max_size, stock)
        stock.look_again()
        run.take_stock(ENTRIES)  # that took long, and what was pushed meanwhile relies on old Blobs
        run.take_stock(LISTS)
        run.judge(None, stock)
        before = run.size() + stock.size()
        dropped, _, _ = (run.sweep(folder) for folder in _GARBAGE)
        stock.sweep({name for (name,) in database.execute(_KEPT)})
        left = run.size() + stock.size()
    if fault:
        raise Unreachable(f"{fault}, so only a part was pruned ({before - left} bytes)") from fault
    return Freed(dropped, before - left + jobs.collect(bucket), left)


class _Run:
    def __init__(self, bucket: Bucket, database: sqlite3.Connection, max_age: float | None) -> None:
        self._bucket, self._database, self._now = bucket, database, time.time()
        self._oldest = self._now - max_age if max_age else 0
        self._is_full = False
        database.executescript(_TABLES)

    def take_stock(self, folder: str) -> None:
        is_own = re.compile(_NAMES[folder]).fullmatch
        rows = ((folder, *each) for each in self._bucket.listing(folder) if is_own(each.name))
        self._database.executemany("REPLACE INTO objects VALUES (?, ?, ?, ?)", rows)

    def size(self, condition: str = "1", *values: object) -> int:
        query = f"SELECT ifnull(sum(size), 0) FROM objects WHERE {condition}"
        return int(self._database.execute(query, values).fetchone()[0])

    def judge(self, max_size: int | None, stock: StepStock) -> None:
        """Keeps Entries, the last used first, while they are young enough and there is room."""
        room = (float("inf") if max_size is None else max_size) - self.size("folder = ?", LISTS)
        room -= stock.size(steps.LISTS)
        self._is_full = False
        for (name, size, modified, used), digests in self._read(self._database.execute(_TO_JUDGE)):
            if is_kept := bool(digests) and used >= self._oldest:
                room -= size + sum(map(self._added_by, digests))
                is_kept, self._is_full = room >= 0, room < 0
                room -= stock.keep(name, room)
            self._database.execute(
                "REPLACE INTO judged VALUES (?, ?, ?)", (name, modified, is_kept)
            )
            self._database.executemany(
                "INSERT INTO named VALUES (?, ?) ON CONFLICT(digest)"
                " DO UPDATE SET is_kept = is_kept OR excluded.is_kept",
                ((digest, is_kept) for digest in digests),
            )

    def sweep(self, folder: str) -> int:
        """Gives the number of objects removed."""
        rows = f"FROM objects WHERE folder = :folder AND {_GARBAGE[folder]}"
        values = {"folder": folder, "now": self._now}
        names = self._database.execute(f"SELECT name {rows}", values)
        self._bucket.remove(f"{folder}/{name}" for (name,) in names)
        return self._database.execute(f"DELETE {rows}", values).rowcount

    def _added_by(self, digest: str) -> int:
        parts = "folder = ? AND name BETWEEN ? AND ?"
        is_new = "NOT EXISTS (SELECT 1 FROM named WHERE digest = ? AND is_kept)"
        return self.size(f"{parts} AND {is_new}", blobs.FOLDER, f"{digest}-", f"{digest}.", digest)

    def _read(self, rows: Iterable[_Row]) -> Iterator[tuple[_Row, set[str]]]:
        """Each Entry with its Blobs. It has none if it is damaged, or they would go in any case."""

        def fetch(row: _Row) -> tuple[_Row, Shared | None, set[str] | None]:
            name, _, modified, used = row
            is_doomed = used < self._oldest or self._is_full
            shared = None
            if not (is_doomed and modified + _GRACE_SECONDS < self._now):
                with contextlib.suppress(*_UNREADABLE):
                    shared = entries.get(self._bucket, name, None)
            # Large Details are left to the caller's thread, so that only one is in memory.
            is_large = shared and shared.sizes[shared.entry.details] > blobs.PART_BYTES
            return row, shared, None if is_large else self._blobs_of(shared)

        for row, shared, digests in self._bucket.each(fetch, rows):
            yield row, self._blobs_of(shared) if digests is None else digests

    def _blobs_of(self, shared: Shared | None) -> set[str]:
        with contextlib.suppress(*_UNREADABLE):
            if shared and (size := shared.sizes[shared.entry.details]) <= _MOST_DETAILS_BYTES:
                outputs = details_from(blobs.read(self._bucket, shared.entry.details, size)).outputs
                named = {*shared.sizes, *(n.content for n in outputs.values() if n.is_file)}
                return {each for each in named if re.fullmatch("[0-9a-f]{64}", each)}
        return set()
