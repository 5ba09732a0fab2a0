"""Sources that came from another machine: their Blobs, and the last few Trees."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from analyzers.magic import HEAD, is_compiled
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.source import delta
from cachesvc.source.tree import Folder, Node
from cachesvc.store import disk
from cachesvc.store.blobs import Blobs

_MOST_TREES = 16  # a choice: a few for each of a user's checkouts, all held in memory
_MOST_PIN_BYTES = 1 << 16  # a choice: a file that pins a version has only a few lines


class Upload(NamedTuple):
    """A checkout that is not on this machine. `root` stands in for its folder."""

    root: str
    tree: Folder
    blobs: str  # the folder that holds its files by Digest
    fetch: Callable[[str], None] | None = None  # puts one there, if they are not there already


class Uploads:
    """One user's. A Tree that it remembers has all its Blobs. Trees are not kept over a restart."""

    def __init__(self, folder: str, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        for name in ("checkouts", "incoming"):
            disk.remove(f"{folder}/{name}")
        for name in ("checkouts", "incoming", "blobs"):
            os.makedirs(f"{folder}/{name}", 0o700, exist_ok=True)
        self.blobs = Blobs(f"{folder}/blobs", f"{folder}/incoming", self._count_bytes)
        self._lock = threading.RLock()
        self._used = sum(_cost(each.stat().st_size) for each in os.scandir(self.blobs.folder))
        self._trees: dict[tuple[str, str], Folder] = {}  # by checkout and Digest, oldest first
        self.last_use = os.stat(self.blobs.folder).st_mtime

    @property
    def used_bytes(self) -> int:
        return self._used

    def evict(self, until: float) -> None:
        """Removes everything, unless some of it was used after that moment."""
        with self._lock:
            if self.last_use <= until:
                while self._trees:
                    self._forget_oldest()
                for entry in list(os.scandir(self.blobs.folder)):
                    os.unlink(entry.path)
                self._used = 0

    def get(self, checkout: str, digest: str) -> Upload | None:
        self.last_use = time.time()
        tree = self._trees.get((checkout, digest))
        return Upload(self.root(checkout), tree, self.blobs.folder) if tree else None

    def offer(self, checkout: str, tree: Folder, new: Iterable[Node]) -> dict[str, int]:
        """Remembers the Tree, or else gives the sizes of the Blobs that it still lacks.

        `new` has its files that are not in a remembered Tree.
        """
        root = self.root(checkout)
        with self._lock:
            self.last_use = time.time()
            missing = {node.content: node.size for node in new if not self._has(node)}
            if missing:
                self._make_room(tree, sum(map(_cost, missing.values())))
                return missing
            self._trees.pop((checkout, tree.digest), None)
            self._trees[checkout, tree.digest] = tree
            while len(self._trees) > _MOST_TREES:
                self._forget_oldest()
            self._write_pins(root, tree)
        return {}

    def check_room(self, size: int) -> None:
        if self._used + size > self._most_bytes:
            raise self._too_large()

    def root(self, checkout: str) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,79}", checkout, re.ASCII):
            raise CachesvcError("bad_upload", "That is not the name of a checkout.")
        return f"{self._folder}/checkouts/{checkout}"

    def _has(self, node: Node) -> bool:
        try:
            with open(self.blobs.path(node.content), "rb") as file:
                found = os.fstat(file.fileno()).st_size, is_compiled(file.read(HEAD))
        except FileNotFoundError:
            return False
        if found == (node.size, node.compiled):
            return True
        if self.blobs.is_sound(node.content):
            raise CachesvcError("bad_upload", f"Blob {node.content[:12]} is not as the Tree says.")
        return False

    def _write_pins(self, root: str, tree: Folder) -> None:
        os.makedirs(root, exist_ok=True)
        pins = pins_of(tree)
        for name in {*os.listdir(root)} - pins.keys():
            disk.remove(f"{root}/{name}")
        for name, node in pins.items():
            disk.write_whole(f"{root}/{name}", self.blobs.get(node.content))

    def _make_room(self, tree: Folder, needed: int) -> None:
        if self._used + needed <= self._most_bytes:
            return
        own = {node.content: node.size for node in delta.files_in(tree)}
        if sum(map(_cost, own.values())) > self._most_bytes:
            raise self._too_large()
        while True:
            kept = {node.content for each in self._trees.values() for node in delta.files_in(each)}
            self._used = 0
            for entry in list(os.scandir(self.blobs.folder)):
                if entry.name in kept or entry.name in own:
                    self._used += _cost(entry.stat().st_size)
                else:
                    os.unlink(entry.path)
            if self._used + needed <= self._most_bytes or not self._trees:
                return
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        checkout, _ = oldest = next(iter(self._trees))
        del self._trees[oldest]
        if all(name != checkout for name, _ in self._trees):
            disk.remove(self.root(checkout))

    def _count_bytes(self, size: int) -> None:
        with self._lock:
            self.check_room(_cost(size))
            self._used += _cost(size)

    def _too_large(self) -> CachesvcError:
        return CachesvcError(
            "upload_too_large",
            f"The sources pass the {format_size(self._most_bytes)} that the server keeps for you.",
            hint="Name what the build does not need in `exclude` in cachesvc.toml.",
        )


def pins_of(tree: Folder) -> dict[str, Node]:
    """Version managers read files such as .python-version from the checkout's own folder."""
    return {
        name: node
        for name, node in tree.nodes.items()
        if re.fullmatch(r"\.[\w-]+-versions?|\.nvmrc|rust-toolchain(\.toml)?", name)
        if node.is_file and node.size <= _MOST_PIN_BYTES
    }


def _cost(size: int) -> int:
    return disk.blocks(size or 1)
