"""Copy out of an archive the files that get a Report, and those that their Reports read.

A copy is named by a number. A member's name is only ever a key, so it cannot lead anywhere.
"""

import errno
import os
import posixpath
import stat
from collections.abc import Iterator

from analyzers import magic
from analyzers.archives import folders, roles, streams
from analyzers.archives.member import Member
from analyzers.contents import MOST_MEMBERS, Allowance, Contents
from analyzers.reading.binary import Binary

_MOST_HOPS = 40  # as many links as Linux follows
_LONGEST_NAME = 4096  # Linux's PATH_MAX
_LONGEST_PROBLEM = 300  # a choice, since a library's message may quote a name twice


class _Stop(Exception):
    """A limit is reached. The message says which."""


def contents(path: str, into: str, allowance: Allowance) -> Contents | None:
    """None if it is no folder and no archive. `into` is an empty folder for the copies."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        return folders.contents(path) if stat.S_ISDIR(mode) else None
    with open(path, "rb") as file:
        walk = streams.walk(Binary(file))
        if walk is None:
            return None
        copier = _Copier(into, allowance)
        try:
            for member in walk.members:
                copier.take(member)
        except (_Stop, *streams.GARBLED) as error:
            copier.note(error)
    left = Allowance(copier.members_left, copier.bytes_left)
    return Contents(
        walk.format, copier.sizes, copier.reported(), copier.linked(), left, copier.problem
    )


class _Copier:
    def __init__(self, into: str, allowance: Allowance) -> None:
        self._into = into
        self._files: dict[str, str] = {}
        self._links: dict[str, str] = {}
        self._reported: set[str] = set()
        self.sizes: dict[str, int] = {}
        self.members_left, self.bytes_left = allowance
        self.problem: str | None = None

    def take(self, member: Member) -> None:
        if not self.members_left:
            raise _Stop(f"it has more than {MOST_MEMBERS:,} members")
        self.members_left -= 1
        name = _from_top("", member.name[:_LONGEST_NAME]) or "[unnamed]"
        self._spend(name, member.passed)
        if name in self.sizes or name in self._links:  # the last of a name is unpacked
            for earlier in (self._files, self._links, self.sizes):
                earlier.pop(name, None)
            self._reported.discard(name)
        if member.link is not None:
            self._links[name] = _from_top(posixpath.dirname(name), member.link[:_LONGEST_NAME])
        elif member.chunks:
            self.sizes[name] = member.size
            try:
                if roles.may_matter(name, member.size):
                    self._copy(name, member, member.chunks())
            except streams.GARBLED as error:
                # A zip file's other members are still within reach.
                if member.passed or getattr(error, "errno", None) == errno.ENOSPC:
                    raise
                self.note(error)

    def note(self, error: Exception) -> None:
        is_full = getattr(error, "errno", None) == errno.ENOSPC
        text = "the temporary folder is full; set TMPDIR" if is_full else str(error)
        text = text[:_LONGEST_PROBLEM].rstrip(".") or "it ends early"
        self.problem = text if isinstance(error, _Stop) else self.problem or text

    def reported(self) -> tuple[str, ...]:
        """A source map beside it makes a bundle of any script."""
        mapped = (name for name in self._files if f"{name}.map" in self._files)
        return tuple(sorted(self._reported.union(mapped)))

    def linked(self) -> dict[str, str]:
        files = dict(self._files)
        for name, target in self._links.items():
            for _ in range(_MOST_HOPS):
                target = self._links.get(target, target)
            if target in self._files:
                files[name] = self._files[target]
        return files

    def _copy(self, name: str, member: Member, chunks: Iterator[bytes]) -> None:
        head = next(chunks)
        is_reported = roles.is_reported(name, head)
        if not (is_reported or magic.is_bundle(name) or roles.describes_another(name, head)):
            return
        self._spend(name, max(0, member.size - member.passed))
        path = os.path.join(self._into, str(self.members_left))
        with open(path, "xb") as copy:
            copy.write(head)
            copy.writelines(chunks)
        self._files[name] = path
        if is_reported or (magic.is_bundle(name) and roles.looks_bundled(path)):
            self._reported.add(name)

    def _spend(self, name: str, size: int) -> None:
        if size > self.bytes_left:
            raise _Stop(
                f"it inflates past the limit at {name}, with {self.bytes_left:,} bytes left"
            )
        self.bytes_left -= size


def _from_top(folder: str, name: str) -> str:
    return posixpath.normpath(name if name[:1] == "/" else f"/{folder}/{name}").lstrip("/")
