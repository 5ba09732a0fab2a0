"""The history of Builds, finished and running.

Version 0.1.0 shares the store, and crashes on a field of a record that it does not know. So a
record has two keys: one under PREFIX with the fields of that version, and, if there is anything
more to say, one under _ADDED that it never reads.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypedDict

from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.request import Steps
from cachesvc.model.result import (
    Build,
    added_json,
    build_from_json,
    from_fields,
    released_build_json,
)
from cachesvc.source.digest import encode, name_for
from cachesvc.store import disk
from cachesvc.store.index import Transaction
from cachesvc.store.store import Store

PREFIX = "build/"
_ADDED = "added/"  # followed by the whole key of the record
_TOTALS = "usage/history"
# Choices: the history should reach back weeks, be quick to search, and leave the store to Entries.
_MAX_BUILDS = 5000
_MAX_BYTES = 64 << 20
_STORE_DIVISOR = 20  # at most a twentieth of the store's cap
_KEPT_BY_TRIM = 0.75  # of those limits; a trim reads every key, so it should be rare
_END_OF_TIME_US = 1 << 60  # later than any start, and within a key's 16 hexadecimal digits


class SavedRequest(TypedDict, total=False):
    """The fields of a Request that are stored. Its tuples are lists once it has been read back."""

    directory: str  # relative to the project's root
    steps: Steps
    target: str | None
    environment: dict[str, str]
    outputs: tuple[str, ...]
    mounts: tuple[str, ...]
    toolchain: str | None
    image: str | None
    sandbox: str | None
    timeout: float | None


class Record(NamedTuple):
    """A Build, with what the store needs in order to say more about it."""

    build: Build
    entry: str | None = None  # its name
    details: str | None = None  # a Blob
    previous: dict[str, str] | None = None  # by path, the Digests that its artifacts replaced
    request: SavedRequest | None = None  # enough to build the same of other sources
    aside: bool = False  # of a git ref, or a trial: not a step in the user's own work
    step_reports: str | None = None  # a Blob
    lockfiles: str | None = None  # a Blob that lists their copies


def add(txn: Transaction, record: Record, max_size: int) -> None:
    """Keys sort newest first. The oldest Builds go once the history outgrows its share."""
    key, data, added = _key(record.build), _encode(record), _encode_added(record)
    txn.put(key, data)
    if added:
        txn.put(_ADDED + key, added)
    count, size = txn.get_json(_TOTALS, (0, 0))
    count, size = count + 1, size + len(data) + len(added)
    most_bytes = min(_MAX_BYTES, max_size // _STORE_DIVISOR)
    if count > _MAX_BUILDS or size > most_bytes:
        count, size = _trim(txn, int(_MAX_BUILDS * _KEPT_BY_TRIM), int(most_bytes * _KEPT_BY_TRIM))
    txn.put_json(_TOTALS, (count, size))


def newest(store: Store, root: str | None, limit: int) -> list[Record]:
    """Running Builds included. With no root, those of all projects; with limit 0, all."""
    part = f"/{name_for(root)}/" if root else "/"
    live = [record for record in _running(store) if root in (None, record.build.root)]
    done = store.index.read(lambda txn: list(islice(records(txn, part), limit or None)))
    return _merged(live, done)[: limit or None]


def with_id(store: Store, prefix: str) -> list[Record]:
    live = [record for record in _running(store) if record.build.build_id.startswith(prefix)]

    def find(txn: Transaction) -> list[Record]:
        keys = (key for key in txn.keys(PREFIX) if key.rpartition("/")[2].startswith(prefix))
        return [record for key in keys if (record := _get(txn, key))]

    return _merged(live, store.index.read(find))


def records(txn: Transaction, key_part: str = "/") -> Iterator[Record]:
    for key in txn.keys(PREFIX):
        if key_part in key and (record := _get(txn, key)):
            yield record


def starts(txn: Transaction, limit: int) -> list[float]:
    """When the newest finished Builds began. No record is read for it."""
    return [_start_of(key) for key in islice(txn.keys(PREFIX), limit)]


def since(store: Store, moment: float) -> list[Record]:
    """The running Builds, and those that began at that moment or later."""

    def read(txn: Transaction) -> list[Record]:
        return [record for key in _keys_since(txn, moment) if (record := _get(txn, key))]

    return _merged(_running(store), store.index.read(read))


def released_misses(store: Store, moment: float) -> Iterator[Record]:
    """The misses since then that version 0.1.0 recorded. A later one adds a key for each.

    They come without their errors and warnings, which would be most of the time of reading them.
    """

    def read(txn: Transaction) -> list[bytes]:
        keys = (key for key in _keys_since(txn, moment) if not txn.has(_ADDED + key))
        return [data for key in keys if (data := txn.get(key)) and b'"outcome":"miss"' in data]

    for fields in map(json.loads, store.index.read(read)):
        fields["build"]["result"] |= {"errors": (), "warnings": ()}
        yield _decode(fields)


def prune(txn: Transaction) -> None:
    """Drop what was added to records that are gone, whichever version removed them."""
    for key in [key for key in txn.keys(_ADDED) if not txn.has(key.removeprefix(_ADDED))]:
        txn.delete(key)


@contextlib.contextmanager
def job(store: Store, name: str, build: Build | None = None) -> Iterator[str]:
    """A folder for work in progress, which shows `build` as running. Yields its path."""
    lock, folder = store.lock(f"jobs-{name}"), store.path("jobs", name)
    lock.acquire()
    try:
        os.makedirs(folder, exist_ok=True)
        if build:
            disk.write_whole(f"{folder}/build.json", _encode(Record(build)))
        yield folder
    finally:
        disk.remove(folder)
        lock.release(remove=True)


def record_interrupted(store: Store, name: str) -> None:
    """Record the Build of a job whose process died as interrupted."""
    with contextlib.suppress(OSError, ValueError, CachesvcError):
        with open(store.path("jobs", name, "build.json"), "rb") as file:
            build = _decode(json.load(file)).build
        message = "The build was interrupted: the process that ran it ended."
        problem = Problem("interrupted", message, hint="Build again.")
        result = build.result._replace(status="error", summary=message, error=problem)
        record = Record(build._replace(result=result))

        def write(txn: Transaction) -> None:
            if not txn.has(_key(build)):
                add(txn, record, store.max_size)

        store.index.update(write)


def live_log_path(store: Store, build_id: str) -> str:
    return store.path("jobs", build_id, "log")


def _key(build: Build) -> str:
    age = _END_OF_TIME_US - int(build.started * 1e6)
    return f"{PREFIX}{age:016x}/{name_for(build.root)}/{build.build_id}"


def _start_of(key: str) -> float:
    return (_END_OF_TIME_US - int(key.split("/")[1], 16)) / 1e6


def _keys_since(txn: Transaction, moment: float) -> Iterator[str]:
    return takewhile(lambda key: _start_of(key) >= moment, txn.keys(PREFIX))


def _running(store: Store) -> list[Record]:
    found = []
    for name in os.listdir(store.path("jobs")):
        if store.lock(f"jobs-{name}").is_taken():
            path = store.path("jobs", name, "build.json")
            with contextlib.suppress(OSError), open(path, "rb") as file:
                found.append(_decode(json.load(file)))
    return found


def _merged(live: list[Record], done: list[Record]) -> list[Record]:
    """A Build is recorded before its job ends, so reading in this order misses none."""
    by_id = {record.build.build_id: record for record in (*live, *done)}
    return sorted(by_id.values(), key=lambda record: -record.build.started)


def _trim(txn: Transaction, most: int, most_bytes: int) -> tuple[int, int]:
    keys = list(txn.keys(PREFIX))
    count = size = 0
    for key in keys:
        more = len(txn.get(key) or b"") + len(txn.get(_ADDED + key) or b"")
        if count and (count >= most or size + more > most_bytes):
            break
        count, size = count + 1, size + more
    for key in keys[count:]:
        txn.delete(key)
    prune(txn)
    return count, size


def _get(txn: Transaction, key: str) -> Record | None:
    data = txn.get_json(key)
    return _decode(data, txn.get_json(_ADDED + key)) if data else None


def _encode(record: Record) -> bytes:
    fields = record._asdict() | {"build": released_build_json(record.build)}
    del fields["step_reports"], fields["lockfiles"]
    return encode(fields)


def _encode_added(record: Record) -> bytes:
    """Empty for a hit without lockfiles."""
    added = {
        "result": added_json(record.build.result),
        "step_reports": record.step_reports,
        "lockfiles": record.lockfiles,
    }
    return encode(added) if any(added.values()) else b""


def _decode(data: dict[str, Any], added: dict[str, Any] | None = None) -> Record:
    added = added or {}
    build = build_from_json(data["build"], added.get("result"))
    return from_fields(Record, added | data | {"build": build})
