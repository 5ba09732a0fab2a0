"""Counts of hits and misses, by hour and project. They outlast the history."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Final, NotRequired, TypedDict

from cachesvc.model.result import Build
from cachesvc.source.digest import name_for
from cachesvc.store.index import Transaction

PREFIX = "count/"
COSTS = "cost/1/"  # see costs.py, which a hit does not load
FILE_REASONS = ("input_changed", "outside_changed")  # for these, what changed is files
KEPT_SECONDS = 400 * 86400  # a choice: a year, with a month over to compare
REMOTE_FIELDS: Final = ("remote_hits", "pulled_bytes", "pushed_bytes")
_HOUR = 3600
_MOST_FILES = 50  # a choice: enough to rank the files that cause misses, and a row stays small


class Row(TypedDict):
    """One project's counts for one hour, as they are stored."""

    name: str  # the project's identity
    hour: int  # since the epoch
    hits: int
    misses: int
    saved_ms: int
    steps_saved_ms: NotRequired[int]  # the part of it that misses saved by reusing Steps
    build_ms: int
    remote_hits: int
    pulled_bytes: int
    pushed_bytes: int
    reasons: dict[str, int]  # the misses, by reason
    files: dict[str, int]  # the misses, by changed file


def count(txn: Transaction, build: Build) -> None:
    cache = build.result.cache
    if cache.outcome not in ("hit", "miss"):
        return
    key, row = _row(txn, build.project, build.started)
    row["saved_ms"] += cache.saved_ms
    if cache.outcome == "hit":
        row["hits"] += 1
        row["remote_hits"] += cache.tier == "remote"
    else:
        row["misses"] += 1
        row["steps_saved_ms"] = row.get("steps_saved_ms", 0) + cache.saved_ms
        row["build_ms"] += build.result.duration_ms
        if cache.reason:
            row["reasons"][cache.reason] = row["reasons"].get(cache.reason, 0) + 1
        if cache.reason in FILE_REASONS:
            files = Counter(row["files"]) + Counter(cache.changed)
            row["files"] = dict(files.most_common(_MOST_FILES))
    txn.put_json(key, row)


def add(txn: Transaction, project: str, amounts: Mapping[str, int]) -> None:
    """Count traffic with the remote. The keys of `amounts` are among REMOTE_FIELDS."""
    key, row = _row(txn, project, time.time())
    for name in REMOTE_FIELDS:
        row[name] += amounts.get(name, 0)
    txn.put_json(key, row)


def _row(txn: Transaction, project: str, moment: float) -> tuple[str, Row]:
    hour = int(moment // _HOUR)
    key = f"{PREFIX}{hour:08d}/{name_for(project)}"
    return key, txn.get_json(key) or Row(
        name=project,
        hour=hour,
        hits=0,
        misses=0,
        saved_ms=0,
        build_ms=0,
        remote_hits=0,
        pulled_bytes=0,
        pushed_bytes=0,
        reasons={},
        files={},
    )


def rows(txn: Transaction, since: float | None) -> list[Row]:
    """With `since`, from the hour that holds the moment so many seconds ago."""
    first = _first_key(since) if since is not None else PREFIX
    return [row for key in txn.keys(PREFIX) if key >= first and (row := txn.get_json(key))]


def expire(txn: Transaction) -> None:
    firsts = {PREFIX: _first_key(KEPT_SECONDS), COSTS: COSTS + day_at(time.time() - KEPT_SECONDS)}
    for prefix, first in firsts.items():
        for key in [key for key in txn.keys(prefix) if key < first]:
            txn.delete(key)


def day_of(row: Row) -> str:
    return day_at(row["hour"] * _HOUR)


def day_at(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def _first_key(seconds_back: float) -> str:
    return f"{PREFIX}{int(max(0, time.time() - seconds_back) // _HOUR):08d}"
