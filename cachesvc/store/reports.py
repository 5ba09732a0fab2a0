"""Reports, cached by the Digest of their Artifact."""

import json
from functools import lru_cache

from analyzers.report import VERSION, Report, from_json, to_json
from cachesvc.source.digest import encode
from cachesvc.store.store import Store

PREFIX = "report/"


def key(digest: str) -> str:
    return f"{PREFIX}{VERSION}/{digest}"


def get(store: Store, digest: str) -> Report | None:
    data = store.index.get(key(digest))
    return _decode(data) if data else None


def put(store: Store, digest: str, report: Report) -> None:
    store.index.remember({key(digest): encode(to_json(report))})


@lru_cache(maxsize=1024)
def _decode(data: bytes) -> Report:
    return from_json(json.loads(data))
