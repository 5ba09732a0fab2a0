"""Reports, cached by the Digest of their Artifact."""

import contextlib
import json
from collections.abc import Collection, Iterable
from functools import lru_cache

from analyzers.magic import name_class
from analyzers.report import VERSION, Report, Row, from_json, to_json
from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import encode
from cachesvc.store.blobs import Damaged
from cachesvc.store.store import Store

PREFIX = "report/"


def get(store: Store, digest: str, name: str) -> Report | None:
    """`name` is the Artifact's path, of which only the ending can matter."""
    data = store.index.get(_key(digest, name_class(name)))
    return _decode(data) if data else None


def put(store: Store, digest: str, name: str, report: Report) -> None:
    store.index.remember({_key(digest, name_class(name)): encode(to_json(report))})


def get_view(store: Store, digest: str, by: str) -> tuple[Row, ...] | None:
    with contextlib.suppress(Damaged):
        if blob := store.index.get(_key(digest, f"by-{by}")):
            return tuple(map(Row._make, json.loads(store.blobs.get(blob.decode()))))
    return None


def put_view(store: Store, digest: str, by: str, rows: tuple[Row, ...]) -> None:
    """A view may be large, so it is a Blob. Garbage collection takes it whenever it runs."""
    with contextlib.suppress(OSError, CachesvcError), store.writers().held(shared=True):
        store.index.remember({_key(digest, f"by-{by}"): store.blobs.put(encode(rows)).encode()})


def wanted(keys: Iterable[str], blobs: Collection[str]) -> set[str]:
    """Those of these index keys that are current, and about one of the Blobs."""
    start = _key("", "")[:-1]
    return {k for k in keys if k.startswith(start) and k[len(start) :].split("/")[0] in blobs}


def _key(digest: str, variant: str) -> str:
    return f"{PREFIX}{VERSION}/{digest}/{variant}"


@lru_cache(maxsize=1024)  # a choice: the artifacts of many builds, in bounded memory
def _decode(data: bytes) -> Report:
    return from_json(json.loads(data))
