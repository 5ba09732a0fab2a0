"""What is known of files, remembered for as long as their Stamps stay the same."""

import json
import os
import stat
import time
from collections.abc import Iterable

from cachesvc.source import git
from cachesvc.source.digest import (
    NO_STAMP,
    STAMP,
    STAMPS_VOUCH,
    encode,
    is_settled,
    name_for,
    read_file,
    stamp_of,
)
from cachesvc.source.tree import (
    FOLDER,
    LINK,
    Node,
    decode_listing,
    encode_listing,
    file_node,
)
from cachesvc.store.index import Index

PREFIX = "stamp/"
# Choices that bound the memory of a resident process. What is dropped is still in the index.
_MAX_IN_MEMORY = 50_000
_MAX_REPOSITORIES = 64

Name = tuple[str, bool, bool]  # in a folder, with whether it is a link and whether it is a folder


class Stamps:
    """Safe between threads: each remembered value is checked against a fresh Stamp."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._nodes: dict[str, tuple[bytes, Node]] = {}
        self._tracked: dict[str, tuple[bytes, git.Tracked]] = {}
        self._unsaved: dict[str, bytes] = {}

    def node(self, path: str) -> Node | None:
        """What is at a path of the host, without following a last link."""
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return Node(LINK, os.readlink(path))
            return self.file(path, status) if stat.S_ISREG(status.st_mode) else Node(FOLDER, "")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def file(self, path: str, status: os.stat_result) -> Node:
        stamp = stamp_of(status)
        known = self._nodes.get(path)
        if known and known[0] == stamp:
            return known[1]
        if listing := self.recall("file", path, stamp):
            node = decode_listing(listing)[""]
        else:
            moment = time.time_ns()
            node = file_node(read_file(path), status.st_mode)
            if not is_settled(stamp, moment):
                return node
            self.learn("file", path, stamp, encode_listing([("", node)]))
        self._keep_in_memory(path, stamp, node)
        return node

    def vouch(self, path: str, node: Node, mtime_ns: int) -> None:
        """Remember a file that was just given this time, without waiting for it to settle.

        No later write can bring back a time that was chosen to the nanosecond.
        """
        status = os.lstat(path)
        if STAMPS_VOUCH and status.st_mtime_ns == mtime_ns and status.st_size == node.size:
            self.learn("file", path, stamp_of(status), encode_listing([("", node)]))
            self._keep_in_memory(path, stamp_of(status), node)

    def _keep_in_memory(self, path: str, stamp: bytes, node: Node) -> None:
        if len(self._nodes) >= _MAX_IN_MEMORY:
            self._nodes = {}
        self._nodes[path] = stamp, node

    def tracked(self, repository: str) -> git.Tracked:
        moment = time.time_ns()
        try:
            stamp = stamp_of(os.stat(git.index_path(repository)))
        except OSError:
            return git.Tracked(repository, b"")
        known = self._tracked.get(repository)
        if known and known[0] == stamp:
            return known[1]
        joined = self.recall("git", repository, stamp)
        if joined is None:
            joined = git.read_tracked(repository)
            if not is_settled(stamp, moment):
                return git.Tracked(repository, joined)
            self.learn("git", repository, stamp, joined)
        if len(self._tracked) >= _MAX_REPOSITORIES:
            self._tracked = {}
        self._tracked[repository] = stamp, (tracked := git.Tracked(repository, joined))
        return tracked

    def ignores(self, repository: str) -> git.Ignores:
        """The files of patterns are read each time. Which they are is remembered."""
        variables = git.config_variables()
        subject = encode([repository, variables]).decode()
        record = self.recall("ignores", subject)
        if record is None or not _still_holds(record):
            record = self._ask_git(repository, variables, subject)
        files, ignores_case, loose_stars = json.loads(record.partition(b"\n")[0])
        return git.Ignores(tuple(map(_readable_patterns, files)), ignores_case, loose_stars)

    def _ask_git(self, repository: str, variables: dict[str, str], subject: str) -> bytes:
        """record = the answer (JSON), newline, what it rests on (JSON), newline, its Stamps"""
        from cachesvc.source.gitconfig import ask

        moment = time.time_ns()
        answer = ask(repository, variables)
        stamps = {path: _config_stamp(path) for path in (*answer.read, *answer.could_matter)}
        said = encode([answer.files, answer.ignores_case, answer.loose_stars])
        grounds = encode([list(stamps), answer.search_path])
        record = b"\n".join((said, grounds, b"".join(stamps.values())))
        # Git saw these very files if none was written or removed since it started.
        if all(stamps[path] != NO_STAMP for path in answer.read) and all(
            stamp == NO_STAMP or is_settled(stamp, moment) for stamp in stamps.values()
        ):
            self.learn("ignores", subject, b"", record)
        return record

    def learn_listing(self, digest: str, names: Iterable[Name]) -> None:
        """Keep the names of a folder of the host, of which an Entry holds only the Digest."""
        self.learn("listing", digest, b"", encode(list(names)))

    def listing(self, digest: str) -> set[Name] | None:
        record = self._unsaved.get(_key("listing", digest)) or self.recall("listing", digest)
        return None if record is None else set(map(tuple, json.loads(record)))

    def recall(self, kind: str, path: str, stamp: bytes = b"") -> bytes | None:
        record = self._index.get(_key(kind, path))
        if record is None or (stamp and record[: STAMP.size] != stamp):
            return None
        return record[len(stamp) :]

    def learn(self, kind: str, path: str, stamp: bytes, value: bytes) -> None:
        self._unsaved[_key(kind, path)] = stamp + value

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        self._index.remember(dict(unsaved))


def _still_holds(record: bytes) -> bool:
    _, grounds, stamps = record.split(b"\n", 2)
    paths, search_path = json.loads(grounds)
    is_same_search = search_path in (None, os.environ.get("PATH", ""))
    return is_same_search and b"".join(map(_config_stamp, paths)) == stamps


def _config_stamp(path: str) -> bytes:
    """Only a regular file has one: the times of a `.git` folder or of /dev/null mean nothing."""
    try:
        status = os.stat(path)
    except OSError:
        return NO_STAMP
    return stamp_of(status) if stat.S_ISREG(status.st_mode) else NO_STAMP


def _readable_patterns(path: str) -> bytes:
    try:
        return git.read_patterns(path)
    except OSError:  # git goes on without them too
        return b""


def _key(kind: str, path: str) -> str:
    return f"{PREFIX}{kind}/{name_for(path)}"
