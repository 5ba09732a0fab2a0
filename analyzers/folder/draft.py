"""Hold the copy of a file, which is made at the first change, and the scratch files."""

import os
from collections.abc import Callable
from typing import IO, NamedTuple

from analyzers.folder.mentions import Needed, chunks
from analyzers.reading.binary import Binary

# A scratch file stays in memory up to this size. A choice: most members of archives are smaller.
_LARGEST_IN_MEMORY = 2 << 20


class Held(Binary):
    """A Binary over a file that may have no descriptor."""

    def __init__(self, file: IO[bytes]) -> None:
        self._held = file
        self.size = file.seek(0, os.SEEK_END)
        self.visit = None
        self.damaged = None

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        self._held.seek(min(offset, self.size))
        return self._held.read(size)


def scratch_file(folder: str) -> IO[bytes]:
    import tempfile

    return tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY, dir=folder)


class Draft:
    """The changed version of a file. `file` is None until there is a change."""

    def __init__(self, original: Binary, create: Callable[[], IO[bytes]]) -> None:
        self._original = original
        self._create = create
        self.file: IO[bytes] | None = None
        self.changes = 0

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        if self.file is not None:
            self.file.close()

    def blank(self) -> IO[bytes]:
        """Start from nothing, not from the original."""
        self.file = self._create()
        return self.file

    def write(self, at: int, data: bytes) -> None:
        file = self.file
        if file is None:
            file = self.blank()
            for chunk in chunks(self._original):
                file.write(chunk)
        file.seek(at)
        file.write(data)
        self.changes += 1

    def written(self) -> Binary:
        return self._original if self.file is None else Held(self.file)


class Target(NamedTuple):
    """Where the changes to a file or to a part of it go."""

    draft: Draft | None  # none inside an archive that is never rewritten
    offset: int = 0
    is_whole: bool = True  # so its size may change

    @property
    def changes(self) -> int:
        return self.draft.changes if self.draft else 0

    def part(self, offset: int) -> "Target":
        return Target(self.draft, self.offset + offset, False)

    def writable(self) -> Draft:
        if self.draft is None:
            raise Needed("debug information inside an archive")
        return self.draft

    def write(self, at: int, data: bytes) -> None:
        self.writable().write(self.offset + at, data)
