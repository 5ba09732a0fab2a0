"""Shared Steps: those of one pushed build, which are found and signed together.

    records/ENTRY    a signed Record. It names its Catalog by Digest, and that names all else
    lists/HASH       the newest Records of an Action or a project. They are unsigned hints
    blobs/DIGEST-N   Catalogs and packs, in parts like any Blob

They lie apart from the Entries, since the gc of release 0.1.0 removes every Blob under `v1/` that
no Entry names. Any object may be missing at any time, which costs only the Steps that need it.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from cachesvc.remote import blobs, keys
from cachesvc.remote.bucket import Bucket
from cachesvc.source.digest import digest_of, encode
from cachesvc.store.blobs import Damaged

RECORDS, LISTS, BLOBS = "steps/v1/records", "steps/v1/lists", "steps/v1/blobs"
_PURPOSE = b"cachesvc shared steps 1\0"
_MOST_RECORD_BYTES = 1 << 20  # a choice, far above the size of any Record
_MOST_CATALOG_BYTES = 256 << 20  # a choice, to bound memory: about 500,000 Steps
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Record(NamedTuple):
    """Enough to choose among builds. The samples are hints for that."""

    name: str  # of the build's Entry
    salt: str  # of its Steps' keys
    command: str  # a name for what it ran
    lists: list[str]
    programs: list[str]  # those of its Steps
    sources: list[
        tuple[str, str, int]
    ]  # a path, the start of its Digest, and how many it stands for
    host: dict[str, str]  # Observations
    catalog: str
    catalog_size: int


class Pack(NamedTuple):
    """Blobs, one after another. A large Blob is a pack of its own, with the same Digest."""

    digest: str
    members: list[tuple[str, int]]  # each with its size

    @property
    def size(self) -> int:
        return sum(size for _, size in self.members)


class SharedStep(NamedTuple):
    key: str
    name: str  # of its Blob, as in store/steps.py
    outside: str
    contents: list[str]  # the Digests of what it wrote
    readers: list[int]  # the Steps that read a file of it


class Catalog(NamedTuple):
    """Steps are numbered in the order in which they began."""

    steps: list[SharedStep]
    sources: list[tuple[str, str, list[int]]]  # a path, its Digest, and the Steps that read it
    descriptions: list[Pack]  # of the Steps' own Blobs and their Observations of the host
    contents: list[Pack]
    missed: Sequence[str]  # as in UsedSteps. No Step observes these, so a replay hides them

    def sizes(self) -> dict[str, int]:
        return {pack.digest: pack.size for pack in (*self.descriptions, *self.contents)}


def get(bucket: Bucket, name: str, trusted: Collection[str] | None) -> tuple[str, Record] | None:
    """With its signer. Raises Damaged or Untrusted."""
    envelope = bucket.get(f"{RECORDS}/{name}", _MOST_RECORD_BYTES)
    if envelope is None:
        return None
    try:
        signer, fields = keys.verified(envelope, trusted, _PURPOSE)
        record = Record(*(fields[field] for field in Record._fields))
        is_sized = 0 < record.catalog_size <= _MOST_CATALOG_BYTES
        if record.name == name and is_sized and re.fullmatch("[0-9a-f]{64}", record.catalog):
            return signer, record
    except (Damaged, *_UNREADABLE):
        pass
    raise Damaged("their record was altered")


def put(bucket: Bucket, record: Record, secret: str) -> None:
    """Its Blobs are in the remote by now."""
    envelope = keys.sign(secret, record._asdict(), _PURPOSE)
    bucket.once(lambda path: bucket.put(path, envelope), f"{RECORDS}/{record.name}")


def catalog_from(data: bytes) -> Catalog:
    try:
        steps, sources, descriptions, contents, missed = json.loads(data)
        descriptions, contents = ([Pack(*p) for p in some] for some in (descriptions, contents))
        return Catalog([SharedStep(*s) for s in steps], sources, descriptions, contents, missed)
    except _UNREADABLE:
        raise Damaged("their catalog cannot be read") from None


def catalog_of(bucket: Bucket, record: Record) -> Catalog:
    return catalog_from(blobs.read(bucket, record.catalog, record.catalog_size, BLOBS))


def grouped(members: Iterable[tuple[str, str, int]], usual: int) -> Iterator[list[tuple[str, int]]]:
    """The members of packs of about the `usual` size, from a label, Digest and size for each.

    A pack ends where a label's hash says so. An edit therefore changes only the packs that it
    reaches, and the next push need not send the others.
    """
    pack, filled = list[tuple[str, int]](), 0
    for label, digest, size in sorted(members):
        if size >= usual // 2:
            yield [(digest, size)]
            continue
        pack.append((digest, size))
        filled += size
        if int(digest_of(encode(label))[:8], 16) % usual < size or filled >= 3 * usual:
            yield pack
            pack, filled = [], 0
    if pack:
        yield pack


def unpacked(pack: Pack, data: bytes) -> Iterator[tuple[str, bytes]]:
    start = 0
    for digest, size in pack.members:
        member, start = data[start : start + size], start + size
        if digest_of(member) != digest:
            raise Damaged(f"Blob {digest[:12]} was altered")
        yield digest, member


def readable(bucket: Bucket, names: Sequence[str]) -> list[Record]:
    """Those that are sound, whoever signed them."""

    def read(name: str) -> Record | None:
        try:
            found = get(bucket, name, None)
        except Damaged:
            return None
        return found and found[1]

    return [*filter(None, bucket.each(read, names))]


def withdraw(bucket: Bucket, name: str) -> bool:
    """Also the Records of the project's other builds that hold one of the same Steps."""

    def steps_of(record: Record) -> set[str]:
        try:
            return {step.name for step in catalog_of(bucket, record).steps}
        except Damaged:
            return set()

    doomed = {name}
    for own in readable(bucket, [name]):
        spoilt = steps_of(own)
        names = [each.name for each in bucket.listing(RECORDS)] if spoilt else []
        others = (r for r in readable(bucket, names) if {*r.lists}.intersection(own.lists))
        doomed.update(each.name for each in others if spoilt & steps_of(each))
    return any([*bucket.each(bucket.delete, [f"{RECORDS}/{each}" for each in doomed])])
