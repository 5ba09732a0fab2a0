"""The page of a store or of a team: its days, its costs, its sizes and its recent Builds."""

from typing import NamedTuple

from cachesvc.model.overview import Disk, Overview, Workers
from cachesvc.pages.document import assemble, shown

_SCRIPTS = ("trends.js", "machine.js", "build.js", "main.js")


class InQueue(NamedTuple):
    name: str
    running: int
    waiting: int


class Queue(NamedTuple):
    running: int
    waiting: int
    places: int
    users: tuple[InQueue, ...]  # those whom the reader may see


class Traffic(NamedTuple):
    """Of one protocol of the server's shared cache."""

    name: str
    hits: int
    misses: int
    sent: int  # bytes
    received: int


class SharedCache(NamedTuple):
    size: int
    cap: int
    protocols: tuple[Traffic, ...]


class Served(NamedTuple):
    """What a server adds."""

    reader: str
    is_admin: bool
    user: str | None  # whose Builds are shown; None for the team's
    users: tuple[str, ...]  # whom the reader may choose
    days: int
    periods: tuple[int, ...]
    queue: Queue
    cache: SharedCache | None


def document(
    title: str,
    overview: Overview,
    disk: Disk,
    workers: Workers | None,
    served: Served | None = None,
) -> str:
    parts = {
        "title": title,
        "overview": overview,
        "disk": disk,
        "workers": workers,
        "served": served,
    }
    allowed = {"connect-src": "'self'", "form-action": "'self'"} if served else {}
    return assemble("overview", _SCRIPTS, shown(parts), allowed, has_charts=True)
