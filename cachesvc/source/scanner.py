"""Walk a checkout and hash the files whose Stamps have changed.

Each folder has one remembered record, so an unchanged folder costs one comparison:

    record = Digest of the names (64 bytes), count (4 bytes), a Stamp for each name, listing
"""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import NO_STAMP, STAMP, digest_of, is_settled
from cachesvc.source.selection import Entry, Scope, Selection
from cachesvc.source.tree import Folder, Node, decode_listing, encode_listing, join

MAX_DEPTH = 200  # a choice: a walk recurses, and must stay within Python's limit of 1,000 frames
MAX_FILES = 5_000_000  # a choice, so that a wrong root ends in an error and not in a lack of memory
_HEADER = 64 + 4  # a record's Digest and count
# The files that wait to be hashed together. A choice: enough to keep several workers busy, and few
# enough to bound the memory of a first scan.
_BATCH = 25_000


class Visit:
    """A folder as a walk found it. A later walk may reuse it without reading the folder."""

    __slots__ = ("children", "files", "folder", "is_built", "is_kept", "scope", "stamps")

    def __init__(self, scope: Scope, is_kept: bool) -> None:
        self.scope = scope
        self.is_kept = is_kept  # even if it is empty
        self.files = b""  # their listing
        self.stamps = b""
        self.children: dict[str, Visit] = {}
        self.folder: Folder | None = None
        self.is_built = False


class _Unhashed(NamedTuple):
    visit: Visit
    folder: str
    stamps: dict[str, bytes]
    nodes: dict[str, Node]  # those that are known


class Scanner:
    """One walk. `recall` gives the record of a folder, and `learned` holds the new records."""

    def __init__(self, selection: Selection, recall: Callable[[str], bytes | None]) -> None:
        self.learned: dict[str, bytes] = {}
        self._selection = selection
        self._recall = recall
        self._started = time.time_ns()
        self._file_count = 0
        self._unhashed: list[_Unhashed] = []
        self._to_hash: list[tuple[str, int]] = []

    def scan(self, before: Visit | None = None) -> tuple[Folder, Visit | None]:
        try:
            top = self._visit("", self._selection.top_scope(), before)
            self._hash()
        except OSError as error:
            raise CachesvcError(
                "unreadable_source",
                f"Cannot read {error.filename}: {error.strerror}.",
                hint="Make it readable, or name it in .gitignore or `exclude` in cachesvc.toml.",
            ) from error
        return (top and _folder_of(top)) or Folder(b"", {}), top

    def _visit(self, path: str, scope: Scope, before: Visit | None) -> Visit | None:
        """A plain walk has no use for `before`. One that is told of changes has."""
        absolute = os.path.join(self._selection.root, path) if path else self._selection.root
        try:
            with os.scandir(absolute) as listed:
                choice = self._selection.choose(path, scope, listed)
        except (FileNotFoundError, NotADirectoryError):
            return None
        self._file_count += len(choice.files)
        if self._file_count > MAX_FILES or path.count("/") >= MAX_DEPTH:
            raise CachesvcError(
                "tree_too_large",
                f"The project passes {MAX_FILES:,} files or {MAX_DEPTH} levels at {path[:200]}.",
                hint="Name what the build does not need in `exclude` in cachesvc.toml.",
            )
        visit = Visit(scope, choice.kept_when_empty)
        if choice.files:
            self._list(visit, absolute, choice.files)
        self._listed(path, choice.files)
        earlier = before.children if before else {}
        for name, inner in choice.folders.items():
            if child := self._visit(join(path, name), inner, earlier.get(name)):
                visit.children[name] = child
        return visit

    def _listed(self, path: str, files: list[Entry]) -> None:
        """A folder's own names have been read, and its subfolders come next."""

    def _list(self, visit: Visit, folder: str, entries: list[Entry]) -> None:
        names, stamps = [entry.name for entry in entries], _stamps(entries)
        record = self._recall(folder) or b""
        head = _head(names, stamps)
        visit.stamps = head[_HEADER:]
        if record.startswith(head) and NO_STAMP not in stamps:
            visit.files = record[len(head) :]
            return
        known, nodes = _known(record), {}
        for name, stamp in zip(names, stamps, strict=True):
            if stamp != NO_STAMP and name in known and known[name][0] == stamp:
                nodes[name] = known[name][1]
            else:
                self._to_hash.append((f"{folder}/{name}", STAMP.unpack(stamp)[0]))
        self._unhashed.append(
            _Unhashed(visit, folder, dict(zip(names, stamps, strict=True)), nodes)
        )
        if len(self._to_hash) >= _BATCH:
            self._hash()

    def _hash(self) -> None:
        if not self._unhashed:
            return
        from cachesvc.source.hashing import nodes_of

        hashed = nodes_of(self._to_hash)
        for visit, folder, stamps, known in self._unhashed:
            nodes = {
                name: node
                for name in stamps
                if (node := known.get(name) or hashed.get(f"{folder}/{name}"))
            }
            vouched = [
                s if is_settled(s := stamps[name], self._started) else NO_STAMP for name in nodes
            ]
            visit.files = encode_listing(nodes.items())
            self.learned[folder] = _head(list(nodes), vouched) + visit.files
        self._unhashed, self._to_hash = [], []


class PartScanner(Scanner):
    """A walk that enters only the `wanted` folders, and takes the rest from an `earlier` Tree."""

    def __init__(
        self,
        selection: Selection,
        recall: Callable[[str], bytes | None],
        earlier: Folder,
        wanted: Callable[[str], bool],
    ) -> None:
        super().__init__(selection, recall)
        self._earlier, self._wanted = earlier, wanted

    def _visit(self, path: str, scope: Scope, before: Visit | None) -> Visit | None:
        known = None if self._wanted(path) else self._earlier.folder(path)
        if known is None:
            return super()._visit(path, scope, before)
        visit = Visit(scope, is_kept=True)
        visit.folder, visit.is_built = known, True
        return visit


def _folder_of(visit: Visit) -> Folder | None:
    if not visit.is_built:
        folders = {
            name: inner for name, each in visit.children.items() if (inner := _folder_of(each))
        }
        if visit.files or folders or visit.is_kept:
            visit.folder = Folder(visit.files, folders)
        visit.is_built = True
    return visit.folder


def _stamps(entries: list[Entry]) -> list[bytes]:
    stamps, pack = [], STAMP.pack
    for entry in entries:
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            stamps.append(NO_STAMP)
        else:  # stamp_of, without the call: this loop is most of a large hit
            stamps.append(
                pack(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            )
    return stamps


def _head(names: list[str], stamps: list[bytes]) -> bytes:
    digest = digest_of(os.fsencode("\0".join(names))).encode()
    return digest + len(names).to_bytes(4, "little") + b"".join(stamps)


def _known(record: bytes) -> dict[str, tuple[bytes, Node]]:
    end = _HEADER + STAMP.size * int.from_bytes(record[_HEADER - 4 : _HEADER], "little")
    starts = range(_HEADER, end, STAMP.size)
    return {
        name: (record[start : start + STAMP.size], node)
        for start, (name, node) in zip(starts, decode_listing(record[end:]).items(), strict=True)
    }
