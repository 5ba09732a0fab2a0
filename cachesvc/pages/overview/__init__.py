"""The page of a store or of a team: its days, its costs, its sizes and its recent Builds."""

from typing import Any, NamedTuple

from cachesvc.model.escaping import log_lines, one_line
from cachesvc.model.overview import Disk, Overview, Workers
from cachesvc.pages.document import assemble

_SCRIPTS = ("charts.js", "trends.js", "machine.js", "build.js", "main.js")
_WITH_LINES = ("log", "message")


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
    return assemble("overview", _SCRIPTS, shown(parts), allowed)


def shown(value: Any, field: str = "") -> Any:
    """As JSON, with what could reorder or hide the text around it spelled out."""
    if isinstance(value, str):
        return log_lines(value).rstrip("\n") if field in _WITH_LINES else one_line(value)
    if isinstance(value, dict):
        return {name: shown(item, name) for name, item in value.items()}
    if isinstance(value, tuple | list):
        if fields := getattr(value, "_fields", None):
            return {name: shown(item, name) for name, item in zip(fields, value, strict=True)}
        return [shown(item) for item in value]
    return value
