"""Locks between threads and processes alike. The kernel frees those of a process that dies."""

import contextlib
import os
import sys
from collections.abc import Iterator

if sys.platform == "win32":
    import msvcrt
    import time

    _RETRY_SECONDS = 0.02  # a choice: msvcrt's own waiting tries only once a second

    def _lock(descriptor: int, shared: bool, wait: bool) -> None:
        """Here a shared lock is exclusive too, which costs a client only some waiting."""
        while True:
            with contextlib.suppress(PermissionError):
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            if not wait:
                raise BlockingIOError
            time.sleep(_RETRY_SECONDS)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def _remove_unless_open(path: str) -> None:
        os.unlink(path)  # which fails for an open file

else:
    import fcntl

    def _lock(descriptor: int, shared: bool, wait: bool) -> None:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind | (0 if wait else fcntl.LOCK_NB))

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _remove_unless_open(path: str) -> None:
        with open(path, "r+b", buffering=0) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
            os.unlink(path)


def remove_unless_open(path: str) -> bool:
    """Whether LMDB's lock table is gone. Each process that has it open locks its first byte."""
    try:
        _remove_unless_open(path)
    except (BlockingIOError, PermissionError):
        return False
    except FileNotFoundError:
        pass
    return True


class Lock:
    """An flock on a file that is made when needed, and may be removed by its sole holder."""

    def __init__(self, path: str, *, stays_open: bool = False) -> None:
        """One that `stays_open` is quicker to take again, and keeps a descriptor for good."""
        self.path = path
        self._stays_open = stays_open
        self._descriptor: int | None = None
        self._idle: int | None = None

    def acquire(self, *, shared: bool = False, wait: bool = True) -> bool:
        while self._descriptor is None:
            descriptor, self._idle = self._idle, None
            if descriptor is None:
                descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                _lock(descriptor, shared, wait)
                if os.fstat(descriptor).st_nlink:  # else its last holder removed it meanwhile
                    self._descriptor = descriptor
            except BlockingIOError:
                return False
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        return True

    def release(self, *, remove: bool = False) -> None:
        if self._descriptor is None:
            return
        if remove and sys.platform != "win32":  # which cannot remove an open file
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path)
        # A child between fork and exec shares the descriptor, so closing alone may not unlock.
        _unlock(self._descriptor)
        if self._stays_open:
            self._idle = self._descriptor
        else:
            os.close(self._descriptor)
        self._descriptor = None

    @contextlib.contextmanager
    def held(self, *, shared: bool = False) -> Iterator[None]:
        self.acquire(shared=shared)
        try:
            yield
        finally:
            self.release()

    def is_taken(self) -> bool:
        if not os.path.exists(self.path):
            return False
        free = self.acquire(shared=True, wait=False)
        self.release()
        return not free
