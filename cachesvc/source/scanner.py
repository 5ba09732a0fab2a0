"""Walk a checkout and hash the files whose Stamps have changed.

Each folder has one remembered record, so an unchanged folder costs one comparison:

    record = Digest of the names (64 bytes), count (4 bytes), a Stamp for each name, listing
"""

import os
import time
from collections.abc import Callable

from cachesvc.errors import CachesvcError
from cachesvc.source.digest import NO_STAMP, STAMP, digest_of, is_settled, read_file
from cachesvc.source.selection import Entry, Scope, Selection
from cachesvc.source.tree import (
    LINK,
    Folder,
    Node,
    decode_listing,
    encode_listing,
    file_node,
    join,
)

MAX_DEPTH = 200
MAX_FILES = 5_000_000
_HEADER = 68


class Scanner:
    """One walk. `recall` gives the record of a folder, and `learned` holds the new records."""

    def __init__(self, selection: Selection, recall: Callable[[str], bytes | None]) -> None:
        self.learned: dict[str, bytes] = {}
        self._selection = selection
        self._recall = recall
        self._started = time.time_ns()
        self._seen = 0

    def scan(self) -> Folder:
        try:
            return self._folder("", self._selection.top_scope()) or Folder(b"", {})
        except OSError as error:
            raise CachesvcError(
                "unreadable_source",
                f"Cannot read {error.filename}: {error.strerror}.",
                hint="Make it readable, or name it in .gitignore or `exclude` in cachesvc.toml.",
            ) from error

    def _folder(self, path: str, scope: Scope) -> Folder | None:
        absolute = os.path.join(self._selection.root, path) if path else self._selection.root
        try:
            with os.scandir(absolute) as listed:
                choice = self._selection.choose(path, scope, listed)
        except (FileNotFoundError, NotADirectoryError):
            return None
        self._seen += len(choice.files)
        if self._seen > MAX_FILES or path.count("/") >= MAX_DEPTH:
            raise CachesvcError(
                "tree_too_large",
                f"The project passes {MAX_FILES:,} files or {MAX_DEPTH} levels at {path[:200]}.",
                hint="Name what the build does not need in `exclude` in cachesvc.toml.",
            )
        files = self._listing(absolute, choice.files) if choice.files else b""
        folders = {
            name: folder
            for name, inner in choice.folders.items()
            if (folder := self._folder(join(path, name), inner))
        }
        return Folder(files, folders) if files or folders or choice.kept_when_empty else None

    def _listing(self, folder: str, entries: list[Entry]) -> bytes:
        stamps = _stamps(entries)
        record = self._recall(folder) or b""
        head = _head([entry.name for entry in entries], stamps)
        if record.startswith(head) and NO_STAMP not in stamps:
            return record[len(head) :]
        known = _known(record)
        nodes, vouched = {}, []
        for entry, stamp in zip(entries, stamps, strict=True):
            old_stamp, node = known.get(entry.name, (NO_STAMP, None))
            if stamp != old_stamp or stamp == NO_STAMP:
                node = _read(entry)
            if node:
                nodes[entry.name] = node
                vouched.append(stamp if is_settled(stamp, self._started) else NO_STAMP)
        listing = encode_listing(nodes.items())
        self.learned[folder] = _head(list(nodes), vouched) + listing
        return listing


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


def _known(record: bytes) -> dict[str, tuple[bytes, Node | None]]:
    end = _HEADER + STAMP.size * int.from_bytes(record[_HEADER - 4 : _HEADER], "little")
    starts = range(_HEADER, end, STAMP.size)
    return {
        name: (record[start : start + STAMP.size], node)
        for start, (name, node) in zip(starts, decode_listing(record[end:]).items(), strict=True)
    }


def _read(entry: Entry) -> Node | None:
    try:
        if entry.is_symlink():
            return Node(LINK, os.readlink(entry.path))
        return file_node(read_file(entry.path), entry.stat(follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return None
