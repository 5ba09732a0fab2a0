"""Objects in S3, GCS, Azure, WebDAV or a folder, moved in parallel and never awaited for long."""

import contextlib
import itertools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from cachesvc.remote.backends.choice import backend_for
from cachesvc.remote.backends.interface import Backend, Listed, Misconfigured, Unreachable
from cachesvc.store.blobs import Damaged

__all__ = ["Abandoned", "Bucket", "Listed", "Misconfigured", "Unreachable"]

A = TypeVar("A")
T = TypeVar("T")

# These are all choices.
_AT_ONCE = 8  # requests: enough to hide latency, while each holds its data in memory
_SLOWEST_BYTES_PER_SECOND = 1 << 20  # a slower remote is unlikely to beat building here
_POLL_SECONDS = 0.05  # how late a cancellation may be noticed
_WRITER_RETRIES, _READER_RETRIES = 3, 1  # a reader can build instead, and a writer cannot
_SIGN_IN_SECONDS = 10  # for an AWS profile, which may run a program or ask a sign-in service
_PAGE = 1000  # objects of a listing that count as one request


class Abandoned(Exception):
    """The caller gave up."""


class Bucket:
    """`seconds` is for all requests together. Each earns more for its size, as if at 1 MiB/s.

    A writer retries, and has `seconds` for each request instead. `token` is the user's for a team
    server, and reaches no other kind of remote.

    `get`, `has`, `put`, `delete` and `folders` wait without limit, so call them through `each`.
    """

    def __init__(
        self,
        url: str,
        seconds: float,
        cancel: threading.Event,
        *,
        writes: bool,
        token: str | None = None,
    ) -> None:
        self.received = self.sent = 0
        self._seconds, self._cancel, self._writes = seconds, cancel, writes
        self._seconds_left = seconds
        self._counting, self._opening = threading.Lock(), threading.Lock()
        retries = _WRITER_RETRIES if writes else _READER_RETRIES
        self._open = partial(
            backend_for, url, token, writes=writes, retries=retries, seconds=seconds
        )
        self._opened: Backend | Unreachable | None = None

    def get(self, path: str, most: int) -> bytes | None:
        if (chunks := self._backend().get(path)) is None:
            return None
        data = bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > most:
                raise Damaged(f"{path[:40]} is larger than it can be")
        with self._counting:
            self.received += len(data)
        return bytes(data)

    def has(self, path: str) -> bool:
        return self._backend().has(path)

    def put(self, path: str, data: bytes) -> None:
        self._backend().put(path, data)
        with self._counting:
            self.sent += len(data)

    def delete(self, path: str) -> bool:
        if present := self.has(path):
            self._backend().remove([path])
        return present

    def folders(self, folder: str) -> list[str]:
        return self._backend().folders(folder)

    def listing(self, folder: str) -> Iterator[Listed]:
        """The objects directly in a folder, however many, since each page is a request."""
        objects = self._backend().objects(folder)
        while page := self.once(lambda count: list(itertools.islice(objects, count)), _PAGE):
            yield from page

    def remove(self, paths: Iterable[str]) -> None:
        """However many, in as few requests as the remote allows."""
        backend, rest = self._backend(), iter(paths)
        batches = iter(lambda: list(itertools.islice(rest, backend.removes_at_once)), [])
        for _ in self.each(backend.remove, batches):
            pass

    def aside(self, request: Callable[[], object]) -> Callable[[float], None]:
        """Starts a request whose outcome is of no account. Gives a way to wait a while for it."""
        reply = _started(request)

        def wait(seconds: float) -> None:
            with contextlib.suppress(Unreachable):
                self._outcome(reply, time.monotonic() + seconds)

        return wait

    def once(self, request: Callable[[A], T], item: A) -> T:
        return next(self.each(request, [item]))

    def each(
        self, request: Callable[[A], T], items: Iterable[A], size: Callable[[A], int] = lambda _: 0
    ) -> Iterator[T]:
        """The answers in order."""
        pending: deque[tuple[queue.SimpleQueue[T | Exception], float]] = deque()

        def oldest() -> T:
            transfer_seconds = sum(seconds for _, seconds in pending)
            return self._wait_for(pending.popleft()[0], transfer_seconds)

        for item in items:
            self._open_once()  # on time of its own; a failure is left for the request to raise
            pending.append(
                (_started(partial(request, item)), size(item) / _SLOWEST_BYTES_PER_SECOND)
            )
            self._seconds_left += pending[-1][1]
            if len(pending) == _AT_ONCE:
                yield oldest()
        while pending:
            yield oldest()

    def _backend(self) -> Backend:
        if isinstance(opened := self._open_once(), Unreachable):
            raise opened
        return opened

    def _open_once(self) -> Backend | Unreachable:
        with self._opening:
            if self._opened is None:
                deadline = time.monotonic() + max(self._seconds, _SIGN_IN_SECONDS)
                try:
                    self._opened = self._outcome(_started(self._open), deadline)
                except Unreachable as error:
                    self._opened = error
            return self._opened

    def _wait_for(self, reply: queue.SimpleQueue[T | Exception], transfer_seconds: float) -> T:
        # Time that was saved earlier does not buy a longer silence.
        most = self._seconds + transfer_seconds
        deadline = time.monotonic() + (most if self._writes else min(self._seconds_left, most))
        try:
            return self._outcome(reply, deadline)
        finally:
            self._seconds_left = deadline - time.monotonic()

    def _outcome(self, reply: queue.SimpleQueue[T | Exception], deadline: float) -> T:
        while True:
            if self._cancel.is_set():
                raise Abandoned
            try:
                outcome = reply.get(timeout=_POLL_SECONDS)
                break
            except queue.Empty:
                if time.monotonic() > deadline:
                    raise Unreachable("it did not answer in time") from None
        if isinstance(outcome, OSError):
            raise Unreachable((outcome.strerror or "it cannot be used").lower()) from outcome
        if isinstance(outcome, ValueError):
            raise Unreachable("its answer cannot be read") from outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _started(request: Callable[[], T]) -> queue.SimpleQueue[T | Exception]:
    """The thread is a daemon, so a request that is given up does not hold the process."""
    reply: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def answer() -> None:
        try:
            reply.put(request())
        except Exception as error:
            reply.put(error)
        except BaseException:  # obstore panics on some settings, and that is no Exception
            reply.put(Misconfigured("its URL or credentials are malformed"))

    threading.Thread(target=answer, daemon=True).start()
    return reply
