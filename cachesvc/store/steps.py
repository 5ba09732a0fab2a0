"""Stored Steps. Each is a Blob, and the index lists those of one key, newest first.

    steps/KEY           [[name, last use, size, [project, ...]], ...]
    stepprograms/SALT   the programs that have stored Steps, so that no other exec is looked up

A Step's name is the Digest of its Blob. The Blob is a JSON object with the fields of `StoredStep`.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from stat import S_ISREG
from typing import Any, NamedTuple

from cachesvc.source.digest import encode, name_for
from cachesvc.store.blobs import Damaged
from cachesvc.store.index import Transaction
from cachesvc.store.store import Store

FORMAT = 1
PREFIX, PROGRAMS = "steps/", "stepprograms/"
# Choices. A key keeps this many Steps besides twice those that one build needs, as `configure`
# needs hundreds under one key: enough for a few branches, and few enough to check at every exec.
_SPARE_PER_KEY, _SPARE_BYTES = 8, 256 << 10
_MOST_PROGRAMS, _MOST_PROJECTS = 1000, 16


class StoredStep(NamedTuple):
    """Paths are the container's. A State is as in sandbox/steps/states.py."""

    exit_code: int
    observations: list[tuple[str, int, str]]  # a path, an aspect and the answer
    outside: str  # a Blob of Observations of the host
    effects: list[tuple[str, tuple[int, int, str, int], bool]]  # True: it was changed in place
    streams: list[tuple[int, int, str]]  # a descriptor, a size and a Digest; or an input's offset
    ranks: list[int]  # of the times of the effects and then the streams; equal for equal times
    innermost: int  # how many Steps within it had none within them
    work_ms: float  # its share of the build's time
    duration_ms: int
    rules: Mapping[str, Any] = {}  # for the generated files that it deals with, as in asked.py

    def encoded(self) -> bytes:
        return encode({"format": FORMAT, **self._asdict()})

    def contents(self) -> set[str]:
        """The Digests of what it wrote."""
        files = {state[2] for _, state, _ in self.effects if S_ISREG(state[0]) and state[1]}
        return files | {digest for _, size, digest in self.streams if size and len(digest) > 3}


class Listed(NamedTuple):
    name: str
    used: float
    size: int
    projects: list[str]  # short names of those that stored or replayed it


def get(store: Store, name: str) -> StoredStep:
    return parsed(store.blobs.get(name))


def parsed(data: bytes) -> StoredStep:
    fields = json.loads(data)
    if fields.pop("format") != FORMAT:
        raise Damaged("a Step is of another format")
    return StoredStep(**fields)


def listed(store: Store, key: str) -> list[Listed]:
    return store.index.read(lambda txn: _listed(txn, PREFIX + key))


def programs(store: Store, salt: str) -> list[str]:
    found: list[str] = store.index.get_json(PROGRAMS + salt, [])
    return found


def publish(
    store: Store,
    project: str,
    salt: str,
    new_programs: Iterable[str],
    sizes: Mapping[str, Mapping[str, int]],
) -> None:
    """Puts the Steps that a build stored or replayed first. `sizes` is by key, then by name."""
    now, tag = time.time(), _tag(project)

    def write(txn: Transaction) -> None:
        for key, used in sizes.items():
            old = {each.name: each for each in _listed(txn, PREFIX + key)}
            rows = []
            for name, size in used.items():
                others = old.pop(name).projects if name in old else []
                projects = [*dict.fromkeys([tag, *others])][:_MOST_PROJECTS]
                rows.append(Listed(name, now, size, projects))
            room = 2 * sum(used.values()) + _SPARE_BYTES
            for each in [*old.values()][: len(used) + _SPARE_PER_KEY]:
                if (room := room - each.size) >= 0:
                    rows.append(each)
            txn.put_json(PREFIX + key, rows)
        known = txn.get_json(PROGRAMS + salt, [])
        if added := {*new_programs}.difference(known):
            txn.put_json(PROGRAMS + salt, [*added, *known][:_MOST_PROGRAMS])

    store.index.update(write)


def every(txn: Transaction) -> Iterator[Listed]:
    for key in txn.keys(PREFIX):
        yield from _listed(txn, key)


def keep_only(txn: Transaction, names: set[str]) -> None:
    for key in list(txn.keys(PREFIX)):
        rows = _listed(txn, key)
        staying = [each for each in rows if each.name in names]
        if not staying:
            txn.delete(key)
        elif len(staying) < len(rows):
            txn.put_json(key, staying)
    for key in [] if names else list(txn.keys(PROGRAMS)):
        txn.delete(key)


def forget_project(store: Store, project: str) -> None:
    """Removes every Step that a build of the project can have used.

    A replayed Step stands for those that ran inside it, so the Steps of whichever project stored
    it go too.
    """

    def forget(txn: Transaction) -> None:
        rows, tag = list(every(txn)), _tag(project)
        tags = {tag}.union(*(each.projects for each in rows if tag in each.projects))
        keep_only(txn, {each.name for each in rows if tags.isdisjoint(each.projects)})

    store.index.update(forget)


def _listed(txn: Transaction, key: str) -> list[Listed]:
    return [Listed(*row) for row in txn.get_json(key, [])]


def _tag(project: str) -> str:
    return name_for(project)[:8]
