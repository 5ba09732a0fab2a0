"""One client's builds, matrices and smoke tests, while they run."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, TypeVar

import anyio

from cachesvc.client.messages import Heartbeat, Line, Started
from cachesvc.mcp.jobs import Job, Progress
from cachesvc.model.errors import CachesvcError
from cachesvc.model.events import EventBuffer
from cachesvc.model.request import Observer, Request
from cachesvc.model.result import Build, Result
from cachesvc.model.units import format_duration
from cachesvc.sandbox.view import within
from cachesvc.service import Service
from cachesvc.service.eviction import EvictionPlan

T = TypeVar("T")

WAIT_SECONDS = 45  # Cline's documentation has it give up on a call after 60
_CANCEL_SECONDS = 30  # a choice: how long a cancel waits for the end, also within those 60
_HEARTBEAT_SECONDS = 15  # a choice, well within the 60 s of silence that nginx allows by default
_RELAY_SECONDS = 0.05  # a choice: a streamed log that lags by this much still looks live
_POLL_SECONDS = 0.5  # a choice: each look at another process's build reads the history
_REMEMBERED = 100  # ended Jobs; a choice that bounds memory, as the history has those that ran
# Hits that run side by side pass the GIL back and forth at every system call, which tripled their
# CPU time. So requests start in turn, and each has about the time of a slow hit to itself:
# the performance page has hits over MCP at 8 to 30 ms.
_TURN_SECONDS = 0.03
_SHARED_TURN = asyncio.Lock()
# How long an answer that nobody came for is kept. A choice: several of an agent's turns.
_COLLECT_SECONDS = 300


class Builds:
    """What the tools work with: the service, the root and the Jobs of one client."""

    def __init__(self, service: Service, root: str, wait_seconds: float = WAIT_SECONDS) -> None:
        self.service = service
        self.root = root
        self.wait_seconds = wait_seconds
        self._turn = asyncio.Lock()
        self._jobs: dict[str, Job[Result]] = {}  # oldest first
        self._resumable: dict[Hashable, tuple[str, Job[Any]]] = {}
        self.plans: dict[str, tuple[float, EvictionPlan]] = {}  # of evict_cache, with their times

    def at(self, service: Service, root: str) -> "Builds":
        """The same Jobs, for a call about another root."""
        other = copy.copy(self)
        other.service, other.root = service, root
        return other

    def folder_for(self, build: Build) -> str:
        """Its own, unless it is of an upload other than this call's."""
        return build.root if within(build.root, self.root) else self.root

    def running(self) -> int:
        return sum(not job.ended for job in self._all())

    def is_running(self, build_id: str | None) -> bool:
        """With no id, whether any of the work that has none is."""
        return any(
            not job.ended and (job.id == build_id if build_id else job.id not in self._jobs)
            for job in self._all()
        )

    async def stream(self, request: Request, say: Callable[[Line], Awaitable[None]]) -> Result:
        """Builds for however long it takes, and says all that happens."""
        events = EventBuffer()
        job = self._start(request, events)
        try:
            await say(Started(job.id))
            spoken = time.monotonic()
            while (result := job.outcome()) is None or events.pending:
                if result is None:
                    await job.wait(_RELAY_SECONDS)
                if events.pending or time.monotonic() - spoken > _HEARTBEAT_SECONDS:
                    lines: Sequence[Line] = events.take() or [Heartbeat()]
                    for line in lines:
                        await say(line)
                    spoken = time.monotonic()
        finally:
            job.cancel.set()
            self._forget_old_jobs()
        self._jobs.pop(job.id, None)
        return result

    async def run(self, request: Request, progress: Progress) -> Result:
        job, waiting = None, None
        try:
            # This client's turn first, so that the shared one goes round the clients.
            async with self._turn, _SHARED_TURN:
                job = self._start(request, None)
                waiting = asyncio.create_task(_result(job, self.wait_seconds, progress))
                await asyncio.wait([waiting], timeout=_TURN_SECONDS)
            result = await waiting
        except BaseException:  # the request was cancelled, so nobody will learn the id
            if job and waiting:
                job.cancel.set()
                waiting.cancel()
            raise
        finally:
            self._forget_old_jobs()
        if job.ended:
            self._jobs.pop(job.id, None)
        return result

    async def resume(
        self, call: Hashable, sources: str, work: Callable[[Job[T]], T], progress: Progress
    ) -> T | str:
        """The outcome of work that has no id, or else words on how far it is.

        The same call again waits for the same work, unless the sources have changed.
        """
        now, call = time.monotonic(), (self.root, call)
        for key, (old_sources, old) in list(self._resumable.items()):
            if (key == call and old_sources != sources) or now - (
                old.ended or now
            ) > _COLLECT_SECONDS:
                old.cancel.set()
                del self._resumable[key]
        if call not in self._resumable:
            self._resumable[call] = sources, Job(work)
        job: Job[T] = self._resumable[call][1]
        try:
            await job.wait(self.wait_seconds, progress)
        except BaseException:
            job.cancel.set()
            raise
        finally:
            if (job.ended or job.cancel.is_set()) and self._resumable.get(call) == (sources, job):
                del self._resumable[call]
        return job.outcome() or (
            f"Still running ({job.stage}). Call again with the same arguments to wait for it."
        )

    async def find(self, build_id: str | None) -> Build:
        """From the history, which does not know a Job that is yet to run, or that was refused."""
        job = self._jobs.get(build_id or "")
        try:
            return await asyncio.to_thread(self.service.find_build, build_id, self.root)
        except CachesvcError:
            if job is None:
                raise
        return Build(job.id, 0, "", self.root, "", None, None, await _result(job, 0))

    async def wait(self, build_id: str | None, seconds: float, progress: Progress) -> Result:
        if job := self._jobs.get(build_id or ""):
            return await _result(job, seconds, progress)
        deadline = time.monotonic() + seconds
        build = await self.find(build_id)
        if job := self._jobs.get(build.build_id):
            return await _result(job, seconds, progress)
        while build.result.status == "running" and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))  # another process runs it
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
        result = await _result(job, _CANCEL_SECONDS)
        return result if result.status == "running" else _ended(result)

    async def close(self) -> None:
        """End every build, and wait until each is recorded."""
        jobs = self._all()
        for job in jobs:
            job.cancel.set()
        with anyio.CancelScope(shield=True):
            for job in jobs:
                await job.wait(_CANCEL_SECONDS)

    def _start(self, request: Request, listener: Observer | None) -> Job[Result]:
        job = Job[Result](
            lambda job: self.service.build(request, job, job.cancel, job.id), listener
        )
        self._jobs[job.id] = job
        return job

    def _all(self) -> list[Job[Any]]:
        return [*self._jobs.values(), *(job for _, job in self._resumable.values())]

    def _forget_old_jobs(self) -> None:
        for build_id in [key for key, job in self._jobs.items() if job.ended][:-_REMEMBERED]:
            del self._jobs[build_id]


async def _result(job: Job[Result], seconds: float, progress: Progress | None = None) -> Result:
    """The Result, or `running` after that long."""
    await job.wait(seconds, progress)
    elapsed = round((time.monotonic() - job.started) * 1000)
    counts = f" ({job.counts})" if job.counts else ""
    return job.outcome() or Result(
        "running",
        f"Still running after {format_duration(elapsed)}{counts}. Call get_build with "
        f"build_id {job.id} to wait for it, or cancel_build to end it.",
        job.id,
        duration_ms=elapsed,
        tail_log=job.log(),
        links={"log": f"cachesvc://builds/{job.id}/log", "report": None},
    )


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
