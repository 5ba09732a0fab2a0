"""The [server] table of the operator's config."""

import os
import re
from typing import NamedTuple

from cachesvc.config.settings import Settings
from cachesvc.config.tomlfile import Table
from cachesvc.model.units import parse_duration, parse_size

# The defaults are choices, meant to stop a runaway client and not a busy one. None is measured.
_UPLOAD_BYTES = 2 << 30
_CACHE_BYTES = 20 << 30
_SMALLEST_CACHE = 1 << 20  # `cache_size = 50` means gigabytes to its writer
_GRACE_SECONDS = 30  # as long as Kubernetes waits, by default, before it kills
CPUS_PER_BUILD = 4  # so that a parallel make still has cores to use
_COUNTS = {
    "queue": 64,
    "queue_per_user": 8,
    "calls_per_minute": 1200,
    "calls_at_once": 64,
    "audit_rows": 100_000,
}
_KEYS = (
    *_COUNTS,
    "builds",
    "builds_per_user",
    "upload_size",
    "disk_size",
    "share_builds",
    "cache_size",
    "registries",
    "url",
    "grace",
    "oauth",
)


class OAuth(NamedTuple):
    issuer: str
    audience: str
    jwks_url: str


class Config(NamedTuple):
    folder: str  # of tokens, the audit, and each user's store
    builds: int
    builds_per_user: int
    upload_size: int
    disk_size: int | None
    share_builds: bool
    cache_size: int
    registries: tuple[str, ...]
    url: str | None  # as clients know it
    grace: float
    oauth: OAuth | None
    queue: int
    queue_per_user: int
    calls_per_minute: int
    calls_at_once: int
    audit_rows: int


def load(settings: Settings) -> Config:
    table = settings.server.only(_KEYS)
    builds = _count(table, "builds", max(2, settings.limits.cpus // CPUS_PER_BUILD))
    registries = tuple(each.strip().lower() for each in table.texts("registries"))
    if not all(re.fullmatch(r"[\w.-]+(:\d{1,5})?", each) for each in registries):
        raise table.error("registries", "must hold HOST or HOST:PORT, with no scheme or path")
    url = _url(table, "url") if "url" in table.values else None
    oauth = _oauth(table.table("oauth")) if "oauth" in table.values else None
    if oauth and not url:
        raise table.error("url", "is needed with OAuth, since clients ask it for the issuer")
    disk_size = _large_size(table, "disk_size", 0)
    upload_size = int(table.amount("upload_size", parse_size) or _UPLOAD_BYTES)
    return Config(
        os.path.join(settings.store, "server"),
        builds,
        _count(table, "builds_per_user", max(1, builds // 2)),
        min(upload_size, disk_size // 2 or upload_size),  # a build copies its sources
        disk_size or None,
        table.flag("share_builds", False),
        _large_size(table, "cache_size", _CACHE_BYTES),
        registries,
        url and url.rstrip("/"),
        table.amount("grace", parse_duration) or _GRACE_SECONDS,
        oauth,
        *(_count(table, key, default) for key, default in _COUNTS.items()),
    )


def _large_size(table: Table, key: str, default: int) -> int:
    size = int(table.amount(key, parse_size) or default)
    if key in table.values and size < _SMALLEST_CACHE:
        raise table.error(key, 'must be at least 1 MiB, with its unit, as in "50 GiB"')
    return size


def _oauth(table: Table) -> OAuth:
    table.only(OAuth._fields)
    if not (audience := table.text("audience")):
        raise table.error("audience", "is missing")
    return OAuth(_url(table, "issuer"), audience, _url(table, "jwks_url"))


def _url(table: Table, key: str) -> str:
    text = table.text(key) or ""
    if not re.fullmatch(
        r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost))(:\d+)?(/[!#-~]*)?", text
    ):
        raise table.error(key, "must be an https:// URL")
    return text


def _count(table: Table, key: str, default: int) -> int:
    return max(1, int(table.amount(key, int) or default))
