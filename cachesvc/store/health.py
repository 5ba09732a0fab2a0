"""Examine the store for `cachesvc doctor`, and heal what can be healed."""

import shutil

from cachesvc.model.errors import Check
from cachesvc.model.units import format_size
from cachesvc.store import entries, garbage, saved
from cachesvc.store.blobs import Damaged
from cachesvc.store.index import Transaction
from cachesvc.store.store import USE_A_LOCAL_DISK, Store

# Choices: below the first a large build may not fit, and below the second hardly any will.
_LOW_SPACE, _NO_SPACE = 1 << 30, 1 << 20


def store_checks(store: Store) -> list[Check]:
    checks = [_space(store), _contents(store)]
    if size := saved.size(store):
        detail = (
            f"{format_size(size)} of your files that a restore replaced are in "
            f"{store.path('saved')}. Past {format_size(store.saved_share)}, the oldest go."
        )
        checks.append(Check("saved files", "ok", detail))
    return checks


def _space(store: Store) -> Check:
    if store.network_warning:
        return Check("store", "fault", store.network_warning, USE_A_LOCAL_DISK)
    free = shutil.disk_usage(store.folder).free
    detail = (
        f"{store.place} holds {format_size(garbage.size(store))} of "
        f"{format_size(store.max_size)}, and its disk has {format_size(free)} free."
    )
    if free >= min(_LOW_SPACE, store.max_size):
        return Check("store", "ok", detail)
    hint = "Free some space, or run `cachesvc gc --max-size SIZE` and lower `max_size`."
    return Check("store", "warning" if free > _NO_SPACE else "fault", detail, hint)


def _contents(store: Store) -> Check:
    def read_all(txn: Transaction) -> dict[str, entries.Entry | None]:
        names = [key.removeprefix(entries.ENTRY) for key in txn.keys(entries.ENTRY)]
        return {name: entries.get(txn, name) for name in names}

    store.index.examine()
    found = store.index.read(read_all)
    sound: dict[str, bool] = {}
    bad = [name for name, entry in found.items() if not (entry and _is_whole(store, entry, sound))]
    if bad:
        entries.remove(store, bad)
    if bad or store.index.was_reset():
        what = f"{len(bad)} of {len(found)} Entries were" if bad else "The index was"
        hint = "They will be built again. If this recurs, check the disk."
        return Check("entries", "warning", f"{what} damaged, and that is now removed.", hint)
    return Check("entries", "ok", f"All {len(found)} match their checksums.")


def _is_whole(store: Store, entry: entries.Entry, sound: dict[str, bool]) -> bool:
    try:
        digests = entries.product_of(store, entry).blobs()
    except Damaged:
        return False
    sound.update({digest: store.blobs.is_sound(digest) for digest in digests - sound.keys()})
    return all(sound[digest] for digest in digests)
