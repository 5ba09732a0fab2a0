"""The workflows: get one build done by some worker, and ask the workers how they are."""

import asyncio
import contextlib
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

from cachesvc.cluster.protocol import BUSY, Answer, Ticket, own_queue, route_queue

_ONCE = RetryPolicy(maximum_attempts=1)
_HEARTBEAT = timedelta(seconds=5)
_LEASE = timedelta(seconds=30)
_TRANSFER = timedelta(hours=1)
_MOST_LOSSES = 4
_MOST_REFUSALS = 400  # about an hour's worth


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
    async def run(self, ticket: Ticket) -> Answer:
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
            return Answer("cancelled")

    async def _attempts(self, ticket: Ticket) -> Answer:
        """A build that fails is an answer like any other. Only a lost worker is tried again."""
        preferred, losses, refusals = ticket.preferred, 0, 0
        while self._is_wanted and refusals < _MOST_REFUSALS:
            try:
                answer: Answer = await workflow.execute_activity(
                    "build",
                    # A full worker hands it straight back, until it seems that all are full.
                    args=[ticket, min(max(0, refusals - 3), 10)],
                    result_type=Answer,
                    task_queue=own_queue(preferred) if preferred else route_queue(ticket.route),
                    schedule_to_start_timeout=timedelta(
                        seconds=1 if preferred else ticket.patience
                    ),
                    start_to_close_timeout=timedelta(seconds=ticket.seconds) + _TRANSFER,
                    heartbeat_timeout=_HEARTBEAT,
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
                        return Answer("no_worker")
                elif (losses := losses + 1) == _MOST_LOSSES:
                    return Answer("lost", str(cause))
            preferred = None
        return (
            Answer("lost", "every worker stayed full") if self._is_wanted else Answer("cancelled")
        )


@workflow.defn(name="census")
class Census:
    @workflow.run
    async def run(self, workers: list[str]) -> list[Any]:
        """What each of those that are alive says of itself."""
        asked = (
            workflow.execute_activity(
                "status",
                task_queue=own_queue(worker),
                schedule_to_close_timeout=timedelta(seconds=2),
                retry_policy=_ONCE,
            )
            for worker in workers
        )
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [each for each in answers if not isinstance(each, BaseException)]
