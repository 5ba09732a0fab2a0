"""Read pieces of a file within its bounds, and remember the first sign of damage."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from analyzers.reading.ranges import Visit

# Longer names are cut, so that a table of unterminated ones cannot cost quadratic time. The value
# is a choice: Linux's PATH_MAX, so that any path fits.
_LONGEST_NAME = 4096
# A choice, and a larger one, because a longer string counts as damage and is not just cut.
_LONGEST_C_STRING = 1 << 16


class Damage(Exception):
    """The file contradicts its format. The message says how."""


class Binary:
    """An open file. It is not mapped, since a mapped file that shrinks kills its reader."""

    def __init__(self, file: BinaryIO, visit: Visit | None = None) -> None:
        self.visit = visit
        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        self.damaged: str | None = None

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """Give up one part of the file on Damage, so that the other parts are still reported."""
        try:
            yield
        except Damage as damage:
            self.damaged = self.damaged or str(damage)

    def require(self, offset: int, size: int, what: str) -> None:
        if size and offset + size > self.size:
            raise Damage(f"{what} ends at byte {offset + size}, but the file has {self.size}")

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        self._file.seek(min(offset, self.size))
        data = self._file.read(size)
        if len(data) < size:
            raise OSError("it shrank while it was being read")
        return data

    def record(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def table(self, layout: str, offset: int, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout), what))

    def string(self, offset: int, end: int, what: str, longest: int = _LONGEST_NAME) -> str:
        """Read the zero-terminated string at `offset`, in a table that stops at `end`."""
        if offset >= end:
            raise Damage(f"{what} lies outside its table")
        data = self.read(offset, min(end - offset, longest), what)
        return text(data.partition(b"\0")[0])


def text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def name_at(strings: bytes, at: int) -> tuple[str, int]:
    """Return the name at a place in a string table, and the bytes that it takes there."""
    if at >= len(strings):
        raise Damage("a symbol's name lies outside its table")
    end = strings.find(b"\0", at, at + _LONGEST_NAME)
    name = strings[at : at + _LONGEST_NAME if end < 0 else end]
    return name.decode(errors="backslashreplace"), len(name) + (end >= 0)


def c_string(table: bytes, at: int) -> bytes:
    """Return the zero-terminated string at a place in a table. Unlike `name_at`, never cut it."""
    end = table.find(b"\0", at, at + _LONGEST_C_STRING)
    if end < 0:
        raise Damage("a name has no end")
    return table[at:end]
