"""Sources that a viewer shows to a server, which holds them in memory and only for a moment.

A client sends its sources before it says what it wants of them, so a tool that reads one needs them
held in between. Only what a call reads is written down, and only until that call ends.
"""

import contextlib
import io
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import digest_of
from cachesvc.source.tree import Folder, Node
from cachesvc.store import disk
from cachesvc.store.blobs import Damaged
from cachesvc.store.uploads import Upload, frames

_MOST_BYTES = 64 << 20  # a choice: as much as one call's list of files may take
_MOST_FILE_BYTES = 1 << 20  # no larger one is served, and only a lockfile is read
_MOST_TREES = 4  # a choice: one for each of a user's agents


class _Shown(NamedTuple):
    tree: Folder
    sizes: dict[str, int]  # by Digest, of the files that are wanted
    files: dict[str, bytes]  # those that have come


class ShownSources:
    """One user's. `scratch` is a folder for the files that calls read."""

    def __init__(self, scratch: str) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        self._held: dict[tuple[str, str], _Shown] = {}  # by checkout and Digest, oldest first

    def tree(self, checkout: str, digest: str) -> Folder | None:
        shown = self._held.get((checkout, digest))
        return shown.tree if shown else None

    def offer(self, checkout: str, tree: Folder, new: Iterable[Node]) -> set[str]:
        """Gives the Digests that it wants and lacks. A client sends only those that are `new`."""
        sizes = _wanted(tree)
        with self._lock:
            files = {
                digest: data
                for each in self._held.values()
                for digest, data in each.files.items()
                if sizes.get(digest) == len(data)
            }
            self._held.pop((checkout, tree.digest), None)
            self._held[checkout, tree.digest] = _Shown(tree, sizes, files)
            while len(self._held) > _MOST_TREES or sum(self._sizes().values()) > _MOST_BYTES:
                del self._held[next(iter(self._held))]
        return {node.content for node in new if node.content in sizes} - files.keys()

    def most_bytes(self) -> int:
        """The length of a stream of all the files that are wanted."""
        with self._lock:
            return frames.length((digest, size, "") for digest, size in self._sizes().items())

    def take(self, stream: bytes) -> None:
        frames.unpack(io.BytesIO(stream), self)

    def put_chunks(self, digest: str, chunks: Iterable[bytes]) -> None:
        data = b"".join(chunks)
        if digest_of(data) != digest:
            raise Damaged(f"Blob {digest[:12]} was altered")
        with self._lock:
            for each in self._held.values():
                if each.sizes.get(digest) == len(data):
                    each.files[digest] = data

    @contextlib.contextmanager
    def lent(self, checkout: str, digest: str, root: str) -> Iterator[Upload | None]:
        """For one call."""
        shown = self._held.get((checkout, digest))
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:

            def write(digest: str) -> None:
                if shown is None or digest not in shown.files:
                    message = (
                        "That needs a file beyond the 64 MiB of sources that a viewer may show."
                    )
                    raise CachesvcError("forbidden", message, hint="Use a builder's token.")
                disk.write_whole(f"{folder}/{digest}", shown.files[digest])

            yield Upload(root, shown.tree, folder, write) if shown else None

    def forget(self) -> None:
        with self._lock:
            self._held.clear()

    def _sizes(self) -> dict[str, int]:
        return {d: size for each in self._held.values() for d, size in each.sizes.items()}


def _wanted(tree: Folder) -> dict[str, int]:
    """The shallowest first, as those describe the project."""
    sizes: dict[str, int] = {}
    room, folders = _MOST_BYTES, [tree]
    for folder in folders:
        folders += folder.folders.values()
        for name, node in folder.nodes.items():
            is_read = node.size <= _MOST_FILE_BYTES or "lock" in name or name == "go.sum"
            if node.is_file and is_read and node.size <= room and node.content not in sizes:
                sizes[node.content] = node.size
                room -= node.size
    return sizes
