"""Requests to the remote that run beside a build, and the bound on how long it waits for them."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from math import inf
from typing import TypeVar

from cachesvc.config.settings import Remote
from cachesvc.remote.bucket import Abandoned, Bucket, Unreachable
from cachesvc.store.blobs import Damaged

T = TypeVar("T")

# These are all choices.
_AT_ONCE = 8  # enough to hide latency, while each holds its data in memory
_SLOWEST_BYTES_PER_SECOND = 1 << 20  # as for an Entry's Blobs
_POLL_SECONDS = 0.05  # how late a cancellation may be noticed
_UNWATCHED_SECONDS = 3600  # for requests that the build does not wait for


class Downloads:
    """A build may wait `remote_timeout` in all, and wins that back as Steps save it time."""

    def __init__(self, remote: Remote, cancel: threading.Event) -> None:
        self._stop, self._cancel = threading.Event(), cancel
        self.bucket = Bucket(
            remote.url or "", _UNWATCHED_SECONDS, self._stop, writes=False, token=remote.token
        )
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._most = self._left = remote.timeout
        self.failure = ""  # why the remote had better be left alone for a while
        self.loss = ""  # why some Steps could not be had from one that answers

    @property
    def has_ended(self) -> bool:
        return self._stop.is_set()

    def start(self, request: Callable[[], T]) -> Future[T]:
        with contextlib.suppress(RuntimeError):  # it is closed
            return self._pool.submit(request)
        never = Future[T]()
        never.set_exception(Abandoned())
        return never

    def results(
        self, futures: Sequence[Future[T]], size: int = 0, worth: float = inf
    ) -> list[T] | None:
        """None if one has failed or comes too late.

        Their size earns them time to arrive, but no more seconds than they are `worth`.
        """
        needed, received = size / _SLOWEST_BYTES_PER_SECOND, self.bucket.received
        allowed = self._left + min(needed, worth)
        deadline = time.monotonic() + allowed
        while not all(each.done() for each in futures):
            if self.has_ended or self._cancel.is_set():
                return None
            if time.monotonic() > deadline:
                if self.bucket.received == received and allowed >= needed:
                    self.failure = "it did not answer in time"
                else:
                    self.loss = "building is quicker than waiting for them"
                self._stop.set()
                return None
            wait(futures, _POLL_SECONDS)
        self._left = max(0, min(self._most, deadline - time.monotonic()))
        try:
            return None if self.has_ended else [each.result() for each in futures]
        except Damaged as error:
            self.loss = str(error)
        except Unreachable as error:
            self.failure = str(error)
            self._stop.set()
        except OSError as error:
            self.loss = error.strerror or "they could not be written"
        return None

    def result(self, future: Future[T], size: int = 0) -> T | None:
        found = self.results([future], size)
        return found[0] if found else None

    def saved(self, seconds: float) -> None:
        self._left = min(self._most, self._left + seconds)

    def close(self) -> None:
        """Nothing is written afterwards."""
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)
