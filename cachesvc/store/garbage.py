"""Hold the store to its size cap, evicting what was used least recently. No daemon does it."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Freed
from cachesvc.source.digest import name_for
from cachesvc.source.tree import FOLDER, decode_listing
from cachesvc.store import counters, disk, entries, history, kept, ledger, reports, stamps
from cachesvc.store.blobs import Damaged
from cachesvc.store.index import Transaction
from cachesvc.store.locks import Lock
from cachesvc.store.store import BLOB_BYTES, SAVED_BYTES, Store

NOTES = "note/"  # small records that only improve messages
FAILURES = NOTES + "failed/"  # each is a Build's id, a time, and a Blob of Observations
ASKED = NOTES + "asked/"  # by project and command, what its builds have asked for
SENT = NOTES + "sent/"  # each is the Digest of the last Tree that a server got of a checkout
_HEADROOM = 0.8  # collect down to this share of the cap, so that it is not done at each build
_SMALL_FILES = 32 * disk.BLOCK  # the store's own folders and lock table
# Lists whose Entries are all gone let a miss say "evicted". They may take a fiftieth of the store,
# as may Stamps and notes: a choice, small enough not to displace Entries.
_SMALL_SHARE = 50
_MOST_DANGLING, _LIST_BYTES = 2000, 200
WORKSPACE_LEAD = 1  # in seconds, so that a workspace goes before the Entry that it made


class _Holder(NamedTuple):
    """What keeps bytes alive: an Entry, a log, a screenshot, a failure, a Step or a kept folder."""

    used: float
    blobs: frozenset[str] = frozenset()
    entry: entries.Entry | None = None
    folder: kept.Record | None = None
    step: str = ""  # the name of a stored Step


def size(store: Store) -> int:
    """As `du` would count it."""
    return disk.usage(store.folder)


def saved_bytes(store: Store, txn: Transaction) -> int:
    """What saved files count for. One large restore does not push the Entries out."""
    total: int = txn.get_json(SAVED_BYTES, 0)
    return min(total, store.saved_share)


def too_large(store: Store, product: entries.Product) -> int | None:
    """The size of an Entry that the cap has no room for, even with all others gone."""
    needed = sum(disk.usage(store.blobs.path(digest)) for digest in product.blobs())
    is_small = needed < store.max_size // 2 - _SMALL_FILES  # which spares measuring the rest
    return None if is_small or needed <= store.max_size - _fixed_size(store) else needed


def keep_within_cap(store: Store) -> None:
    """Cheap unless the running totals pass the cap."""
    blob_bytes, others = store.index.read(
        lambda txn: (txn.get_json(BLOB_BYTES), kept.recorded_size(txn) + saved_bytes(store, txn))
    )
    with contextlib.suppress(FileNotFoundError):
        others += _SMALL_FILES + os.path.getsize(store.index.path)
    if blob_bytes is None or blob_bytes + others > store.max_size:
        _collect(store, store.max_size)


def stored_size(store: Store) -> int:
    """All but the kept folders and work in progress, from the running totals."""
    blob_bytes = store.index.get_json(BLOB_BYTES)
    blob_bytes = disk.usage(store.blobs.folder) if blob_bytes is None else blob_bytes
    return blob_bytes + _fixed_size(store)


def ages(store: Store) -> list[tuple[float, int]]:
    """When Blobs were last used, with their bytes. For a cap on several stores together."""
    found, counted = [], set[str]()
    for holder in sorted(_holders(store), key=lambda holder: -holder.used):
        own = holder.blobs - counted
        counted |= own
        found.append((holder.used, sum(disk.usage(store.blobs.path(each)) for each in own)))
    writers = store.writers()
    if writers.acquire(wait=False):  # so no Blob is about to be referred to
        writers.release()
        unused = {*os.listdir(store.blobs.folder)} - counted
        found.append((0, sum(disk.usage(f"{store.blobs.folder}/{each}") for each in unused)))
    return found


def evict_until(store: Store, moment: float) -> None:
    """Evicts the Blobs last used until then, unless that would mean waiting for a writer."""
    writers = store.writers()
    if writers.acquire(wait=False):
        try:
            _collect(store, store.max_size, writers, moment)
        finally:
            writers.release()


def collect(store: Store, max_size: int) -> Freed:
    before = size(store)
    evicted = _collect(store, max_size)
    after = size(store)
    return Freed(evicted, max(0, before - after), after)


def clear(store: Store) -> Freed:
    """Everything goes but work in progress, saved files and the ledgers of checkouts."""
    from cachesvc.store import screenshots

    before = size(store)
    with store.writers().held():
        count = 0
        with contextlib.suppress(CachesvcError):
            count = store.index.read(lambda txn: sum(1 for _ in txn.keys(entries.ENTRY)))
        # Files first: on a full disk even a new index needs room.
        _empty(store.blobs.folder)
        screenshots.prune(store)
        for idle in kept.idle(store):
            kept.discard(store, idle.name)
        store.index.reset()
    reclaim(store)
    after = size(store)
    return Freed(count, max(0, before - after), after)


def forget_work(store: Store, project: str) -> None:
    """Remove all that a later miss of the project could reuse."""
    from cachesvc.store import steps

    kept.discard_project(store, project)
    steps.forget_project(store, project)

    def forget_asked(txn: Transaction) -> None:
        for key in list(txn.keys(f"{ASKED}{name_for(project)}/")):
            txn.delete(key)

    store.index.update(forget_asked)


def reclaim(store: Store) -> None:
    """Remove what killed processes left."""
    from cachesvc.store import saved  # a hit does not pay for loading it

    for name in os.listdir(store.path("jobs")):
        lock = store.lock(f"jobs-{name}")
        if lock.acquire(wait=False):
            history.record_interrupted(store, name)
            disk.remove(store.path("jobs", name))
            lock.release(remove=True)
    writers = store.writers()
    if os.listdir(store.blobs.incoming) and writers.acquire(wait=False):
        try:
            _empty(store.blobs.incoming)
        finally:
            writers.release()
    kept.reclaim(store)
    saved.expire(store)


def _collect(store: Store, max_size: int, writers: Lock | None = None, until: float = -1) -> int:
    from cachesvc.store import saved, screenshots

    reclaim(store)
    saved.trim(store)
    _forget_checkouts(store)
    with (writers or store.writers()).held():
        _empty(store.blobs.incoming)
        store.index.compact()
        folder = store.blobs.folder
        sizes = {name: disk.usage(f"{folder}/{name}") for name in os.listdir(folder)}
        holders = sorted(_holders(store), key=lambda holder: -holder.used)
        holders = [holder for holder in holders if holder.used > until or holder.folder]
        fixed = _fixed_size(store)
        staying, dropped = _choose(holders, sizes, max_size - fixed)
        if dropped:
            room = max(max_size * _HEADROOM - fixed, _up_to_first_entry(staying, sizes))
            staying, dropped = _choose(holders, sizes, room)
        alive = frozenset().union(*(holder.blobs for holder in staying))
        # The files go first, as a full disk refuses even deletions from the index.
        for name in sizes.keys() - alive:
            disk.remove(f"{folder}/{name}")
        screenshots.prune(store)
        for holder in dropped:
            if holder.folder:
                kept.discard(store, holder.folder.name)
        total = sum(sizes.get(digest, 0) for digest in alive)
        store.index.update(lambda txn: _prune_index(store, txn, staying, alive, total, max_size))
        store.index.compact()
    return sum(1 for holder in dropped if holder.entry)


def _fixed_size(store: Store) -> int:
    """What no eviction frees."""
    own = _SMALL_FILES + disk.usage(store.index.path) + disk.usage(store.path("checkouts"))
    return own + store.index.read(lambda txn: saved_bytes(store, txn))


def _up_to_first_entry(holders: list[_Holder], sizes: dict[str, int]) -> int:
    """The room that keeps the latest Entry, which is not to be given up for mere headroom."""
    for count, holder in enumerate(holders, 1):
        if holder.entry:
            blobs = frozenset().union(*(each.blobs for each in holders[:count]))
            folders = sum(each.folder.size for each in holders[:count] if each.folder)
            return folders + sum(sizes.get(digest, 0) for digest in blobs)
    return 0


def _empty(folder: str) -> None:
    for name in os.listdir(folder):
        disk.remove(f"{folder}/{name}")


def _holders(store: Store) -> Iterator[_Holder]:
    from cachesvc.store import lockfiles, screenshots, steps  # a hit does not pay for loading them

    @cache  # most Builds share one list
    def with_copies(listing: str) -> frozenset[str]:
        return frozenset([listing, *lockfiles.get(store.blobs, listing).values()])

    def read_entries(txn: Transaction) -> list[tuple[entries.Entry, float]]:
        names = [key.removeprefix(entries.ENTRY) for key in txn.keys(entries.ENTRY)]
        return [
            (entry, txn.get_json(entries.USED + name, 0))
            for name in names
            if (entry := entries.get(txn, name))
        ]

    for entry, used in store.index.read(read_entries):
        with contextlib.suppress(Damaged):
            yield _Holder(used, frozenset(entries.product_of(store, entry).blobs()), entry)
    for record in store.index.read(lambda txn: list(history.records(txn))):
        if record.build.log:
            yield _Holder(record.build.started, frozenset([record.build.log]))
        if record.step_reports:
            yield _Holder(record.build.started, frozenset([record.step_reports]))
        if record.lockfiles:
            with contextlib.suppress(Damaged):
                yield _Holder(record.build.started, with_copies(record.lockfiles))
        if record.details and not record.entry:  # built elsewhere, so no Entry holds it here
            with contextlib.suppress(Damaged):
                outputs = entries.get_details(store, record.details).outputs.values()
                files = (node.content for node in outputs if node.is_file)
                yield _Holder(record.build.started, frozenset([record.details, *files]))
    for digest, taken in screenshots.every(store).items():
        yield _Holder(taken, frozenset([digest]))
    for finished, blob in store.index.read(_failures).values():
        yield _Holder(finished, frozenset([blob]))
    for idle in kept.idle(store):
        yield _Holder(idle.used - WORKSPACE_LEAD, folder=idle)
    for listed in store.index.read(lambda txn: list(steps.every(txn))):
        with contextlib.suppress(Damaged):
            step = steps.get(store, listed.name)
            blobs = frozenset([listed.name, step.outside, *step.contents()])
            # A build's Steps go before its workspace, from which a Patch is quicker.
            yield _Holder(listed.used - 2, blobs, step=listed.name)


def _failures(txn: Transaction) -> dict[str, tuple[float, str]]:
    return {key: (row[1], row[2]) for key in txn.keys(FAILURES) if (row := txn.get_json(key))}


def _choose(
    holders: list[_Holder], sizes: dict[str, int], room: float
) -> tuple[list[_Holder], list[_Holder]]:
    """Newest first, until one does not fit. One too large for any store evicts only itself."""
    staying, dropped, whole_room, full = [], [], room, False
    alive: set[str] = set()
    for holder in holders:
        needed = sum(sizes.get(digest, 0) for digest in holder.blobs - alive)
        needed += holder.folder.size if holder.folder else 0
        if needed and (full or needed > room):
            full = full or (needed <= whole_room and not (holder.folder or holder.step))
            dropped.append(holder)
        else:
            room -= needed
            alive |= holder.blobs
            staying.append(holder)
    return staying, dropped


def _prune_index(
    store: Store,
    txn: Transaction,
    staying: list[_Holder],
    blobs: frozenset[str],
    blob_bytes: int,
    max_size: int,
) -> None:
    from cachesvc.store import steps

    live = [holder.entry for holder in staying if holder.entry]
    names = {entry.name for entry in live}
    trees = {entry.tree for entry in live} | kept.prune_records(store, txn)
    trees |= {txn.get_json(key, "") for key in txn.keys(SENT)}
    wanted = {
        entries.ENTRY: {entries.ENTRY + name for name in names},
        entries.USED: {entries.USED + name for name in names},
        entries.ACTION: {entries.ACTION + entry.action for entry in live},
        entries.FOLDER: _folder_keys(txn, trees),
        FAILURES: {key for key, (_, blob) in _failures(txn).items() if blob in blobs},
        reports.PREFIX: reports.wanted(txn.keys(reports.PREFIX), blobs),
    }
    doomed = [key for prefix, keys in wanted.items() for key in txn.keys(prefix) if key not in keys]
    share = max_size // _SMALL_SHARE
    dangling = [k for k in txn.keys(entries.LISTS) if names.isdisjoint(txn.get_json(k, []))]
    if len(dangling) > min(_MOST_DANGLING, share // _LIST_BYTES):
        doomed += dangling
    for prefix in (stamps.PREFIX, NOTES):
        keys = list(txn.keys(prefix))
        if sum(len(key) + len(txn.get(key) or b"") for key in keys) > share:
            doomed += keys
    for key in doomed:
        txn.delete(key)
    steps.keep_only(txn, {holder.step for holder in staying if holder.step})
    counters.expire(txn)
    history.prune(txn)
    txn.put_json(BLOB_BYTES, blob_bytes)


def _folder_keys(txn: Transaction, trees: set[str]) -> set[str]:
    keys: set[str] = set()
    pending = list(trees)
    while pending:
        key = entries.FOLDER + pending.pop()
        if key not in keys:
            keys.add(key)
            nodes = decode_listing(txn.get(key) or b"").values()
            pending += (node.content for node in nodes if node.kind == FOLDER)
    return keys


def _forget_checkouts(store: Store) -> None:
    """Drop the ledgers of checkouts that are long gone, and lock files that nobody holds."""
    from cachesvc.store import saved

    for name in os.listdir(store.path("checkouts")):
        path = store.path("checkouts", name)
        if saved.is_old(path) and not ((found := ledger.read(path)) and os.path.isdir(found.root)):
            disk.remove(path)
    for name in os.listdir(store.path("locks")):
        lock = store.lock(name)
        if name != "writers" and lock.acquire(wait=False):
            lock.release(remove=True)
