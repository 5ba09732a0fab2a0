"""Prune a remote's Steps. Those of a build stay while its Entry does, and there is room for them.

Packs are far fewer than the Blobs in them, so their listing is held in memory.
"""

import contextlib
import re
import time
from collections import Counter
from collections.abc import Collection
from math import inf

from cachesvc.remote import blobs, entries, steps
from cachesvc.remote.bucket import Bucket, Listed
from cachesvc.remote.steps import BLOBS, LISTS, RECORDS
from cachesvc.store.blobs import Damaged

_NAMES = {RECORDS: entries.NAME, LISTS: entries.NAME, BLOBS: blobs.NAME}  # in the order of removal


class StepStock:
    """`grace` is how many seconds an object that no Record names may belong to a push."""

    def __init__(self, bucket: Bucket, grace: float) -> None:
        self._bucket, self._young = bucket, time.time() - grace
        self._objects = {folder: self._listed(folder) for folder in reversed(_NAMES)}
        self._sizes = Counter[str]()  # of the packs and Catalogs
        for part in self._objects[BLOBS].values():
            self._sizes[_subject(part)] += part.size
        self._judged: set[Listed] = set()
        self._alive: set[str] = set()  # the names of Records and lists, and Digests
        self._is_full = False

    def size(self, *folders: str) -> int:
        return sum(each.size for f in folders or _NAMES for each in self._objects[f].values())

    def look_again(self) -> None:
        self._objects[RECORDS], self._is_full = self._listed(RECORDS), False

    def keep(self, name: str, room: float) -> int:
        """Keeps the Steps of an Entry if they fit, and gives the bytes that this takes."""
        record = self._objects[RECORDS].get(name)
        if record is None or record in self._judged:
            return 0
        self._judged.add(record)
        named = set() if self._is_full else self._named_by(name)
        needed = record.size + sum(self._sizes[each] for each in named - self._alive)
        self._is_full |= bool(named) and needed > room
        if self._is_full or not named:
            return 0
        self._alive |= named
        return needed

    def sweep(self, kept: Collection[str]) -> None:
        """`kept` has the Entries that stay."""
        records = self._objects[RECORDS]
        for name in filter(
            kept.__contains__, records
        ):  # one may have come after its Entry was judged
            self.keep(name, inf)
        self._alive -= {name for name in records if name not in kept}
        dropped = (each for each in records.values() if each.name not in self._alive)
        young = [each.name for each in dropped if each.modified >= self._young]
        freed = set(records).union(*map(self._named_by, young))
        for folder in _NAMES:
            garbage = [
                name
                for name, each in self._objects[folder].items()
                if _subject(each) not in self._alive
                and (_subject(each) in freed or each.modified < self._young)
            ]
            self._bucket.remove(f"{folder}/{name}" for name in garbage)
            for name in garbage:
                del self._objects[folder][name]

    def _listed(self, folder: str) -> dict[str, Listed]:
        """What cachesvc did not write is not its to remove."""
        is_own = re.compile(_NAMES[folder]).fullmatch
        return {each.name: each for each in self._bucket.listing(folder) if is_own(each.name)}

    def _named_by(self, name: str) -> set[str]:
        """With the Record's own name. Nothing, if it is damaged."""
        with contextlib.suppress(Damaged, TypeError, ValueError):  # anyone may have signed it
            for record in steps.readable(self._bucket, [name]):
                packs = steps.catalog_of(self._bucket, record).sizes()
                return {name, *record.lists, record.catalog, *packs}
        return set()


def _subject(each: Listed) -> str:
    """For a part of a Blob, its Digest."""
    return each.name.partition("-")[0]
