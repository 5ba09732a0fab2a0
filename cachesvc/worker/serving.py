"""Check a worker's settings, and listen on its queues until a signal comes."""

import asyncio
import logging
import os
import re
import shutil
import signal
import socket
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import toolchains
from cachesvc.cluster import protocol, workflows
from cachesvc.config import settings
from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox.spec import ENGINES
from cachesvc.server import config
from cachesvc.source.digest import name_for
from cachesvc.store.locks import Lock
from cachesvc.worker.activities import Activities


def serve(name: str | None, places: int | None, only: Sequence[str]) -> None:
    own = settings.load()
    if not (own.temporal and own.remote.url) or own.sandbox != "bubblewrap":
        hint = "Set CACHESVC_TEMPORAL and CACHESVC_REMOTE, and leave `sandbox` as it is."
        raise CachesvcError(
            "bad_config", "A worker needs Temporal, a remote and a sandbox.", hint=hint
        )
    name = name or f"{socket.gethostname()}-{name_for(own.store)[:6]}"
    if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
        raise CachesvcError("usage", "A worker's name has up to 100 letters, digits and ._-.")
    offered = [*toolchains.installed(), *(["image"] if any(map(shutil.which, ENGINES)) else [])]
    if lacking := set(only) - set(offered):
        message, hint = f"This machine lacks {min(lacking)}.", f"It has: {', '.join(offered)}."
        raise CachesvcError("toolchain_missing", message, hint=hint)
    os.makedirs(f"{own.store}/worker", 0o700, exist_ok=True)
    if not Lock(f"{own.store}/worker/lock").acquire(wait=False):
        raise CachesvcError("already_serving", f"Another worker uses {own.store}.")
    for variable in toolchains.flag_variables(os.environ):  # those of a build are its caller's
        os.environ.pop(variable, None)
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    places = places or max(1, own.limits.cpus // config.CPUS_PER_BUILD)
    asyncio.run(_serve(own, name, places, list(only or offered)))


async def _serve(own: settings.Settings, name: str, places: int, offered: list[str]) -> None:
    client = await protocol.connect(own.temporal or "", name)
    activities = Activities(own, name, places, offered)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(places + 1))
    routes = (f"{os.uname().machine}/{each}" for each in offered)
    workers = [
        Worker(
            client,
            task_queue=queue,
            activities=[activities.build, activities.status],
            max_concurrent_activity_task_polls=1,
            max_heartbeat_throttle_interval=timedelta(seconds=protocol.HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=config.load(own).grace),
        )
        for queue in (protocol.own_queue(name), *map(protocol.route_queue, routes))
    ]
    # With no cache of workflows, none is tied to this process, so its death holds none up.
    workflow_worker = Worker(
        client,
        task_queue=protocol.WORKFLOWS,
        workflows=[workflows.Build, workflows.Census],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,
        max_concurrent_workflow_task_polls=2,
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    try:
        # Not `async with` a Worker: if it fails, it cancels this task, even while that cleans up.
        async with asyncio.TaskGroup() as group:
            for each in (workflow_worker, *workers):
                group.create_task(each.run())
            print(
                f"cachesvc: Worker {name} offers {', '.join(offered)}", file=sys.stderr, flush=True
            )
            await stop.wait()
            await asyncio.gather(*(each.shutdown() for each in workers))
            await workflow_worker.shutdown()  # last, as the builds that end still need it
    except (RuntimeError, ExceptionGroup) as error:  # such as a namespace that does not exist
        raise protocol.unreachable(own.temporal or "", error) from error
