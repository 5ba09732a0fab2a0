"""The calling side: start or join a build and follow it, and list the workers."""

import asyncio
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from cachesvc.cluster.messages import JobOutcome, Ticket, WorkerStatus
from cachesvc.cluster.protocol import (
    HEARTBEAT_SECONDS,
    LEASE_SECONDS,
    WORKFLOWS,
    connect,
    unreachable,
)

_RPC_TIMEOUT = timedelta(seconds=10)  # a choice: a Temporal that is slower counts as unreachable
# After this, a frozen worker's turn at a workflow goes to another. A choice, since Temporal's
# default of 10 s would hold up every build that the worker touched.
_WORKFLOW_TASK_TIMEOUT = timedelta(seconds=2)
_POLL_SECONDS = HEARTBEAT_SECONDS  # there is no news more often
_RENEW_SECONDS = LEASE_SECONDS / 3  # so that a lease outlives one lost renewal
_CANCEL_SECONDS = 10  # a choice: time for a worker to stop a build and send its partial log
_CENSUS_SECONDS = 6  # a choice: the 2 s that a worker has to answer, and two lost workflow tasks

OnNews = Callable[[str, str], None]  # a worker's name, and the Blob with its latest news, if any


def build(address: str, ticket: Ticket, cancel: threading.Event, on_news: OnNews) -> JobOutcome:
    """Blocks, and calls `on_news` on this thread. However it ends, the lease is dropped."""
    news: queue.SimpleQueue[tuple[str, str] | JobOutcome | BaseException] = queue.SimpleQueue()

    def follow() -> None:
        try:
            news.put(asyncio.run(_build(address, ticket, cancel, lambda *each: news.put(each))))
        except (RPCError, TimeoutError) as error:
            news.put(unreachable(address, error))
        except BaseException as error:
            news.put(error)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    while True:
        try:
            item = news.get()
            if isinstance(item, tuple):
                on_news(*item)
                continue
        except KeyboardInterrupt:
            cancel.set()
            continue
        except BaseException:
            cancel.set()
            thread.join()
            raise
        if isinstance(item, BaseException):
            raise item
        return item


async def _build(
    address: str, ticket: Ticket, cancel: threading.Event, on_news: OnNews
) -> JobOutcome:
    client = await asyncio.wait_for(connect(address), _RPC_TIMEOUT.seconds)
    caller = os.urandom(8).hex()
    while not cancel.is_set():
        handle = await client.start_workflow(
            "build",
            ticket,
            id=f"{ticket.user}/{ticket.route}/{ticket.order}",  # the order names no platform
            task_queue=WORKFLOWS,
            result_type=JobOutcome,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_timeout=_WORKFLOW_TASK_TIMEOUT,
            start_signal="want",
            start_signal_args=[caller],
            rpc_timeout=_RPC_TIMEOUT,
        )
        answer = await _follow(client, handle, ticket, caller, cancel, on_news)
        # Else it was being cancelled for others when this caller joined it.
        if answer.status not in ("cancelled", "stopped") or cancel.is_set():
            return answer
    return JobOutcome("cancelled")


async def _follow(
    client: Client,
    handle: WorkflowHandle[Any, JobOutcome],
    ticket: Ticket,
    caller: str,
    cancel: threading.Event,
    on_news: OnNews,
) -> JobOutcome:
    result = asyncio.create_task(handle.result())
    renewed = attended = time.monotonic()
    while not (await asyncio.wait([result], timeout=_POLL_SECONDS))[0]:
        now = time.monotonic()
        state = (await handle.describe(rpc_timeout=_RPC_TIMEOUT)).raw_description
        if not state.HasField("pending_workflow_task"):
            attended = now
        if cancel.is_set() or now - attended > ticket.patience:
            await _signal(handle, "drop", caller)
            if not cancel.is_set():
                return JobOutcome("no_worker")
            # A worker that is told to stop sends its partial log.
            deadline = now + (_CANCEL_SECONDS if state.pending_activities else 0)
            while not (await asyncio.wait([result], timeout=_POLL_SECONDS))[0]:
                if time.monotonic() > deadline or await _goes_on_for_others(handle):
                    return JobOutcome("cancelled")
            break
        if now - renewed > _RENEW_SECONDS:
            await _signal(handle, "want", caller)
            renewed = now
        for activity in state.pending_activities:
            if beat := await client.data_converter.decode(activity.heartbeat_details.payloads):
                on_news(*beat)
    try:
        return result.result()
    except WorkflowFailureError as error:
        return JobOutcome("lost", str(error.cause))


async def _goes_on_for_others(handle: WorkflowHandle[Any, JobOutcome]) -> bool:
    """The workflow has seen every signal and left its build alone, so others wait for it."""
    state = (await handle.describe(rpc_timeout=_RPC_TIMEOUT)).raw_description
    return not state.HasField("pending_workflow_task") and any(
        activity.state != PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
        for activity in state.pending_activities
    )


async def _signal(handle: WorkflowHandle[Any, JobOutcome], name: str, caller: str) -> None:
    with contextlib.suppress(RPCError):  # it may have just ended
        await handle.signal(name, caller, rpc_timeout=_RPC_TIMEOUT)


def workers(address: str) -> list[WorkerStatus]:
    """Temporal lists a worker for minutes after its death, so each is asked."""

    async def ask() -> list[WorkerStatus]:
        client = await connect(address)
        described = await client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=client.namespace,
                task_queue=TaskQueue(name=WORKFLOWS),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
        )
        if names := sorted({poller.identity for poller in described.pollers}):
            with contextlib.suppress(WorkflowFailureError):
                found: list[WorkerStatus] = await client.execute_workflow(
                    "census",
                    names,
                    id=f"census/{os.urandom(8).hex()}",
                    task_queue=WORKFLOWS,
                    result_type=list[WorkerStatus],
                    task_timeout=_WORKFLOW_TASK_TIMEOUT,
                    execution_timeout=timedelta(seconds=_CENSUS_SECONDS),
                )
                return found
        return []

    try:
        return asyncio.run(asyncio.wait_for(ask(), _CENSUS_SECONDS + _RPC_TIMEOUT.seconds))
    except (RPCError, TimeoutError) as error:
        raise unreachable(address, error) from error
