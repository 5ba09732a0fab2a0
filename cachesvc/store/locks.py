"""Locks between threads and processes alike. The kernel frees those of a process that dies."""

import contextlib
import os
from collections.abc import Iterator


class Lock:
    """An flock on a file that is made when needed, and may be removed by its sole holder."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, *, shared: bool = False, wait: bool = True) -> bool:
        import fcntl

        operation = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        while self._descriptor is None:
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, operation)
                if os.fstat(descriptor).st_nlink:  # else its last holder removed it meanwhile
                    self._descriptor = descriptor
            except BlockingIOError:
                return False
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        return True

    def release(self, *, remove: bool = False) -> None:
        import fcntl

        if self._descriptor is None:
            return
        if remove:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path)
        # A child between fork and exec shares the descriptor, so closing alone may not unlock.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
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
