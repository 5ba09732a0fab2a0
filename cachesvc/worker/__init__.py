"""`cachesvc worker`: take builds from Temporal, and run each as its user on a server would."""

import asyncio
import logging
import os
import re
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import toolchains
from cachesvc.cluster import protocol, workflows
from cachesvc.cluster.protocol import Answer, Ticket
from cachesvc.config import settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Events, Request
from cachesvc.model.result import CANCELLED_EXIT, Result, refusal
from cachesvc.pipeline.rights import of_guest
from cachesvc.remote.bucket import Abandoned, Unreachable
from cachesvc.remote.jobs import Prefix
from cachesvc.sandbox.spec import ENGINES
from cachesvc.server import config
from cachesvc.service import Service
from cachesvc.service.handover import reply_of
from cachesvc.source import delta
from cachesvc.source.digest import name_for
from cachesvc.store.blobs import Damaged
from cachesvc.store.locks import Lock
from cachesvc.store.uploads import Uploads, pins_of

_BEAT = timedelta(seconds=0.3)
_EXPECTED = ApplicationErrorCategory.BENIGN


class _Guest:
    """One user's store and sources on this worker."""

    def __init__(self, own: settings.Settings, chosen: config.Config, user: str) -> None:
        top = f"{own.store}/worker"
        # The caller has asked the remote already, and the build must not be passed on again.
        alone = own._replace(
            store=f"{top}/users/{user}", temporal=None, remote=own.remote._replace(url=None)
        )
        rights = of_guest(user, alone.store, chosen.registries)
        self.service = Service.open(rights, resident=True, settings=alone, private=top)
        self.uploads = Uploads(f"{alone.store}/uploads", chosen.upload_size)
        self.builds = 0

    def build(self, prefix: Prefix, ticket: Ticket, events: Events, cancel: threading.Event) -> Any:
        try:
            order = prefix.get(ticket.order)
            files = delta.parsed(order["files"])
            tree, nodes = (
                delta.applied(delta.EMPTY, files),
                [n for _, n in files if n and n.is_file],
            )
            # A checkout's folder holds one set of pins, and refs with others run side by side.
            checkout = name_for(ticket.project, *map(str, sorted(pins_of(tree).items())))
            if missing := self.uploads.offer(checkout, tree, nodes):
                prefix.receive(self.uploads.blobs, missing)
                self.uploads.offer(checkout, tree, nodes)
            upload = self.uploads.get(checkout, order["tree"])
            if upload is None:
                raise Damaged("the sources are not whole")
        except Damaged as error:
            return {"missing": str(error)}
        except CachesvcError as error:
            return reply_of(refusal(error.problem))
        except Abandoned:
            return reply_of(Result("cancelled", "Cancelled.", exit_code=CANCELLED_EXIT))
        fields = order["request"]
        request = Request(
            fields["directory"] or ".",
            tuple(map(tuple, fields["steps"])),
            outputs=tuple(fields["outputs"]),
            extra_flags=tuple(fields["extra_flags"]),
            **{
                n: fields[n]
                for n in ("target", "environment", "toolchain", "image", "timeout", "clean")
            },
        )
        reply = self.service.for_upload(upload).hand_over(request, events, cancel)
        return reply | {"again": order["again"]}


class _Builder:
    def __init__(self, own: settings.Settings, name: str, places: int, offered: list[str]) -> None:
        self._own, self._config = own, config.load(own)
        self._name, self._places, self._offered = name, places, offered
        # Temporal's own limit is for each queue, and a worker has several.
        self._free = asyncio.Semaphore(places)
        self._guests: dict[str, _Guest] = {}

    @activity.defn
    async def status(self) -> dict[str, Any]:
        return {
            "name": self._name,
            "platform": os.uname().machine,
            "toolchains": self._offered,
            "running": sum(guest.builds for guest in self._guests.values()),
            "builds": self._places,
        }

    @activity.defn
    async def build(self, ticket: Ticket, wait_seconds: float) -> Answer:
        while self._free.locked() and wait_seconds > 0:
            activity.heartbeat()
            await asyncio.sleep(0.05)
            wait_seconds -= 0.05
        if self._free.locked() or ticket.route.partition("/")[2] not in self._offered:
            raise ApplicationError("The worker is full.", type=protocol.BUSY, category=_EXPECTED)
        async with self._free:
            try:
                return await self._attend(ticket)
            except (Unreachable, Damaged) as error:
                why = f"{self._name} cannot use the remote: {error}"
            except (CachesvcError, OSError) as error:
                why = f"{self._name} cannot build: {error}"
        print(f"cachesvc: Worker {why}", file=sys.stderr, flush=True)
        raise ApplicationError(why)

    async def _attend(self, ticket: Ticket) -> Answer:
        url, events, cancel = self._own.remote.url or "", Events(), threading.Event()
        replies, sources = (Prefix(url, ticket.user, each) for each in (threading.Event(), cancel))
        guest, latest = self._guest(ticket.user), ""

        def both() -> str:
            """Builds on another thread, and meanwhile passes on what it says."""
            nonlocal latest
            with ThreadPoolExecutor(1) as pool:
                building = pool.submit(guest.build, sources, ticket, events, cancel)
                try:
                    while not wait([building], _BEAT.total_seconds()).done:
                        if events.pending:
                            latest = replies.put({"previous": latest, "events": events.taken()})
                finally:
                    cancel.set()
            reply = building.result()
            replies.send(guest.service.blob_path, reply.get("sizes", {}), reply.get("again", False))
            return replies.put(reply | {"previous": latest, "events": events.taken()})

        guest.builds += 1
        task = asyncio.create_task(asyncio.to_thread(both))
        while not task.done():
            activity.heartbeat(self._name, latest)
            try:
                await asyncio.wait([task], timeout=_BEAT.total_seconds())
            except asyncio.CancelledError:  # by the caller, by a stop, or as another has taken over
                cancel.set()
        guest.builds -= 1
        if activity.is_worker_shutdown() and activity.is_cancelled():
            raise ApplicationError(f"{self._name} was stopped", category=_EXPECTED)
        return Answer("stopped" if activity.is_cancelled() else "done", task.result(), self._name)

    def _guest(self, user: str) -> _Guest:
        """Only the latest users keep their helper processes."""
        guest = self._guests.pop(user, None) or _Guest(self._own, self._config, user)
        self._guests[user] = guest
        for earlier in list(self._guests.values())[: -2 * self._places]:
            if not earlier.builds:
                earlier.service.close()
        return guest


def serve(name: str | None, places: int | None, only: Sequence[str]) -> None:
    own = settings.load()
    if not (own.temporal and own.remote.url) or own.sandbox == "none":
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
    for variable in toolchains.FLAG_VARIABLES:  # those of a build are its caller's
        os.environ.pop(variable, None)
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    asyncio.run(_serve(own, name, places or max(1, own.limits.cpus // 4), list(only or offered)))


async def _serve(own: settings.Settings, name: str, places: int, offered: list[str]) -> None:
    client = await protocol.connect(own.temporal or "", name)
    builder, loop, stop = (
        _Builder(own, name, places, offered),
        asyncio.get_running_loop(),
        asyncio.Event(),
    )
    loop.set_default_executor(ThreadPoolExecutor(places + 1))
    routes = (f"{os.uname().machine}/{each}" for each in offered)
    workers = [
        Worker(
            client,
            task_queue=queue,
            activities=[builder.build, builder.status],
            max_concurrent_activity_task_polls=1,
            max_heartbeat_throttle_interval=_BEAT,
            graceful_shutdown_timeout=timedelta(seconds=config.load(own).grace),
        )
        for queue in (protocol.own_queue(name), *map(protocol.route_queue, routes))
    ]
    # With no cache of workflows, none is tied to this process, so its death holds none up.
    deciding = Worker(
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
        async with deciding, asyncio.TaskGroup() as group:
            for each in workers:
                group.create_task(each.run())
            print(
                f"cachesvc: Worker {name} offers {', '.join(offered)}", file=sys.stderr, flush=True
            )
            await stop.wait()
            await asyncio.gather(*(each.shutdown() for each in workers))
    except (RuntimeError, ExceptionGroup) as error:  # such as a namespace that does not exist
        raise protocol.unreachable(own.temporal or "", error) from error
