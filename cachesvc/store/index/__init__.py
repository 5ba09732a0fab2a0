"""The LMDB index: text keys, checksummed values, and a fresh start after damage.

    value = first 16 bytes of BLAKE3(key, payload), payload

Any number of threads and processes may use it at once. Commits are not synced: a power cut can
damage the index, which costs misses and nothing else. LMDB trusts its pages, so it gets to see the
file only under an unbroken seal (see seal.py), or after the pages have been checked.
"""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import lmdb
from blake3 import blake3

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import encode
from cachesvc.store.index.seal import Seal
from cachesvc.store.locks import Lock

T = TypeVar("T")

_CHECKSUM = 16  # bytes; part of the stored format
_MAX_READERS = 512  # a choice, above LMDB's 126, since each reading thread takes a slot
# LMDB gives each reader a cache line of 64 bytes. Four more cover the table's header.
_LOCK_TABLE_BYTES = 64 * (_MAX_READERS + 4)
# Choices. The map is sparse, so the first is simply more than any index needs, and the others are
# for a process under `ulimit -v`. Windows makes the file as large as the map.
_MAP_SIZES = (1 << 28,) if os.name == "nt" else (1 << 40, 1 << 34, 1 << 30, 1 << 27)
_SLACK = 128 << 10  # a choice: any index in use has some free pages, not worth a compaction
_COMPACT_RATIO = 2  # a choice: a copy is worth its time once it halves the file
_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.PanicError,
    lmdb.VersionMismatchError,
    lmdb.IncompatibleError,
    lmdb.BadTxnError,
    lmdb.BadValsizeError,
    lmdb.CursorFullError,
    lmdb.PageFullError,
    lmdb.MapFullError,
    lmdb.MapResizedError,
)


class Transaction:
    """A consistent view of the index. A value that fails its checksum reads as missing."""

    def __init__(self, raw: lmdb.Transaction) -> None:
        self._raw = raw

    def has(self, key: str) -> bool:
        return self._raw.get(key.encode()) is not None

    def get(self, key: str) -> bytes | None:
        name = key.encode()
        value = self._raw.get(name)
        if value is None:
            return None
        payload = bytes(value[_CHECKSUM:])
        return payload if value[:_CHECKSUM] == _checksum(name, payload) else None

    def get_json(self, key: str, default: Any = None) -> Any:
        payload = self.get(key)
        return default if payload is None else json.loads(payload)

    def put(self, key: str, payload: bytes) -> None:
        name = key.encode()
        self._raw.put(name, _checksum(name, payload) + payload)

    def put_json(self, key: str, value: object) -> None:
        self.put(key, encode(value))

    def delete(self, key: str) -> None:
        self._raw.delete(key.encode("latin-1"))

    def keys(self, prefix: str) -> Iterator[str]:
        """The keys with this prefix, in order."""
        start, cursor = prefix.encode(), self._raw.cursor()
        if cursor.set_range(start):
            for key in cursor.iternext(values=False):
                if not bytes(key).startswith(start):
                    return
                yield bytes(key).decode("latin-1")


class Index:
    """LMDB allows a process one environment for a file, so use `open_index`."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "index.mdb")
        self._damaged = False
        self._lock = threading.Lock()
        self._environment: lmdb.Environment | None = None
        self._opened: tuple[int, ...] = ()
        self._seal = Seal(self.path)

    def read(self, work: Callable[[Transaction], T]) -> T:
        return self._run(work, write=False)

    def update(self, work: Callable[[Transaction], T]) -> T:
        """Commit all of `work` or none. It is run again if the index proves damaged."""
        return self._run(work, write=True)

    def get(self, key: str) -> bytes | None:
        return self.read(lambda txn: txn.get(key))

    def has(self, key: str) -> bool:
        return self.read(lambda txn: txn.has(key))

    def was_reset(self) -> bool:
        """Whether this process found the index damaged since it last asked."""
        damaged, self._damaged = self._damaged, False
        return damaged

    def get_json(self, key: str, default: Any = None) -> Any:
        return self.read(lambda txn: txn.get_json(key, default))

    def remember(self, values: Mapping[str, bytes]) -> None:
        """Write what can be worked out again, so that a full disk need not stop a hit."""

        def put_all(txn: Transaction) -> None:
            for key, payload in values.items():
                txn.put(key, payload)

        if values:
            with contextlib.suppress(CachesvcError):
                self.update(put_all)

    def refresh(self) -> None:
        """Notice a file that was replaced or altered, before a read of it could crash."""
        if self._environment is not None and not self._is_current():
            with self._guard():
                self._sound_environment()

    def examine(self) -> None:
        """Check the pages whatever the seal says."""
        with self._guard():
            self._seal.invalidate()
            self._sound_environment()

    def reset(self) -> None:
        """Start anew. Processes that have the old file open notice at their next write."""
        with self._guard():
            self._remove()
            self._damaged = False

    def compact(self) -> None:
        """LMDB never gives pages back, so a file that is mostly free ones is replaced by a copy."""
        if os.name == "nt":  # which cannot replace a mapped file
            return
        copy = self.path + "-copy"
        with self._guard():
            environment = self._sound_environment()
            counts = environment.stat()
            pages = counts["branch_pages"] + counts["leaf_pages"] + counts["overflow_pages"]
            _unlink(copy)
            if os.path.getsize(self.path) <= _COMPACT_RATIO * pages * counts["psize"] + _SLACK:
                return
            try:
                with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    environment.copyfd(file.fileno(), compact=True)
            except (lmdb.Error, OSError):  # no room for it
                _unlink(copy)
                return
            self._remove()
            os.replace(copy, self.path)

    def release_dead_readers(self) -> None:
        self._open().reader_check()

    def _run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        for attempt in (1, 2):
            try:
                if write:
                    return self._commit(work)
                with self._open().begin() as raw:
                    return work(Transaction(raw))
            except lmdb.Error as error:
                if attempt == 2 or not isinstance(error, (lmdb.ReadersFullError, *_DAMAGE)):
                    raise self._unusable(error) from error
                if isinstance(error, lmdb.ReadersFullError):
                    self.release_dead_readers()
                    continue
            with self._guard():
                if self._opened == self._identity():  # else somebody has replaced it already
                    self._discard()
                self._environment = None
        raise AssertionError

    def _commit(self, work: Callable[[Transaction], T]) -> T:
        with self._guard():
            environment = self._sound_environment()
            self._seal.invalidate()
            try:
                with environment.begin(write=True) as raw:
                    return work(Transaction(raw))
            finally:
                self._seal.set()

    def _open(self) -> lmdb.Environment:
        environment = self._environment
        if environment is not None:
            return environment
        with self._guard():
            return self._sound_environment()

    def _sound_environment(self) -> lmdb.Environment:
        """The caller holds the guard."""
        try:
            if self._opened != self._identity():
                self._environment = None
            sealed = self._seal.holds()
            if not sealed:
                self._discard_if_unsound()
            if self._environment is None:
                self._seal.break_on_crash()
                try:
                    self._environment = self._map()
                except _DAMAGE:
                    self._discard()
                    self._environment, sealed = self._map(), False
                self._opened = self._identity()
            if not sealed:
                self._seal.set()
        except (lmdb.Error, OSError) as error:
            raise self._unusable(error) from error
        return self._environment

    def _discard_if_unsound(self) -> None:
        from cachesvc.store.index import pages

        if not os.path.exists(self.path):
            _unlink(self.path + "-lock")  # it describes one data file, and must not outlive it
        elif not pages.are_sound(self.path):
            self._discard()

    def _is_current(self) -> bool:
        return self._opened == self._identity() and self._seal.holds()

    def _identity(self) -> tuple[int, ...]:
        try:
            table = os.stat(self.path + "-lock")
            return os.stat(self.path).st_ino, table.st_ino, table.st_size
        except FileNotFoundError:
            return ()

    def _map(self) -> lmdb.Environment:
        self._reserve_lock_table()
        for size in _MAP_SIZES:
            try:
                return lmdb.open(
                    self.path,
                    map_size=size,
                    subdir=False,
                    sync=False,
                    mode=0o600,
                    max_readers=_MAX_READERS,
                    lib_version=0,
                )
            except lmdb.MemoryError:
                if size == _MAP_SIZES[-1]:
                    raise
        raise AssertionError

    def _reserve_lock_table(self) -> None:
        """LMDB maps it sparse, and on a full disk the first touch of a hole is a SIGBUS."""
        if hasattr(os, "posix_fallocate") and not self._has_lock_table():
            with open(os.open(self.path + "-lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                os.posix_fallocate(file.fileno(), 0, _LOCK_TABLE_BYTES)

    def _has_lock_table(self) -> bool:
        # Only a stat: closing a descriptor of it would drop this process's locks on it.
        with contextlib.suppress(FileNotFoundError):
            return os.path.getsize(self.path + "-lock") >= _LOCK_TABLE_BYTES
        return False

    def _discard(self) -> None:
        self._damaged = True
        self._remove()

    def _remove(self) -> None:
        self._environment = None
        _unlink(self.path)
        _unlink(self.path + "-lock")

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        """Held to open, check, write or replace the file. Readers go without it."""
        with self._lock, Lock(self.path + "-guard").held():
            yield

    def _unusable(self, error: Exception) -> CachesvcError:
        return CachesvcError(
            "store_unusable",
            f"Cannot use the index {self.path}: {error}. Its disk may be full.",
            hint="Free some space, or point CACHESVC_DIR at a local disk. See `cachesvc doctor`.",
            fixable=False,
        )


_OPEN: dict[str, Index] = {}


def open_index(folder: str) -> Index:
    return _OPEN.setdefault(folder, Index(folder))


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _checksum(key: bytes, payload: bytes) -> bytes:
    return blake3(key + b"\0").update(payload).digest(_CHECKSUM)
