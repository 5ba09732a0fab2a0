"""Tell which objects another is useless without, so that eviction leaves no half of a result.

A cachesvc client that finds an Entry without its Blobs leaves the remote alone for minutes, and
Bazel starts its build again.
"""

import contextlib
import re
import threading
from itertools import islice

from cachesvc.remote import blobs, entries
from cachesvc.remote.bucket import Bucket
from cachesvc.server.cache.objects import Objects, Upload
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import details_from

REMOTE = "remote/"
_ENTRY = re.compile(f"{REMOTE}{entries.ENTRIES}/({entries.NAME})")
_ACTION = re.compile("(cache/.+/)ac/[0-9a-f]{64}")
# A Digest of Bazel's Remote Execution API in protobuf: the field that holds it, its length, and
# its own field 1, of 64 characters. Field 3 of an OutputDirectory is that of a Tree.
_DIGEST, _TREE_FIELD = re.compile(rb"(.).\x0a\x40([0-9a-f]{64})", re.S), b"\x1a"
_MOST_BYTES = 32 << 20  # a choice, to bound memory: a list of over 100,000 outputs
_MOST_PARTS = 200_000  # the same, since an Entry may claim any size
_UNREADABLE = (Damaged, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def of(objects: Objects, upload: Upload) -> set[str]:
    """None for an object that cannot be understood, which is stored all the same."""
    entry, action = _ENTRY.fullmatch(upload.name), _ACTION.fullmatch(upload.name)
    if not (entry or action) or upload.size > _MOST_BYTES:
        return set()
    with open(upload.path, "rb") as file:
        data = file.read()
    if action:
        return _of_action(objects, f"{action[1]}cas/", data)
    assert entry
    return _of_entry(_Arriving(objects, upload.name, data), entry[1])


def are_used_with(name: str) -> bool:
    """Bazel counts on an action's outputs without asking for them. An Entry is read by every
    look-up near it and by `gc --remote`, so that says nothing of its Blobs."""
    return bool(_ACTION.fullmatch(name))


def _of_action(objects: Objects, folder: str, data: bytes) -> set[str]:
    found = _DIGEST.findall(data)
    for tree in {digest for field, digest in found if field == _TREE_FIELD}:
        found += _DIGEST.findall(_read(objects, folder + tree.decode(), _MOST_BYTES) or b"")
    # Bazel sends outputs before their action. What it did not send, such as a folder inside a
    # Tree, it will not ask for.
    return {name for _, digest in found if objects.find(name := folder + digest.decode())}


def _of_entry(bucket: Bucket, name: str) -> set[str]:
    paths: set[str] = set()
    with contextlib.suppress(*_UNREADABLE):
        shared = entries.get(bucket, name, None)
        assert shared
        paths.update(islice(blobs.paths(shared.sizes), _MOST_PARTS))
        if (size := shared.sizes[shared.entry.details]) <= _MOST_BYTES:
            outputs = details_from(blobs.read(bucket, shared.entry.details, size)).outputs
            sizes = {node.content: node.size for node in outputs.values() if node.is_file}
            paths.update(islice(blobs.paths(sizes), _MOST_PARTS))
    return {REMOTE + path for path in paths}


class _Arriving(Bucket):
    """The remote as a reader will see it once the upload is there."""

    def __init__(self, objects: Objects, name: str, data: bytes) -> None:
        super().__init__("", 60, threading.Event(), writes=False)
        self._objects, self._name, self._data = objects, name, data

    def get(self, path: str, most: int) -> bytes | None:
        name = REMOTE + path
        return self._data if name == self._name else _read(self._objects, name, most)


def _read(objects: Objects, name: str, most: int) -> bytes | None:
    if not (opened := objects.open(name)):
        return None
    with opened[1] as file:
        return file.read(most)
