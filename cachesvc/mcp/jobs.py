"""Work that runs on a thread of its own, and can be awaited or ended.

With no pool there is no queue, so a hit never waits for a running build. Apart from the
thread's body and the Observer's methods, everything here runs on the event loop.
"""

import asyncio
import itertools
import re
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio

from cachesvc.mcp.reply import encodable, shortened
from cachesvc.model.request import Observer, Stage, new_build_id
from cachesvc.pipeline.notes.logs import from_root, without_escapes
from cachesvc.sandbox.spec import WORKSPACE

T = TypeVar("T")
Progress = Callable[[float, float | None, str], Awaitable[None]]

_TICK_SECONDS = 0.5  # a choice: a person cannot read more than a line of the log in this time
_HEARTBEAT_SECONDS = 5  # a choice, because clients may give up on a silent request
_TAIL_BYTES = 8_192  # a choice: enough for a reply's 2,000 characters of log, at 4 bytes each


class Job(Observer, Generic[T]):
    def __init__(self, work: "Callable[[Job[T]], T]", listener: Observer | None = None) -> None:
        self.id = new_build_id()
        self.cancel = threading.Event()
        self.stage = "Looking the build up"
        self.counts = ""  # of the Steps so far, while a build runs
        self.started = time.monotonic()
        self.ended: float | None = None
        self._tail = b""
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._outcome: T | Exception | None = None
        self._waiters: set[asyncio.Queue[str | None]] = set()
        threading.Thread(target=self._run, args=(work,), name=self.id).start()

    def progress(self, stage: Stage, message: str) -> None:
        if self._listener:
            self._listener.progress(stage, message)
        if stage == "steps":  # it goes out with the next tick
            self.counts = message
            return
        self.stage, self.counts = message, ""
        self._loop.call_soon_threadsafe(self._announce, message)

    def output(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if self._listener:
            self._listener.output(data)

    async def wait(self, seconds: float, progress: Progress | None = None) -> None:
        """Until it ends, for at most that long. Meanwhile `progress` hears of the work."""
        events: asyncio.Queue[str | None] = asyncio.Queue()
        self._waiters.add(events)
        try:
            with anyio.move_on_after(seconds):
                await self._follow(events, progress)
        finally:
            self._waiters.remove(events)

    def outcome(self) -> T | None:
        """None while it runs. Raises what the work raised."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def log(self) -> str:
        tail = self._tail
        if len(tail) == _TAIL_BYTES:  # it may start inside an escape code or a path
            tail = tail.partition(b"\n")[2] or tail
        text = without_escapes(tail.decode(errors="replace"))
        return from_root(re.sub(r"\r\n?", "\n", text), WORKSPACE)

    async def _follow(self, events: asyncio.Queue[str | None], progress: Progress | None) -> None:
        count = itertools.count(1)
        told, told_counts, told_at = b"", "", time.monotonic()
        while self.ended is None or not events.empty():
            messages: list[str | None] = []
            with anyio.move_on_after(_TICK_SECONDS):
                messages.append(await events.get())
            if not messages:
                if self._tail is not told or time.monotonic() - told_at >= _HEARTBEAT_SECONDS:
                    told = self._tail
                    messages.append(self.log().rstrip().rpartition("\n")[2] or self.stage)
                if self.counts != told_counts:
                    messages.append(told_counts := self.counts)
            for message in messages:
                if message and progress:
                    told_at = time.monotonic()
                    await progress(next(count), None, shortened(encodable(message), 200))

    def _run(self, work: "Callable[[Job[T]], T]") -> None:
        outcome: T | Exception
        try:
            outcome = work(self)
        except Exception as error:
            outcome = error
        self._loop.call_soon_threadsafe(self._finish, outcome)

    def _finish(self, outcome: T | Exception) -> None:
        self._outcome, self.ended = outcome, time.monotonic()
        self._announce(None)

    def _announce(self, message: str | None) -> None:
        for events in self._waiters:
            events.put_nowait(message)
