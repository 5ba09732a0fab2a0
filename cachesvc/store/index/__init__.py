"""The LMDB index: text keys, checksummed values, and a fresh start after damage.

    value = first 16 bytes of BLAKE3(key, payload), payload

Any number of threads and processes may use it at once. Commits are not synced: a power cut can
damage the index, which costs misses and nothing else. LMDB trusts its pages, so it gets to see the
file only under an unbroken seal (see seal.py), or after the pages have been checked.

LMDB's own locks are off. They know a reader by its pid, which is not unique among containers, and
a reader that dies keeps old pages from being reused. Instead readers share one `flock`, the guard,
and a writer holds it alone. Version 0.1.0 writes under the same guard, but reads under LMDB's
locks, so a commit honours those for as long as such a process has the file open.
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
from cachesvc.store import disk
from cachesvc.store.index.seal import Seal
from cachesvc.store.locks import Lock, remove_unless_open

T = TypeVar("T")

_CHECKSUM = 16  # bytes; part of the stored format
_MAX_READERS = 512  # the size of version 0.1.0's table of readers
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
    """LMDB allows a process one environment for a file, so use `open_index`.

    The `work` of a transaction must not use the Index again.
    """

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "index.mdb")
        self._damaged = False
        self._threads = threading.RLock()
        self._processes = Lock(self.path + "-guard", stays_open=True)
        self._is_guarded = False
        self._environment: lmdb.Environment | None = None
        self._opened: int | None = None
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
        with self._guard():
            counts = self._sound_environment().stat()
            pages = counts["branch_pages"] + counts["leaf_pages"] + counts["overflow_pages"]
            _unlink(self.path + "-copy")
            if os.path.getsize(self.path) > _COMPACT_RATIO * pages * counts["psize"] + _SLACK:
                with contextlib.suppress(lmdb.Error, OSError):  # no room for it
                    self._replace_with_copy()

    def _replace_with_copy(self) -> None:
        """Other processes go on reading the old file, and notice at their next write."""
        copy = self.path + "-copy"
        try:
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                self._sound_environment().copyfd(file.fileno(), compact=True)
            self._close()
            _unlink(self.path + "-lock")
            os.replace(copy, self.path)
        finally:
            _unlink(copy)

    def _run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        for attempt in (1, 2):
            try:
                return self._commit(work) if write else self._look(work)
            except lmdb.Error as error:
                if attempt == 2 or not isinstance(error, _DAMAGE):
                    raise self._unusable(error) from error
            with self._guard():
                if self._opened == self._identity():  # else somebody has replaced it already
                    self._discard()
                self._close()
        raise AssertionError

    def _look(self, work: Callable[[Transaction], T]) -> T:
        # Not by way of `_guard`, which would double the time of a read.
        with self._threads:
            if self._environment is None:
                with self._guard():
                    self._sound_environment()
            assert self._environment is not None
            self._take_guard(shared=True)
            try:
                with self._environment.begin() as raw:
                    return work(Transaction(raw))
            finally:
                self._release_guard()

    def _commit(self, work: Callable[[Transaction], T]) -> T:
        with self._guard(), self._writable() as environment:
            self._seal.invalidate()
            try:
                with environment.begin(write=True) as raw:
                    return work(Transaction(raw))
            finally:
                self._seal.set()

    @contextlib.contextmanager
    def _writable(self) -> Iterator[lmdb.Environment]:
        """An environment whose commits take no page from a reader of version 0.1.0."""
        environment = self._sound_environment()
        if remove_unless_open(self.path + "-lock"):
            yield environment
            return
        self._close()
        try:
            locking = self._map(with_locks=True)
        except lmdb.LockError:  # that process has our pid, so it is left with the file as it is
            try:
                self._replace_with_copy()
            except OSError as error:
                raise self._unusable(error) from error
            yield self._sound_environment()
            return
        with locking:
            locking.reader_check()
            yield locking

    def _sound_environment(self) -> lmdb.Environment:
        """The caller holds the guard."""
        try:
            if self._opened != self._identity():
                self._close()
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

    def _identity(self) -> int | None:
        try:
            return os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _map(self, *, with_locks: bool = False) -> lmdb.Environment:
        for size in _MAP_SIZES:
            try:
                return lmdb.open(
                    os.fsencode(self.path) if os.name == "posix" else self.path,
                    map_size=size,
                    subdir=False,
                    sync=False,
                    mode=0o600,
                    lock=with_locks,
                    max_readers=_MAX_READERS,
                    lib_version=0,
                )
            except lmdb.MemoryError:
                if size == _MAP_SIZES[-1]:
                    raise
        raise AssertionError

    def _close(self) -> None:
        environment, self._environment = self._environment, None
        if environment is not None:
            environment.close()

    def _discard(self) -> None:
        self._damaged = True
        self._remove()

    def _remove(self) -> None:
        self._close()
        _unlink(self.path)
        _unlink(self.path + "-lock")

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        """Held alone to open, check, write or replace the file."""
        with self._threads:
            self._take_guard(shared=False)
            try:
                yield
            finally:
                self._release_guard()

    def _take_guard(self, *, shared: bool) -> None:
        assert not self._is_guarded, "the index was used within one of its own transactions"
        self._processes.acquire(shared=shared)
        self._is_guarded = True

    def _release_guard(self) -> None:
        self._is_guarded = False
        self._processes.release()

    def _unusable(self, error: Exception) -> CachesvcError:
        return disk.unusable(f"Cannot use the index {self.path}: {error}.", self.path)


_OPEN: dict[str, Index] = {}


def open_index(folder: str) -> Index:
    return _OPEN.setdefault(folder, Index(folder))


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _checksum(key: bytes, payload: bytes) -> bytes:
    return blake3(key + b"\0").update(payload).digest(_CHECKSUM)
