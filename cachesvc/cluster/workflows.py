"""The workflows: get one build done by some worker, and ask the workers how they are."""

import asyncio
import contextlib
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

from cachesvc.cluster.messages import JobOutcome, Ticket, WorkerStatus
from cachesvc.cluster.protocol import BUSY, LEASE_SECONDS, own_queue, route_queue

_ONCE = RetryPolicy(maximum_attempts=1)
# A worker that is silent for this long is lost. A choice; with it, the performance page has a 1 s
# build done 6.4 s after its worker was killed.
_HEARTBEAT_TIMEOUT = timedelta(seconds=5)
_LEASE = timedelta(seconds=LEASE_SECONDS)
_TRANSFER = timedelta(hours=1)  # on top of the build's limit; a choice, generous for large outputs
_MOST_LOSSES = 4  # a choice: a build that kills its worker must not go through all of them
# A full worker hands a build straight back, until it seems that all are full. Then it holds the
# build a second longer each time, in case a place comes free. Choices that add up to about an hour.
_QUICK_REFUSALS, _LONGEST_HOLD_SECONDS, _MOST_REFUSALS = 3, 10, 400
_PREFERRED_SECONDS = 1  # a choice: a worker that is alive takes a task from its queue at once
_STATUS_TIMEOUT = timedelta(seconds=2)  # a choice: `stats` waits this long for a dead worker


@workflow.defn(name="build")
class Build:
    """Equal requests join one. It runs for as long as any of their callers renews its lease."""

    def __init__(self) -> None:
        self._leases: dict[str, datetime] = {}
        self._is_wanted = True

    @workflow.signal
    def want(self, caller: str) -> None:
        self._leases[caller] = workflow.now() + _LEASE

    @workflow.signal
    def drop(self, caller: str) -> None:
        self._leases.pop(caller, None)

    @workflow.run
    async def run(self, ticket: Ticket) -> JobOutcome:
        work = asyncio.create_task(self._attempts(ticket))
        while (
            not work.done() and max(self._leases.values(), default=workflow.now()) > workflow.now()
        ):
            with contextlib.suppress(asyncio.TimeoutError):
                await workflow.wait_condition(
                    lambda: work.done() or not self._leases, timeout=_LEASE
                )
        self._is_wanted = False
        work.cancel()
        try:
            return await work
        except asyncio.CancelledError:
            return JobOutcome("cancelled")

    async def _attempts(self, ticket: Ticket) -> JobOutcome:
        """A build that fails is an answer like any other. Only a lost worker is tried again."""
        preferred, losses, refusals = ticket.preferred, 0, 0
        while self._is_wanted and refusals < _MOST_REFUSALS:
            try:
                answer: JobOutcome = await workflow.execute_activity(
                    "build",
                    args=[ticket, min(max(0, refusals - _QUICK_REFUSALS), _LONGEST_HOLD_SECONDS)],
                    result_type=JobOutcome,
                    task_queue=own_queue(preferred) if preferred else route_queue(ticket.route),
                    schedule_to_start_timeout=timedelta(
                        seconds=_PREFERRED_SECONDS if preferred else ticket.patience
                    ),
                    start_to_close_timeout=timedelta(seconds=ticket.seconds) + _TRANSFER,
                    heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                    retry_policy=_ONCE,
                    cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
                )
                return answer
            except ActivityError as error:
                cause = error.cause
                if isinstance(cause, ApplicationError) and cause.type == BUSY:
                    refusals += 1
                elif (
                    isinstance(cause, TimeoutError) and cause.type == TimeoutType.SCHEDULE_TO_START
                ):
                    if not preferred:
                        return JobOutcome("no_worker")
                elif (losses := losses + 1) == _MOST_LOSSES:
                    return JobOutcome("lost", str(cause))
            preferred = None
        return (
            JobOutcome("lost", "every worker stayed full")
            if self._is_wanted
            else JobOutcome("cancelled")
        )


@workflow.defn(name="census")
class Census:
    @workflow.run
    async def run(self, workers: list[str]) -> list[WorkerStatus]:
        """What each of those that are alive says of itself."""
        asked = (
            workflow.execute_activity(
                "status",
                result_type=WorkerStatus,
                task_queue=own_queue(worker),
                schedule_to_close_timeout=_STATUS_TIMEOUT,
                retry_policy=_ONCE,
            )
            for worker in workers
        )
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [each for each in answers if not isinstance(each, BaseException)]
