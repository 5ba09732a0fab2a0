"""The LMDB index: text keys, checksummed values, and a fresh start after damage.

    value = first 16 bytes of BLAKE3(key, payload), payload

Any number of threads and processes may use it at once. Commits are not synced: a power cut can
damage the index, which costs misses and nothing else.
"""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import lmdb
from blake3 import blake3

from cachesvc.errors import CachesvcError
from cachesvc.source.digest import encode

T = TypeVar("T")

_CHECKSUM = 16
_MAP_SIZES = (1 << 40, 1 << 34, 1 << 30, 1 << 27)  # sparse; smaller ones suit `ulimit -v`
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
        self._inode = 0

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
        """Notice a file that was replaced or cut short, before a read of it could crash."""
        with self._lock:
            environment = self._environment
            if environment is None:
                return
            try:
                status = os.stat(self.path)
            except FileNotFoundError:
                status = None
            if status is None or status.st_ino != self._inode:
                self._environment = None
            elif status.st_size < 2 * _page_size() or not self._is_whole(environment):
                self._discard()

    def reset(self) -> None:
        """Start anew. Processes that have the old file open notice at their next request."""
        self._open()
        with self._lock:
            self._discard()
            self._damaged = False

    def release_dead_readers(self) -> None:
        self._open().reader_check()

    def _run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        for attempt in (1, 2):
            environment = self._open()
            try:
                with environment.begin(write=write) as raw:
                    return work(Transaction(raw))
            except lmdb.Error as error:
                if isinstance(error, lmdb.ReadersFullError):
                    environment.reader_check()
                elif isinstance(error, _DAMAGE):
                    with self._lock:
                        if self._environment is environment:
                            self._discard()
                else:
                    raise self._unusable(error) from error
                if attempt == 2:
                    raise self._unusable(error) from error
        raise AssertionError

    def _open(self) -> lmdb.Environment:
        environment = self._environment
        if environment is not None:
            return environment
        with self._lock, self._guard():
            if self._environment is None:
                try:
                    self._environment = self._open_whole()
                except (lmdb.Error, OSError) as error:
                    raise self._unusable(error) from error
                self._inode = os.stat(self.path).st_ino
            return self._environment

    def _open_whole(self) -> lmdb.Environment:
        if not os.path.exists(self.path) or not os.path.getsize(self.path):
            self._unlink()  # a lock file describes one data file, and must not outlive it
        with contextlib.suppress(*_DAMAGE, lmdb.InvalidParameterError):
            environment = self._map()
            if self._is_whole(environment):
                return environment
            environment.close()
        self._damaged = True
        self._unlink()
        return self._map()

    def _map(self) -> lmdb.Environment:
        for size in _MAP_SIZES:
            try:
                return lmdb.open(
                    self.path,
                    map_size=size,
                    subdir=False,
                    sync=False,
                    mode=0o600,
                    max_readers=512,
                    lib_version=0,
                )
            except lmdb.MemoryError:
                if size == _MAP_SIZES[-1]:
                    raise
        raise AssertionError

    def _is_whole(self, environment: lmdb.Environment) -> bool:
        # The pages are counted first: a writer extends the file before it names the new pages.
        needed = (environment.info()["last_pgno"] + 1) * _page_size()
        return os.path.getsize(self.path) >= needed

    def _discard(self) -> None:
        self._damaged = True
        self._environment = None
        with self._guard(), contextlib.suppress(FileNotFoundError):
            if os.stat(self.path).st_ino == self._inode:
                self._unlink()

    def _unlink(self) -> None:
        for path in (self.path, self.path + "-lock"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def _guard(self) -> contextlib.AbstractContextManager[object]:
        """Keeps one process from pairing the old data file with the new lock file."""
        from cachesvc.store.locks import Lock

        return Lock(self.path + "-guard").held() if os.name == "posix" else contextlib.nullcontext()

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


def _page_size() -> int:
    return min(os.sysconf("SC_PAGE_SIZE"), 32768) if hasattr(os, "sysconf") else 4096


def _checksum(key: bytes, payload: bytes) -> bytes:
    return blake3(key + b"\0").update(payload).digest(_CHECKSUM)
