"""Shared Entries, and the lists by which they are found.

Only Entries are signed. A list is a hint: whoever rewrites one can cause a miss and no more.
"""

import contextlib
import operator
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from cachesvc.remote import keys
from cachesvc.remote.bucket import Bucket
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Producer

ENTRIES, LISTS = "v1/entries", "v1/lists"
NAME = "[0-9a-f]{32}"
USED = "used-"  # before an Entry's name, among the lists: an object as old as its last hit
_MARK_SECONDS = 0.25  # a choice: how long a hit may wait for that to be written
_PER_LIST = 16  # a choice: each name on a list may cost a miss one more request
_MOST_BYTES = 1 << 16  # a choice, far above the size of any Entry or list
_TRIES = 3  # a choice: a race that is lost every time costs only a miss


class Shared(NamedTuple):
    entry: Entry  # with its producer
    sizes: dict[str, int]  # of the Entry's own Blobs and of its Action's; Details has the rest
    envelope: bytes = b""  # as it was signed

    def sized(self, *digests: str) -> dict[str, int]:
        return {digest: self.sizes[digest] for digest in digests}


def get(bucket: Bucket, name: str, trusted: Collection[str] | None) -> Shared | None:
    """Raises Damaged or Untrusted."""
    envelope = bucket.get(f"{ENTRIES}/{name}", _MOST_BYTES)
    if envelope is None:
        return None
    signer, record = keys.verified(envelope, trusted)
    try:
        fields = {field: record[field] for field in Entry._fields if field != "producer"}
        producer = Producer(record["producer"], record["commit"], signer, name)
        shared = Shared(Entry(**fields, producer=producer), record["sizes"], envelope)
        if shared.entry.name != name:
            raise Damaged("an Entry lies under another's name")
        if all(
            re.fullmatch("[0-9a-f]{64}", each) and operator.index(shared.sizes[each]) >= 0
            for each in (*shared.entry.blobs, shared.entry.action)
        ):
            return shared
    except (LookupError, TypeError, ValueError):
        pass
    raise Damaged("an Entry cannot be read")


def put(
    bucket: Bucket, entry: Entry, sizes: dict[str, int], by: str, commit: str | None, secret: str
) -> None:
    """Its Blobs are in the remote by now."""
    record = entry._asdict() | {"project": "", "producer": by, "commit": commit, "sizes": sizes}
    envelope = keys.sign(secret, record)
    bucket.once(lambda path: bucket.put(path, envelope), f"{ENTRIES}/{entry.name}")


def renew(bucket: Bucket, shared: Shared) -> None:
    """Makes it as young as a new one, for the gc of any release. Write its lists after this."""
    bucket.once(lambda path: bucket.put(path, shared.envelope), f"{ENTRIES}/{shared.entry.name}")


@contextlib.contextmanager
def in_use(bucket: Bucket, name: str) -> Iterator[None]:
    """Tells gc of a hit meanwhile, if this reader may write.

    Only a pusher renews the Entry itself: a reader could bring back one that was just withdrawn.
    """
    wait = bucket.aside(lambda: bucket.put(f"{LISTS}/{USED}{name}", b""))
    yield
    wait(_MARK_SECONDS)


def withdraw(bucket: Bucket, name: str) -> bool:
    return bucket.once(bucket.delete, f"{ENTRIES}/{name}")


def listed(bucket: Bucket, lists: Iterable[str], folder: str = LISTS) -> list[list[str]]:
    """For each list, the names on it, newest first."""
    return list(bucket.each(lambda each: _names(bucket, f"{folder}/{each}"), lists))


def answers_anything(bucket: Bucket) -> bool:
    """As a sign-in page does, or a web application under the wrong URL."""
    try:
        absent = f"{LISTS}/key-{0:064}"
        return bucket.once(lambda path: bucket.get(path, _MOST_BYTES), absent) is not None
    except Damaged:
        return True


def enlist(bucket: Bucket, name: str, lists: Sequence[str], folder: str = LISTS) -> None:
    """Not every server can write conditionally, so it reads again to see if a rival undid it.

    It writes even a list that has the name, since gc drops the lists that are older than Entries.
    """

    def add(each: str) -> None:
        for attempt in range(_TRIES):
            names = _names(bucket, f"{folder}/{each}")
            if attempt and name in names:
                return
            names = [*dict.fromkeys([name, *names])][:_PER_LIST]
            bucket.put(f"{folder}/{each}", "\n".join(names).encode())

    list(bucket.each(add, lists))


def _names(bucket: Bucket, path: str) -> list[str]:
    try:
        text = bucket.get(path, _MOST_BYTES) or b""
    except Damaged:
        return []
    # A pusher writes these back, so nothing is picked out of a file that is not a list.
    names = text.decode("latin-1").split()
    return names[:_PER_LIST] if all(re.fullmatch(NAME, name) for name in names) else []
