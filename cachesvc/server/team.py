"""The users of a server, each with a store of their own, and the gate that every call passes."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cachesvc.config.settings import Settings
from cachesvc.mcp.builds import Builds
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import ROLES, Observer, Role
from cachesvc.pipeline.peers import Peers
from cachesvc.pipeline.rights import of_guest
from cachesvc.server import audit
from cachesvc.server.cache.objects import Objects
from cachesvc.server.cache.traffic import Traffic
from cachesvc.server.config import Config
from cachesvc.server.fairness import Busy, Queue, Rate
from cachesvc.server.metrics import Metrics
from cachesvc.server.oauth import Forbidden
from cachesvc.server.space.cap import Disk
from cachesvc.server.space.usage import folder_of
from cachesvc.server.tokens import OAUTH, User
from cachesvc.server.workers import Workers, outages_explained
from cachesvc.service import Service
from cachesvc.store.uploads.shown import ShownSources

_IDLE_SECONDS = 900  # a choice: longer than a pause between edits, so those stay fast
_SHOWN_SECONDS = 30  # a choice: from a viewer's request to the next, or their agent's next call
_WAITING = ("get_build", "cancel_build")  # the tools that follow a build which another call began
_POLL_SECONDS = 0.2  # a choice: how soon the end of a build that outlives its call is noticed
# Codes of the gates, as against a request that was tried and went wrong.
_REFUSALS = frozenset(
    {"unauthorized", "forbidden", "rate_limited", "queue_full", "stopping", "upload_too_large"}
    | {"outside_root", "command_not_allowed", "image_not_allowed", "fetch_not_allowed"}
    | {"looks_like_credential", "bad_upload", "unknown_tool"}
)


class Member:
    """What a server holds for one user. Only `share_builds` passes any of it to another."""

    def __init__(self, team: "Team", name: str) -> None:
        self.team, self.name, config = team, name, team.config
        self.folder = folder_of(config, name)
        self._empty = f"{self.folder}/empty"  # the root of a user who has none
        os.makedirs(self._empty, 0o700, exist_ok=True)
        rights = of_guest(name, self._empty, config.registries, partial(team.turn, name))
        rights = rights._replace(
            peers=team.peers, uploads=f"{self.folder}/uploads", counted=team.metrics.count_build
        )
        settings = team.settings._replace(store=self.folder)
        self.service = Service.open(rights, resident=True, settings=settings, private=config.folder)
        with contextlib.suppress(CachesvcError):  # each call will say what is wrong
            self.service.recover()
        self.uploads = team.disk.spaces.of(name).uploads
        self.shown = ShownSources(self.uploads.blobs.incoming)
        self._forgetting: asyncio.TimerHandle | None = None
        self.uploading = asyncio.Lock()
        self.rate = Rate(config.calls_per_minute)
        self.builds = Builds(self.service, self.folder)
        self.calls, self.last_call = 0, time.monotonic()

    def at(self, call: "AuditedCall", checkout: object, tree: object) -> Builds:
        """Confined to the user's root, or to one Tree that they have uploaded or shown."""
        user = call.user
        assert user is not None
        if checkout is None:
            root = user.root or self._empty
            return self.builds.at(self.service.for_folder(root), root)
        upload = self.uploads.get(str(checkout), str(tree))
        if upload is None and not may(user, "builder"):
            lent = self.shown.lent(str(checkout), str(tree), self.uploads.root(str(checkout)))
            upload = call.under_way.enter_context(lent)
            self.forget_shown_soon()
        if upload is None:
            raise CachesvcError("unknown_tree", "The server lacks that Tree.", hint="Call again.")
        return self.builds.at(self.service.for_upload(upload), upload.root)

    def forget_shown_soon(self) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(_SHOWN_SECONDS, self.shown.forget)


class AuditedCall:
    """One call. Whoever answers it fills in how that went."""

    def __init__(self, user: User | None, client: str, tool: str, arguments: Any) -> None:
        self.user, self.client, self.tool, self.arguments = user, client, tool, arguments
        self.project, self.outcome, self.response_bytes = "", "cancelled", 0
        self.started = time.time()
        self.build_id: str | None = None  # of one that it leaves running
        self.member: Member | None = None
        self.under_way = contextlib.ExitStack()  # ends with the call, or the build that outlives it

    def row(self, seconds: float) -> audit.Call:
        return audit.Call(
            self.started,
            self.user.name if self.user else "",
            self.client,
            self.project,
            self.tool,
            self.arguments,
            self.outcome,
            self.outcome in _REFUSALS,
            round(seconds * 1000, 1),
            self.response_bytes,
        )


class Team:
    """Used only on the event loop, but for `require`, `turn` and `disk`."""

    def __init__(self, settings: Settings, config: Config) -> None:
        max_size = min(settings.max_size, config.disk_size or settings.max_size)
        self.settings, self.config = settings._replace(max_size=max_size), config
        cache_size = min(config.cache_size, config.disk_size or config.cache_size)
        self.cache = Objects(f"{config.folder}/cache", cache_size)
        self.disk = Disk(config, max_size, self.cache)
        self.peers = Peers(self.disk.spaces.shared.store) if config.share_builds else None
        self.queue = Queue(config)
        self.metrics = Metrics(self.queue)
        self.cache_traffic = Traffic(self.cache)
        self.metrics.add(self.cache_traffic)
        self.workers = Workers(settings)
        self.is_stopping = False
        self._outliving: set[asyncio.Task[None]] = set()
        self._audit = audit.Audit(config.folder, config.audit_rows)
        for name in self._audit.users_from(OAUTH):  # their folders' names do not tell
            if os.path.isdir(folder_of(config, name)):
                self.disk.spaces.of(name)
        self._members: dict[str, Member] = {}

    @contextlib.contextmanager
    def audited(
        self, user: User | None, client: str, tool: str, arguments: Any
    ) -> Iterator[AuditedCall]:
        """Records the call, however it ends."""
        call = AuditedCall(user, client, tool, arguments)
        clock = time.monotonic()
        try:
            yield call
        except CachesvcError as error:
            call.outcome = error.problem.code
            raise
        except Exception:
            call.outcome = "error" if call.outcome == "cancelled" else call.outcome
            raise
        finally:
            if call.member:
                call.member.calls -= 1
                call.member.last_call = time.monotonic()
            seconds = time.monotonic() - clock
            self.metrics.count(call.tool, call.outcome, seconds)
            with _logged():
                self._audit.add(call.row(seconds))
            if call.member and call.outcome == "running" and call.tool not in _WAITING:
                self._outliving.add(task := asyncio.create_task(_until_built(call, call.member)))
                task.add_done_callback(self._outliving.discard)
            else:
                call.under_way.close()

    def begin(self, call: AuditedCall) -> None:
        """From here on, the call is in the audit even if the server is killed."""

        def end(number: int) -> None:
            with _logged():
                self._audit.end(number)

        with _logged():
            call.under_way.callback(end, self._audit.begin(call.row(0)))

    def admit(self, call: AuditedCall, role: Role) -> Member:
        user = call.user
        assert user is not None
        if user.name not in self._members:
            self._members[user.name] = Member(self, user.name)
        member = self._members[user.name]
        member.rate.spend()
        self.require(call, role)
        if self.is_stopping and role != "viewer" and call.tool != "cancel_build":
            raise Busy("stopping", "The server is stopping.", self.config.grace)
        if max(member.calls, member.builds.running()) >= self.config.calls_at_once * (
            1 + (call.tool in _WAITING)
        ):
            raise Busy("rate_limited", "You have too many calls under way.", 1)
        member.calls += 1
        call.member = member
        call.under_way.enter_context(self.disk.used_by(user.name))
        return member

    def require(self, call: AuditedCall, role: Role) -> None:
        assert call.user is not None
        if not may(call.user, role):
            raise Forbidden(self.config, call.user.name, role, call.user.role)

    @contextlib.contextmanager
    def turn(
        self,
        user: str,
        observer: Observer,
        cancel: threading.Event,
        is_moot: Callable[[], bool] = bool,
    ) -> Iterator[None]:
        """A place in which to run something, on the thread that runs it."""
        place = self.queue.place(user, observer, lambda: cancel.is_set() or is_moot())
        with outages_explained(), place, self.disk.used_by(user, cancel):
            yield

    def close_idle(self) -> None:
        """Ends the helper processes and watchers of users who have gone quiet."""
        for member in self._members.values():
            is_busy = member.calls or member.builds.running()
            if not is_busy and time.monotonic() - member.last_call > _IDLE_SECONDS:
                member.service.close()

    async def stop(self) -> None:
        """Lets running builds finish, for as long as the grace lasts, and cancels the rest."""
        self.is_stopping = True
        deadline = time.monotonic() + self.config.grace
        while time.monotonic() < deadline and any(
            member.calls or member.builds.running() for member in self._members.values()
        ):
            await asyncio.sleep(0.05)
        await asyncio.gather(*(member.builds.close() for member in self._members.values()))
        for member in self._members.values():
            member.service.close()
        for task in self._outliving:
            task.cancel()


async def _until_built(call: AuditedCall, member: Member) -> None:
    with call.under_way:
        while member.builds.is_running(call.build_id):
            await asyncio.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _logged() -> Iterator[None]:
    """A fault of the audit fails no call."""
    try:
        yield
    except (CachesvcError, OSError) as error:
        logging.getLogger(__name__).error("%s", error)


def may(user: User, role: Role) -> bool:
    return ROLES.index(user.role) >= ROLES.index(role)


def outcome_of(answer: dict[str, Any]) -> str:
    """For a build that passed, the cache's verdict."""
    if answer.get("error"):
        return str(answer["error"]["code"])
    status = answer.get("status") or "ok"
    return str((status == "success" and answer.get("cache", {}).get("outcome")) or status)
