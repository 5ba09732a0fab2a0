"""One client's builds: each runs on a thread of its own, and can be awaited or ended.

With no pool there is no queue, so a hit never waits for a running build. Apart from the
thread's body and the Observer's methods, everything here runs on the event loop.
"""

import asyncio
import itertools
import logging
import re
import threading
import time
from collections.abc import Awaitable, Callable

import anyio

from cachesvc.errors import CachesvcError, Problem
from cachesvc.mcp.reply import encodable, shortened
from cachesvc.pipeline.logs import from_root, without_escapes
from cachesvc.request import Observer, Request, new_build_id
from cachesvc.result import Build, Result, refusal
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.service import Service
from cachesvc.units import format_duration

Progress = Callable[[float, float | None, str], Awaitable[None]]

CANCEL_SECONDS = 30
_TICK_SECONDS = 0.5  # at most one line of the log is sent in this time
_HEARTBEAT_SECONDS = 5  # clients may give up on a silent request
_TAIL_BYTES = 8_192
_REMEMBERED = 100

INTERNAL_ERROR = Problem(
    "internal_error",
    "cachesvc failed through a fault of its own.",
    hint="The server's stderr has the traceback. Please report it.",
    fixable=False,
)


class Job(Observer):
    """A build that this server started."""

    def __init__(self, service: Service, request: Request) -> None:
        self.build_id = new_build_id()
        self.cancel = threading.Event()
        self.result: Result | None = None
        self._started = time.monotonic()
        self._stage = "Looking the build up"
        self._tail = b""
        self._loop = asyncio.get_running_loop()
        self._waiters: set[asyncio.Queue[str | None]] = set()
        threading.Thread(target=self._run, args=(service, request), name=self.build_id).start()

    def progress(self, stage: str, message: str) -> None:
        self._stage = message
        self._loop.call_soon_threadsafe(self._announce, message)

    def output(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    async def wait(self, seconds: float, progress: Progress | None = None) -> Result:
        """The Result, or `running` after that long. Meanwhile `progress` hears of the build."""
        events: asyncio.Queue[str | None] = asyncio.Queue()
        self._waiters.add(events)
        try:
            with anyio.move_on_after(seconds):
                await self._follow(events, progress)
        finally:
            self._waiters.remove(events)
        return self.result or self._running()

    async def _follow(self, events: asyncio.Queue[str | None], progress: Progress | None) -> None:
        count = itertools.count(1)
        told, told_at = b"", time.monotonic()
        while self.result is None or not events.empty():
            with anyio.move_on_after(_TICK_SECONDS) as tick:
                message = await events.get()
            if tick.cancelled_caught:
                if self._tail is told and time.monotonic() - told_at < _HEARTBEAT_SECONDS:
                    continue
                told = self._tail
                message = self._log().rstrip().rpartition("\n")[2] or self._stage
            if message and progress:
                told_at = time.monotonic()
                await progress(next(count), None, shortened(encodable(message), 200))

    def _run(self, service: Service, request: Request) -> None:
        result = refusal(INTERNAL_ERROR)
        try:
            result = service.build(request, self, self.cancel, self.build_id)
        except Exception:
            logging.getLogger(__name__).exception("build %s raised", self.build_id)
        finally:
            self._loop.call_soon_threadsafe(self._finish, result)

    def _finish(self, result: Result) -> None:
        self.result = result
        self._announce(None)

    def _announce(self, message: str | None) -> None:
        for events in self._waiters:
            events.put_nowait(message)

    def _log(self) -> str:
        tail = self._tail
        if len(tail) == _TAIL_BYTES:  # it may start inside an escape code or a path
            tail = tail.partition(b"\n")[2] or tail
        text = without_escapes(tail.decode(errors="replace"))
        return from_root(re.sub(r"\r\n?", "\n", text), WORKSPACE)

    def _running(self) -> Result:
        elapsed = round((time.monotonic() - self._started) * 1000)
        return Result(
            "running",
            f"Still running after {format_duration(elapsed)}. Call get_build with build_id "
            f"{self.build_id} to wait for it, or cancel_build to end it.",
            self.build_id,
            duration_ms=elapsed,
            tail_log=self._log(),
            links={"log": f"cachesvc://builds/{self.build_id}/log", "report": None},
        )


class Builds:
    """What the tools work with: the service, the root and the Jobs of one client."""

    def __init__(self, service: Service, root: str, wait_seconds: float) -> None:
        self.service = service
        self.root = root
        self.wait_seconds = wait_seconds
        self._jobs: dict[str, Job] = {}  # oldest first

    async def run(self, request: Request, progress: Progress) -> Result:
        job = Job(self.service, request)
        self._jobs[job.build_id] = job
        try:
            result = await job.wait(self.wait_seconds, progress)
        except BaseException:  # the request was cancelled, so nobody will learn the id
            job.cancel.set()
            raise
        finally:
            self._forget_old()
        if job.result:
            self._jobs.pop(job.build_id, None)
        return result

    async def find(self, build_id: str | None) -> Build:
        """From the history, which does not know a Job that is yet to run, or that was refused."""
        job = self._jobs.get(build_id or "")
        try:
            return await asyncio.to_thread(self.service.find_build, build_id, self.root)
        except CachesvcError:
            if job is None:
                raise
        return Build(job.build_id, 0, "", self.root, "", None, None, await job.wait(0))

    async def wait(self, build_id: str | None, seconds: float, progress: Progress) -> Result:
        if job := self._jobs.get(build_id or ""):
            return await job.wait(seconds, progress)
        deadline = time.monotonic() + seconds
        build = await self.find(build_id)
        if job := self._jobs.get(build.build_id):
            return await job.wait(seconds, progress)
        while build.result.status == "running" and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _TICK_SECONDS))  # another process runs it
            build = await self.find(build.build_id)
        return build.result

    async def cancel(self, build_id: str) -> Result:
        job = self._jobs.get(build_id)
        if job is None:
            build = await self.find(build_id)
            job = self._jobs.get(build.build_id)
            if job is None:
                return _ended(build.result)
        job.cancel.set()
        result = await job.wait(CANCEL_SECONDS)
        return result if result.status == "running" else _ended(result)

    async def close(self) -> None:
        """End every build, and wait until each is recorded."""
        jobs = list(self._jobs.values())
        for job in jobs:
            job.cancel.set()
        with anyio.CancelScope(shield=True):
            for job in jobs:
                await job.wait(CANCEL_SECONDS)

    def _forget_old(self) -> None:
        for build_id in [key for key, job in self._jobs.items() if job.result][:-_REMEMBERED]:
            del self._jobs[build_id]


def _ended(result: Result) -> Result:
    """The answer to a cancel that has nothing of this server's left to end."""
    if result.status == "running":
        raise CachesvcError(
            "not_cancellable",
            f"Build {result.build_id} was started by another process.",
            field="build_id",
            hint="Stop it where it was started, or wait for it with get_build.",
            fixable=False,
        )
    if result.status == "cancelled":
        return result
    return result._replace(notes=("The build had already ended.", *result.notes))
