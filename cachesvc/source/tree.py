"""The Tree: a Merkle tree of folders, each named by the Digest of its listing.

listing = (name NUL kind NUL size NUL content NUL)*     files and links by name, then folders
kind    = "f" file | "x" executable | "l" link | "d" folder, then "c" if the file is compiled
content = a Digest, or the target of a link
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from cachesvc.source.digest import Content, Digest, digest_of

FILE, EXECUTABLE, LINK, FOLDER = "f", "x", "l", "d"
_ENDING_LENGTH = 4  # a choice: names share endings this short, so a listing takes few searches


class Node(NamedTuple):
    kind: str
    content: str
    size: int = 0
    compiled: bool = False

    @property
    def is_file(self) -> bool:
        return self.kind in (FILE, EXECUTABLE)


def file_node(content: Content, mode: int) -> Node:
    kind = EXECUTABLE if mode & 0o100 and sys.platform != "win32" else FILE
    return Node(kind, content.digest, content.size, content.compiled)


def encode_listing(nodes: Iterable[tuple[str, Node]]) -> bytes:
    return os.fsencode(
        "".join(
            f"{name}\0{node.kind}{'c' if node.compiled else ''}\0{node.size}\0{node.content}\0"
            for name, node in nodes
        )
    )


def decode_listing(listing: bytes) -> dict[str, Node]:
    fields = iter(os.fsdecode(listing).split("\0")[:-1])
    return {
        name: Node(kind[0], content, int(size), len(kind) > 1)
        for name, kind, size, content in zip(fields, fields, fields, fields, strict=True)
    }


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, outermost first, without the top."""
    end = path.find("/")
    while end > 0:
        yield path[:end]
        end = path.find("/", end + 1)


class Folder:
    """An immutable folder. Its listing is decoded only when somebody looks inside."""

    __slots__ = ("_named", "_nodes", "digest", "file_count", "folders", "listing")

    def __init__(self, files: bytes, folders: dict[str, "Folder"]) -> None:
        self.folders = folders
        self.listing = files + encode_listing(
            (name, Node(FOLDER, folder.digest)) for name, folder in sorted(folders.items())
        )
        self.digest: Digest = digest_of(self.listing)
        self.file_count: int = files.count(0) // 4 + sum(f.file_count for f in folders.values())
        self._nodes: dict[str, Node] | None = None
        self._named: tuple[object, tuple[str, ...]] = None, ()

    @property
    def nodes(self) -> dict[str, Node]:
        if self._nodes is None:
            self._nodes = decode_listing(self.listing)
        return self._nodes

    def folder(self, path: str) -> "Folder | None":
        found: Folder | None = self
        for name in path.split("/") if path else ():
            if found is None:
                break
            found = found.folders.get(name)
        return found

    def named(self, wanted: frozenset[str], depth: int) -> tuple[str, ...]:
        """The paths with one of these names, at most `depth` folders down; at any, if negative.

        Every request asks the same of a watched Tree, so the last bounded answer is kept.
        """
        question, found = self._named
        if question != (wanted, depth):
            # A listing is decoded only if it holds the end of a name, which is quick to search for.
            may_hold = any(ending in self.listing for ending in _endings(wanted))
            found = tuple(sorted(wanted & self.nodes.keys())) if may_hold else ()
            for name, inner in sorted(self.folders.items()) if depth else ():
                if below := inner.named(wanted, depth - 1):
                    found += tuple(f"{name}/{path}" for path in below)
            if depth >= 0:
                self._named = (wanted, depth), found
        return found

    def find(self, path: str) -> Node | None:
        """The Node at a relative path. Links on the way are not followed."""
        if not path:
            return Node(FOLDER, self.digest)
        above, _, name = path.rpartition("/")
        parent = self.folder(above)
        return parent.nodes.get(name) if parent else None


@lru_cache(maxsize=8)  # a choice: only a few sets of names are ever asked for
def _endings(names: frozenset[str]) -> set[bytes]:
    return {os.fsencode(name[-_ENDING_LENGTH:]) + b"\0" for name in names}


class Change(NamedTuple):
    path: str
    old: Node | None
    new: Node | None


def changes(
    old: str | None, new: Folder, load: Callable[[str], bytes], path: str = ""
) -> Iterator[Change]:
    """What differs from the folder with Digest `old`, whose listings `load` gives.

    Equal folders are skipped unread. A new folder comes before all that it holds, and a folder
    that is gone comes alone.
    """
    if old == new.digest:
        return
    before = decode_listing(load(old)) if old else {}
    after = decode_listing(new.listing)
    for name, node in before.items():
        if name not in after:
            yield Change(join(path, name), node, None)
    for name, node in after.items():
        previous = before.get(name)
        if previous == node:
            continue
        was_folder = previous.content if previous and previous.kind == FOLDER else None
        if not (was_folder and node.kind == FOLDER):
            yield Change(join(path, name), previous, node)
        if node.kind == FOLDER:
            yield from changes(was_folder, new.folders[name], load, join(path, name))
