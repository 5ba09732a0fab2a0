"""Reports, cached by the Digest of their Artifact."""

from analyzers.report import VERSION, Report, from_json, to_json
from cachesvc.source.digest import encode
from cachesvc.store.store import Store

PREFIX = "report/"


def key(digest: str) -> str:
    return f"{PREFIX}{VERSION}/{digest}"


def get(store: Store, digest: str) -> Report | None:
    data = store.index.get_json(key(digest))
    return from_json(data) if data else None


def put(store: Store, digest: str, report: Report) -> None:
    store.index.remember({key(digest): encode(to_json(report))})
