"""Entries: what a Key leads to, and the lists by which they are found."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NewType

from cachesvc.model.result import TestFailure, Tests
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import Folder, Node
from cachesvc.store import asked
from cachesvc.store.asked import Asked
from cachesvc.store.blobs import Damaged
from cachesvc.store.index import Transaction
from cachesvc.store.store import Store
from toolchains import Diagnostic

Key = NewType("Key", str)

ENTRY, USED, LISTS, FOLDER, ACTION = "entry/", "used/", "list/", "folder/", "action/"
# Each list is read and checked whole on a miss, so these lengths are chosen short. The longest is
# for the states of one project under one Action, such as the branches that a user moves between.
_PER_KEY, _PER_ACTION, _PER_PROJECT, _PER_ACTION_IN_PROJECT = 4, 4, 4, 16


class Producer(NamedTuple):
    """Where a shared Entry came from."""

    name: str
    commit: str | None
    signer: str  # the public key
    shared_as: str  # the Entry's name in the remote


class Entry(NamedTuple):
    """One successful build. `log` and the three fields after it name Blobs."""

    key: Key
    action: str
    tree: str
    project: str
    build_ms: int
    traced: bool
    log: str
    details: str
    inside: str  # Observations of the Tree
    outside: str  # Observations of the host
    producer: Producer | None = None

    @property
    def name(self) -> str:
        return name_for(self.key, self.outside)

    @property
    def blobs(self) -> tuple[str, ...]:
        return self.log, self.details, self.inside, self.outside


class Wildcard(NamedTuple):
    """By which a build may have chosen the sources of one folder."""

    endings: tuple[str, ...]  # "" for any name
    made: tuple[str, ...]  # the names that fit, of files that the build made


class Tested(NamedTuple):
    """What came of the tests that followed a build."""

    tests: Tests
    exit_code: int
    reason: str  # why none ran, or why they could not be counted
    tail: str  # of their log, if the counts do not say it all
    lacks_outputs: bool = False  # the build's could not be told from the tests' files

    @property
    def has_passed(self) -> bool:
        return self.tests.passed > 0 and not (self.tests.failed or self.exit_code)


class Details(NamedTuple):
    outputs: dict[str, Node]  # oldest first
    warnings: tuple[Diagnostic, ...]
    notes: tuple[str, ...]
    sought: tuple[str, ...] = ()  # paths of the project that the build looked for in vain
    prebuilt: tuple[tuple[str, str], ...] = ()  # sources that have a rule, with a prerequisite
    asked: Asked | None = None  # None in an Entry of an earlier release, which has `prebuilt`
    located: tuple[str, ...] = ()  # the text outputs that name the folder of the build
    modes: Mapping[str, int] = {}  # of the outputs that lack a usual permission
    variables: tuple[str, ...] = ()  # those that its Makefiles would take from the caller
    wildcards: Mapping[str, Wildcard] = {}  # by folder
    steady: str = ""  # a name for the folder in which Landlock ran the build
    tested: Tested | None = None


class Product(NamedTuple):
    """An Entry with its Details read."""

    entry: Entry
    details: Details

    def blobs(self) -> set[str]:
        outputs = self.details.outputs.values()
        return {*self.entry.blobs, *(node.content for node in outputs if node.is_file)}


def product_of(store: Store, entry: Entry) -> Product:
    return Product(entry, get_details(store, entry.details))


def put_details(store: Store, details: Details) -> str:
    outputs = list(details.outputs.items())
    return store.blobs.put(encode({**details._asdict(), "outputs": outputs}))


def get_details(store: Store, digest: str) -> Details:
    return details_from(store.blobs.get(digest))


def details_from(blob: bytes) -> Details:
    data = json.loads(blob)
    return Details(
        outputs={path: Node(*node) for path, node in data["outputs"]},
        warnings=tuple(Diagnostic(*fields) for fields in data["warnings"]),
        notes=tuple(data["notes"]),
        sought=tuple(data["sought"]),
        prebuilt=tuple(map(tuple, data["prebuilt"])),
        asked=asked.from_json(data["asked"]) if data.get("asked") else None,
        located=tuple(data.get("located", ())),
        modes=data.get("modes", {}),
        variables=tuple(data.get("variables", ())),
        wildcards={p: Wildcard(*map(tuple, w)) for p, w in data.get("wildcards", {}).items()},
        steady=data.get("steady", ""),
        tested=_tested(*data["tested"]) if data.get("tested") else None,
    )


def _tested(tests: list[Any], *rest: Any) -> Tested:
    passed, failed, skipped, failures = tests
    return Tested(Tests(passed, failed, skipped, tuple(TestFailure(*f) for f in failures)), *rest)


def by_key(key: Key) -> str:
    return f"{LISTS}key/{key}"


def by_plain_key(key: Key) -> str:
    """The Entries whose builds began with this Key, and then asked for more."""
    return f"{LISTS}plain/{key}"


def by_action(action: str, project: str = "") -> str:
    return f"{LISTS}action/{name_for(action, project)}"


def by_project(project: str) -> str:
    return f"{LISTS}project/{name_for(project)}"


def get(txn: Transaction, name: str) -> Entry | None:
    fields = txn.get_json(ENTRY + name)
    if not fields:
        return None
    entry = Entry(**fields)
    return entry._replace(producer=Producer(*entry.producer)) if entry.producer else entry


def listed(store: Store, list_key: str) -> dict[str, Entry | None]:
    """The names on a list, newest first. One that leads nowhere was evicted or damaged."""
    return store.index.read(
        lambda txn: {name: get(txn, name) for name in txn.get_json(list_key, [])}
    )


def publish(store: Store, entry: Entry, action: bytes, tree: Folder, plain_key: Key) -> None:
    """Make an Entry visible, in one commit. Its Blobs are in place by now."""

    def write(txn: Transaction) -> None:
        put_tree(txn, tree)
        txn.put(ACTION + entry.action, action)
        txn.put_json(ENTRY + entry.name, entry._asdict())
        _push(txn, by_action(entry.action), entry.name, _PER_ACTION)
        if plain_key != entry.key:
            _push(txn, by_plain_key(plain_key), entry.name, _PER_KEY)
        mark_used(txn, entry, entry.key, entry.project)

    store.index.update(write)


def mark_used(txn: Transaction, entry: Entry, key: Key, project: str) -> None:
    """Put the Entry first in line for this Key and project, and last in line for eviction."""
    txn.put_json(USED + entry.name, time.time())
    _push(txn, by_key(key), entry.name, _PER_KEY)
    _push(txn, by_action(entry.action, project), entry.name, _PER_ACTION_IN_PROJECT)
    _push(txn, by_project(project), entry.name, _PER_PROJECT)


def remove(store: Store, names: Iterable[str]) -> None:
    """The lists keep the names, which is how a later miss knows that it was an eviction."""
    removed = list(names)

    def delete(txn: Transaction) -> None:
        for name in removed:
            txn.delete(ENTRY + name)
            txn.delete(USED + name)

    store.index.update(delete)


def put_tree(txn: Transaction, tree: Folder) -> None:
    """Keep the listings, though no file's content, to say later what has changed."""
    if txn.get(FOLDER + tree.digest) is None:
        txn.put(FOLDER + tree.digest, tree.listing)
        for folder in tree.folders.values():
            put_tree(txn, folder)


def listing_loader(store: Store) -> Callable[[str], bytes]:
    def load(digest: str) -> bytes:
        listing = store.index.get(FOLDER + digest)
        if listing is None:
            store.index.update(_forget_trees)
            raise Damaged("a folder's listing is missing")
        return listing

    return load


def _forget_trees(txn: Transaction) -> None:
    """`put_tree` stops at a folder that it finds, so a gap below one would never be filled."""
    for key in list(txn.keys(FOLDER)):
        txn.delete(key)


def _push(txn: Transaction, key: str, name: str, most: int) -> None:
    names = txn.get_json(key, [])
    if names[:1] != [name]:
        txn.put_json(key, [name, *(other for other in names if other != name)][:most])
