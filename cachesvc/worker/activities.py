"""What Temporal asks of a worker: to take one build and report on it, or to say how it is."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from cachesvc.cluster import messages
from cachesvc.cluster.messages import JobOutcome, News, Ticket, WorkerStatus
from cachesvc.cluster.protocol import BUSY, HEARTBEAT_SECONDS
from cachesvc.config.settings import Settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.events import EventBuffer
from cachesvc.remote.bucket import Unreachable
from cachesvc.remote.jobs import Prefix
from cachesvc.server import config
from cachesvc.store.blobs import Damaged
from cachesvc.worker.guest import Guest

_EXPECTED = ApplicationErrorCategory.BENIGN
_POLL_SECONDS = 0.05  # a choice: how soon a build that is held takes a place that came free
_WARM_GUESTS_PER_PLACE = 2  # a choice: the user who builds now, and the one before


class Activities:
    def __init__(self, own: Settings, name: str, places: int, offered: list[str]) -> None:
        self._own, self._config = own, config.load(own)
        self._name, self._places, self._offered = name, places, offered
        # Temporal's own limit is for each queue, and a worker has several.
        self._free = asyncio.Semaphore(places)
        self._guests: dict[str, Guest] = {}  # the latest last

    @activity.defn
    async def status(self) -> WorkerStatus:
        running = sum(guest.running for guest in self._guests.values())
        return WorkerStatus(self._name, os.uname().machine, self._offered, running, self._places)

    @activity.defn
    async def build(self, ticket: Ticket, wait_seconds: float) -> JobOutcome:
        while self._free.locked() and wait_seconds > 0:
            activity.heartbeat()
            await asyncio.sleep(_POLL_SECONDS)
            wait_seconds -= _POLL_SECONDS
        if self._free.locked() or ticket.route.partition("/")[2] not in self._offered:
            raise ApplicationError("The worker is full.", type=BUSY, category=_EXPECTED)
        async with self._free:
            try:
                return await self._build_with_heartbeats(ticket)
            except (Unreachable, Damaged) as error:
                why = f"{self._name} cannot use the remote: {error}"
            except (CachesvcError, OSError) as error:
                why = f"{self._name} cannot build: {error}"
        print(f"cachesvc: Worker {why}", file=sys.stderr, flush=True)
        raise ApplicationError(why)

    async def _build_with_heartbeats(self, ticket: Ticket) -> JobOutcome:
        remote, events, cancel = self._own.remote, EventBuffer(), threading.Event()
        prefix = Prefix(
            remote, ticket.user, threading.Event()
        )  # checks the name that Guest will use
        guest, latest_news = self._guest(ticket.user), ""

        def build_and_publish_news() -> str:
            """Gives the name of the Reply."""
            nonlocal latest_news
            with ThreadPoolExecutor(1) as pool:
                building = pool.submit(guest.build, ticket, remote, events, cancel)
                try:
                    while not wait([building], HEARTBEAT_SECONDS).done:
                        if events.pending:
                            news = News(latest_news, events.take())
                            latest_news = prefix.put(messages.news_as_json(news))
                finally:
                    cancel.set()
            last = News(latest_news, events.take())
            return prefix.put(messages.reply_as_json(building.result(), last))

        guest.running += 1
        task = asyncio.create_task(asyncio.to_thread(build_and_publish_news))
        while not task.done():
            activity.heartbeat(self._name, latest_news)
            try:
                await asyncio.wait([task], timeout=HEARTBEAT_SECONDS)
            except asyncio.CancelledError:  # by the caller, by a stop, or as another has taken over
                cancel.set()
        guest.running -= 1
        if activity.is_worker_shutdown() and activity.is_cancelled():
            raise ApplicationError(f"{self._name} was stopped", category=_EXPECTED)
        return JobOutcome(
            "stopped" if activity.is_cancelled() else "done", task.result(), self._name
        )

    def _guest(self, user: str) -> Guest:
        """Only the latest users keep their helper processes."""
        guest = self._guests.pop(user, None) or Guest(self._own, self._config, user)
        self._guests[user] = guest
        for earlier in list(self._guests.values())[: -_WARM_GUESTS_PER_PLACE * self._places]:
            if not earlier.running:
                earlier.service.close()
        return guest
