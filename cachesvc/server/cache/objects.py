"""The shared cache's objects: a file for each, an index of their names, and a cap on them all.

An object is whole or absent. Its bytes go to `incoming/` and are synced, then its row is written,
and only then is the file moved into place. A file is removed before its row. So a kill leaves at
most a row without a file, which is a miss, and files in `incoming/`, which the next start removes.
A file is never written again, so a reader that has it open outlasts its eviction.

A name is only ever a value in the index, and never part of a path.
"""

import contextlib
import json
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode=WAL;
BEGIN;
CREATE TABLE objects (id INTEGER PRIMARY KEY, name TEXT UNIQUE, size INTEGER, written REAL,
    used REAL, writer TEXT, headers TEXT);
CREATE INDEX by_use ON objects (used);
CREATE TABLE needs (id INTEGER, needed TEXT, PRIMARY KEY (id, needed)) WITHOUT ROWID;
CREATE INDEX by_needed ON needs (needed);
PRAGMA user_version={FORMAT};
COMMIT;
"""
BLOCK = 4096  # the usual unit of a file system, so that many tiny objects cannot pass the cap
_COST = f"(size / {BLOCK} + 1) * {BLOCK}"
_LARGEST_SHARE = 4  # a choice: one upload must not be able to empty the cache
# Choices. What the cache leaves free of its disk, for builds, the audit and its own index.
_LEFT_BYTES, _LEFT_SHARE = 1 << 30, 10
_PAGE = 500  # rows; a choice, small enough not to hold up other requests
_ROW = "SELECT id, name, size, written, headers FROM objects"


class Stored(NamedTuple):
    name: str  # a folder's ends in a slash
    size: int
    written: float
    headers: Mapping[str, str]  # those that came with it and go out with it


class Objects:
    """Safe on any thread. `used`, `count`, `evicted` and `cap` cost nothing to read."""

    def __init__(self, folder: str, cap: int) -> None:
        """The caller holds the server's lock."""
        self.cap, self.largest = cap, cap // _LARGEST_SHARE
        self.evicted = 0  # objects, since the start
        self._folder, self._lock = folder, threading.RLock()
        self.count = self._stored = self._arriving = 0
        with _reported():
            shutil.rmtree(f"{folder}/incoming", ignore_errors=True)
            os.makedirs(f"{folder}/incoming", 0o700, exist_ok=True)
            try:
                self._open_index()
            except sqlite3.OperationalError:  # the disk's fault, and not the file's
                raise
            except sqlite3.DatabaseError:  # it is a cache, so it starts again
                self._index.close()
                for ending in ("-wal", "-shm", ""):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(f"{folder}/index.db{ending}")
                self._open_index()

    @property
    def used(self) -> int:
        """Bytes on disk, uploads under way included."""
        return self._stored + self._arriving

    def ages(self) -> list[tuple[float, int]]:
        """For each second in which objects were last used, the last such use and their bytes."""
        with self._locked():
            query = f"SELECT max(used), sum({_COST}) FROM objects GROUP BY CAST(used AS INTEGER)"
            return self._index.execute(query).fetchall()

    def shrink(self, size: int) -> int:
        """Evicts the least recently used, until `used` is at most `size`. Gives the bytes freed."""
        freed = 0
        while self.used > size:
            with self._locked():
                oldest = self._index.execute("SELECT name FROM objects ORDER BY used LIMIT 1")
                if not (rows := oldest.fetchall()):
                    break
                stored, count = self._stored, self.count
                self.delete(rows[0][0])
                freed += stored - self._stored
                self.evicted += count - self.count
        return freed

    def find(self, name: str) -> Stored | None:
        """Not counted as a use."""
        with self._locked():
            rows = self._index.execute(f"{_ROW} WHERE name = ?", (name,)).fetchall()
        return _stored(*rows[0][1:]) if rows else None

    def open(self, name: str, *, with_needs: bool = False) -> tuple[Stored, BinaryIO] | None:
        """Counts as a use of it, and `with_needs` of what it needs too."""
        with self._locked():
            rows = self._index.execute(f"{_ROW} WHERE name = ?", (name,)).fetchall()
            if not rows:
                return None
            number, stored = rows[0][0], _stored(*rows[0][1:])
            try:
                is_whole = os.path.getsize(self._path(number)) == stored.size
            except FileNotFoundError:
                is_whole = False
            if not is_whole:
                self.delete(name)
                return None
            # On a full disk, what is there can still be read.
            with contextlib.suppress(sqlite3.OperationalError):
                use = "UPDATE objects SET used = ? WHERE"
                self._index.execute(f"{use} id = ?", (time.time(), number))
                if with_needs:
                    needed = "name IN (SELECT needed FROM needs WHERE id = ?)"
                    self._index.execute(f"{use} {needed}", (time.time(), number))
            return stored, open(self._path(number), "rb")

    def delete(self, name: str) -> bool:
        """What needs it goes first, so that nothing is offered whose parts are gone."""
        query = "SELECT name FROM needs JOIN objects USING (id) WHERE needed = ?"
        with self._locked():
            for (dependent,) in self._index.execute(query, (name,)).fetchall():
                self.delete(dependent)
            return self._remove(name)

    def page(self, folder: str, after: str) -> list[Stored]:
        """The next of a folder's own objects and folders, by name. Empty at the end."""
        query = f"{_ROW} WHERE name >= ? AND name < ? ORDER BY name LIMIT {_PAGE}"
        start = _past(after) if after.endswith("/") else max(after, folder) + " "
        found: list[Stored] = []
        with self._locked():
            for row in self._index.execute(query, (start, _past(folder))).fetchall():
                inner, slash, _ = row[1].removeprefix(folder).partition("/")
                if slash:
                    return [*found, Stored(f"{folder}{inner}/", 0, row[3], {})]
                found.append(_stored(*row[1:]))
        return found

    def expire(self, folder: str, seconds: float) -> None:
        """Removes all below the folder that has not been used for that long."""
        query = f"SELECT name FROM objects WHERE name > ? AND name < ? AND +used < ? LIMIT {_PAGE}"
        while True:
            with self._locked():
                values = folder, _past(folder), time.time() - seconds
                if not (rows := self._index.execute(query, values).fetchall()):
                    return
            for (name,) in rows:
                self.delete(name)

    def strays(self) -> Iterator[str]:
        """The paths of files that the index forgot, as after a power cut or its own loss."""
        for folder, _, names in os.walk(f"{self._folder}/objects"):
            for name in names:
                with contextlib.suppress(ValueError, OverflowError), self._locked():
                    query = "SELECT 1 FROM objects WHERE id = ?"
                    if self._index.execute(query, (int(name, 16),)).fetchall():
                        continue
                yield f"{folder}/{name}"

    def upload(self, name: str, writer: str, headers: Mapping[str, str]) -> "Upload":
        return Upload(self, name, writer, headers)

    def check_size(self, size: int) -> None:
        if size > self.largest:
            message = f"An object may take {format_size(self.largest)}, a quarter of the cache."
            hint = "Ask the operator to raise `cache_size`."
            raise CachesvcError("upload_too_large", message, hint=hint, fixable=False)

    def _reserve(self, size: int) -> None:
        with self._lock:
            if self._arriving + size > self.cap:
                message = "The uploads that are under way fill the cache."
                raise CachesvcError("cache_full", message, hint="Try again.")
            self._arriving += size

    def _make_room(self, size: int) -> None:
        """A disk may be smaller than the cap. Once full, it would keep stale objects for good."""
        self.shrink(self.cap)
        with _reported():
            disk = shutil.disk_usage(self._folder)
        lacking = min(_LEFT_BYTES, disk.total // _LEFT_SHARE) + size - disk.free
        if 0 < lacking <= self._stored:  # else something else fills it, and evicting is in vain
            self.shrink(self.used - lacking)

    def _publish(self, upload: "Upload", needs: Collection[str]) -> None:
        now, path = time.time(), self._path(upload.number)
        row = upload.name, upload.size, now, now, upload.writer, json.dumps(upload.headers)
        with self._locked():
            if not all(map(self.find, needs)):
                message = "What it refers to is not in the cache, or was evicted meanwhile."
                hint = "Send it again, or ask the operator to raise `cache_size`."
                raise CachesvcError("cache_full", message, hint=hint)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._remove(upload.name)
            with self._transaction():
                insert = "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)"
                self._index.execute(insert, (upload.number, *row))
                pairs = [(upload.number, each) for each in needs]
                self._index.executemany("INSERT INTO needs VALUES (?, ?)", pairs)
            self._stored += _cost(upload.size)
            self._arriving -= upload.reserved
            self.count, upload.reserved = self.count + 1, 0
            os.rename(upload.path, path)

    def _remove(self, name: str) -> bool:
        rows = self._index.execute(f"{_ROW} WHERE name = ?", (name,)).fetchall()
        for number, _, size, *_ in rows:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path(number))
            with self._transaction():
                self._index.execute("DELETE FROM objects WHERE id = ?", (number,))
                self._index.execute("DELETE FROM needs WHERE id = ?", (number,))
            self._stored -= _cost(size)
            self.count -= 1
        return bool(rows)

    def _open_index(self) -> None:
        path = f"{self._folder}/index.db"
        self._index = index = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        (version,) = index.execute("PRAGMA user_version").fetchone()
        if not version:
            index.executescript(_SCHEMA)
        elif version != FORMAT:
            raise sqlite3.DatabaseError("another version of cachesvc wrote it")
        index.execute("PRAGMA synchronous=NORMAL")
        query = f"SELECT count(*), ifnull(sum({_COST}), 0) FROM objects"
        self.count, self._stored = index.execute(query).fetchone()

    def _path(self, number: int) -> str:
        return f"{self._folder}/objects/{number & 255:02x}/{number:016x}"

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock, _reported():
            yield

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._index.execute("BEGIN")
        with self._index:
            yield


class Upload:
    """An object on its way in. Its bytes count against the cap as they come. Always close it."""

    def __init__(
        self, objects: Objects, name: str, writer: str, headers: Mapping[str, str]
    ) -> None:
        self.name, self.writer, self.headers = name, writer, headers
        self.size = self.reserved = 0
        self.number = secrets.randbits(63)  # never used twice, even if the index is lost
        self.path = f"{objects._folder}/incoming/{self.number:016x}"
        self._objects = objects

    def write(self, data: bytes | bytearray) -> None:
        objects = self._objects
        self.size += len(data)
        objects.check_size(self.size)
        objects._reserve(_cost(self.size) - self.reserved)
        self.reserved = _cost(self.size)
        objects._make_room(len(data))
        with _reported(), open(self.path, "ab") as file:
            file.write(data)

    def publish(self, needs: Collection[str] = ()) -> None:
        """It is removed along with any of the objects that it `needs`."""
        with _reported(), open(self.path, "ab") as file:
            os.fsync(file.fileno())
        self._objects._publish(self, needs)

    def close(self) -> None:
        if self.reserved:
            with self._objects._lock:
                self._objects._arriving -= self.reserved
            self.reserved = 0
        with contextlib.suppress(OSError):
            os.unlink(self.path)


def _stored(name: str, size: int, written: float, headers: str) -> Stored:
    return Stored(name, size, written, json.loads(headers))


def _cost(size: int) -> int:
    return (size // BLOCK + 1) * BLOCK


def _past(folder: str) -> str:
    """The first name after all that are in the folder."""
    return folder[:-1] + chr(ord("/") + 1)


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        why = error.strerror if isinstance(error, OSError) else error
        message, hint = f"Cannot use the shared cache's files: {why}.", "Tell the operator."
        raise CachesvcError("cache_unusable", message, hint=hint, fixable=False) from error
