"""What a reader gets: an admin the team's Builds, and anybody else their own."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import closing

from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response

from cachesvc.config.project import identity_of
from cachesvc.model.errors import CachesvcError
from cachesvc.model.escaping import log_lines
from cachesvc.model.findings import ReportRequest
from cachesvc.model.overview import Disk, Part, Workers
from cachesvc.pages import findings
from cachesvc.pages import overview as page
from cachesvc.pages import report as report_page
from cachesvc.pages.document import shown
from cachesvc.pipeline.rights import of_guest
from cachesvc.server.space.usage import Parts, Space
from cachesvc.server.team import Team, may
from cachesvc.server.tokens import User
from cachesvc.service import Service, builds
from cachesvc.service.overview import DAY, USUAL_DAYS, opening, overview
from cachesvc.service.overview.sources import Source
from cachesvc.store.blobs import Damaged

Query = Mapping[str, str]

_PERIODS = (7, USUAL_DAYS, 90, 365)
_FIRST_CENSUS_SECONDS = 0.2  # a choice: a small part of the second in which the page is to open
_OLD_TOKEN = (
    "This admin's token is older than the page, so it shows only your own builds. To see the team, "
    "make a new one: `cachesvc token create {} --role admin`"
)
_PARTS = {
    "stores": "Outputs, Steps, logs and history",
    "workspaces": "Workspaces and dependencies",
    "uploads": "Uploaded sources",
    "running": "Work in progress",
    "shared_builds": "Shared builds",
    "cache": "The shared cache",
    "records": "Tokens and the audit",
}


async def whole(team: Team, reader: User, query: Query) -> Response:
    days = query.get("days", str(USUAL_DAYS))
    if days not in map(str, _PERIODS):
        message = f"`days` must be one of {', '.join(map(str, _PERIODS))}."
        raise CachesvcError("bad_argument", message, field="days")
    is_admin, spaces = "team" in reader.grants, team.disk.spaces.users()
    user = query.get("user") or (None if is_admin else reader.name)
    sources = [_source(team, reader, user)] if user else [_whole_of(each) for each in spaces]
    served = page.Served(
        reader.name,
        is_admin,
        user,
        tuple(sorted(each.name for each in spaces)) if is_admin else (),
        int(days),
        _PERIODS,
        _queue(team, reader),
        None if user else _traffic(team),
    )
    workers = await _workers(team) if is_admin and team.settings.temporal else None

    def render() -> str:
        figures = overview(sources, (served.days - 1) * DAY, with_builds_opened=False)
        if may(reader, "admin") and not is_admin:
            figures = figures._replace(notes=(*figures.notes, _OLD_TOKEN.format(reader.name)))
        title = f"The builds of {user}" if user else "The team's builds"
        return page.document(title, figures, _disk(team, user), workers, served)

    return HTMLResponse(await asyncio.to_thread(render))


async def build(team: Team, reader: User, query: Query) -> Response:
    source = _source(team, reader, query.get("user") or reader.name)

    def read() -> Response:
        record = opening.find(source, query.get("id", ""))
        return JSONResponse(shown(opening.opened(source.store, record, opening.SERVED)))

    return await asyncio.to_thread(read)


async def log(team: Team, reader: User, query: Query) -> Response:
    source = _source(team, reader, query.get("user") or reader.name)

    def read() -> Response:
        found = opening.find(source, query.get("id", "")).build
        try:
            return PlainTextResponse(log_lines(builds.log_in(source.store, found)))
        except Damaged:
            raise CachesvcError("evicted", "That log is no longer in the store.") from None

    return await asyncio.to_thread(read)


async def report(team: Team, reader: User, query: Query) -> Response:
    source = _source(team, reader, query.get("user") or reader.name)

    def analyze() -> Response:
        found = opening.find(source, query.get("id", "")).build
        request = ReportRequest(found.root, build_id=found.build_id, limit=0, every_view=True)
        service = Service.open(
            of_guest(source.user, found.root, ()),
            settings=team.settings._replace(store=source.store.place),
            private=team.config.folder,
        )
        with closing(service):
            reports = service.report(request._replace(most_artifacts=opening.SERVED.artifacts))
        return HTMLResponse(report_page.document(reports, "symbols", findings.excess(found.result)))

    return await asyncio.to_thread(analyze)


def _source(team: Team, reader: User, user: str) -> Source:
    if "team" in reader.grants:
        if space := next((each for each in team.disk.spaces.users() if each.name == user), None):
            return _whole_of(space)
        raise CachesvcError("unknown_user", "No such user has used this server.", field="user")
    if user != reader.name:
        raise CachesvcError("forbidden", "Only an admin sees the builds of others.", fixable=False)
    store = team.disk.spaces.of(user).store
    roots = (reader.root, identity_of(reader.root)) if reader.root else ()
    return Source(store, user, (store.place, *roots))  # not the root of another token of theirs


def _whole_of(space: Space) -> Source:
    return Source(space.store, space.name)


def _queue(team: Team, reader: User) -> page.Queue:
    running, waiting = team.queue.counts()
    is_admin = "team" in reader.grants
    names = sorted(name for name in running + waiting if is_admin or name == reader.name)
    users = tuple(page.InQueue(name, running[name], waiting[name]) for name in names)
    return page.Queue(running.total(), waiting.total(), team.config.builds, users)


async def _workers(team: Team) -> Workers:
    """As of the last census. Only just after the server's start is there none yet."""
    try:
        fault = await asyncio.wait_for(team.workers.fault(), _FIRST_CENSUS_SECONDS)
    except TimeoutError:
        return Workers((), "They have not been counted yet.")
    problem = "" if fault in ("", "no_worker") else "Temporal cannot be reached: see the log."
    return Workers(team.workers.alive, problem)


def _disk(team: Team, user: str | None) -> Disk:
    if user:
        parts = team.disk.spaces.of(user).parts(is_active=True)
        cap = team.settings.max_size + team.config.upload_size
        return Disk(_named(parts), min(cap, team.config.disk_size or cap))
    usage = team.disk.usage()
    users = tuple(Part(name, parts.total) for name, parts in usage.users.items())
    return Disk(_named(usage.parts), usage.cap, users)


def _named(parts: Parts) -> tuple[Part, ...]:
    return tuple(Part(_PARTS[name], size) for name, size in parts._asdict().items())


def _traffic(team: Team) -> page.SharedCache:
    requests, moved = team.cache_traffic.requests, team.cache_traffic.bytes
    totals = Counter[str]()
    for (protocol, _), count in requests.items():
        totals[protocol] += count
    protocols = tuple(
        page.Traffic(
            name,
            requests[name, "hit"],
            requests[name, "miss"],
            moved[name, "sent"],
            moved[name, "received"],
        )
        for name, _ in totals.most_common()
    )
    return page.SharedCache(team.cache.used, team.cache.cap, protocols)
