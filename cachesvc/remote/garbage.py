"""Prune a remote by age and size, oldest Entry first."""

import contextlib
import re
import time
from collections import Counter
from functools import partial

from cachesvc.model.result import Freed
from cachesvc.remote import blobs, entries, jobs
from cachesvc.remote.bucket import Bucket, Listed
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import details_from

# A Blob that no Entry names may belong to a push that is under way. A choice: few take an hour.
_GRACE_SECONDS = 3600
_MOST_DETAILS_BYTES = 256 << 20  # a choice, to bound memory, since anyone may have signed the size
_NAMES = {
    entries.ENTRIES: entries.NAME,
    entries.LISTS: "(key|action|project)-[0-9a-f]+",
    blobs.FOLDER: blobs.NAME,
}
_UNREADABLE = (Damaged, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def collect(bucket: Bucket, max_age: float | None, max_size: int | None) -> Freed:
    """Entries of every signer count, so that one team's gc does not remove another's Blobs."""
    stored, lists, parts = bucket.each(partial(_own_objects, bucket), _NAMES)
    sizes = Counter[str]()
    for part in parts:
        sizes[_digest(part)] += part.size
    stored.sort(key=lambda each: -each.modified)
    now, room = time.time(), float("inf") if max_size is None else max_size
    room -= sum(each.size for each in lists)
    kept, dropped = list[Listed](), list[Listed]()
    alive, freed = set[str](), set[str]()
    for each in stored:
        named = _blobs_of(bucket, each.name)
        if named and now - each.modified <= (max_age or now):
            room -= each.size + sum(sizes[digest] for digest in named - alive)
            if room >= 0:
                kept.append(each)
                alive |= named
                continue
        dropped.append(each)
        freed |= named
    # A list is written after its Entry, so one that is older than all of those names none.
    oldest = kept[-1].modified if kept else float("inf")
    to_delete = (
        dropped,
        [each for each in lists if each.modified < oldest],
        [
            part
            for part in parts
            if _digest(part) not in alive
            and (_digest(part) in freed or now - part.modified > _GRACE_SECONDS)
        ],
    )
    for folder, objects in zip(_NAMES, to_delete, strict=True):  # an Entry before its Blobs
        list(bucket.each(bucket.delete, [f"{folder}/{each.name}" for each in objects]))
    removed = sum(each.size for objects in to_delete for each in objects)
    left = sum(each.size for each in (*stored, *lists, *parts)) - removed
    return Freed(len(dropped), removed + jobs.collect(bucket), left)


def _own_objects(bucket: Bucket, folder: str) -> list[Listed]:
    """What cachesvc did not write is not its to remove."""
    return [each for each in bucket.list(folder) if re.fullmatch(_NAMES[folder], each.name)]


def _blobs_of(bucket: Bucket, name: str) -> set[str]:
    """None for an Entry that is damaged."""
    with contextlib.suppress(*_UNREADABLE):
        shared = bucket.once(lambda each: entries.get(bucket, each, None), name)
        if shared and (size := shared.sizes[shared.entry.details]) <= _MOST_DETAILS_BYTES:
            outputs = details_from(blobs.read(bucket, shared.entry.details, size)).outputs
            return {*shared.sizes, *(node.content for node in outputs.values() if node.is_file)}
    return set()


def _digest(part: Listed) -> str:
    return part.name.partition("-")[0]
