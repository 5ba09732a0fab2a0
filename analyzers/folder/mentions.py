"""Search a range of a file for the folder's name, a chunk at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzers.reading.binary import Binary

# A choice: few reads, and a chunk stays in the processor's cache while it is searched.
CHUNK = 1 << 18
# What is kept on each side of a mention. Choices: a longer path is taken for no source's.
_BEFORE, _AFTER = 128, 1024
# For x86-64, compilers copy a short string with instructions that each hold eight of its bytes.
_IMMEDIATE_SIZE = 8
_MOVE_IMMEDIATE = re.compile(rb"[\x48\x49][\xb8-\xbf]\Z")

_PATH_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./~%${}"
_OPTION = re.compile(rb"-[\w-]*|/*|(?:\$\{\w+\}|\$\w*DESTDIR)/*")
MORE_OF_A_NAME = re.compile(rb"[.+~-]*\w")


class Needed(Exception):
    """The output needs its folder, or may. The message is the phrase for a note."""


class Mention(NamedTuple):
    at: int
    before: bytes
    after: bytes  # what follows the folder's name
    is_whole: bool  # or only its start is here, in an instruction

    @property
    def lead(self) -> bytes:
        """The start of a longer path that ends here. The -I of -I/workspace is none."""
        lead = self.before[len(self.before.rstrip(_PATH_BYTES)) :]
        return b"" if _OPTION.fullmatch(lead) else lead

    @property
    def is_longer_name(self) -> bool:
        """Tell whether the name goes on, as in /workspaces or /workspace.json."""
        return MORE_OF_A_NAME.match(self.after) is not None


def chunks(binary: Binary, overlap: int = 0) -> Iterator[bytes]:
    for at in range(0, binary.size, CHUNK):
        yield binary.read(at, min(CHUNK + overlap, binary.size - at), "the file")


def places(binary: Binary, wanted: bytes) -> Iterator[int]:
    for number, chunk in enumerate(chunks(binary, len(wanted) - 1)):
        at = chunk.find(wanted)
        while at >= 0:
            yield number * CHUNK + at
            at = chunk.find(wanted, at + 1)


def mentions(binary: Binary, folder: bytes) -> Iterator[Mention]:
    for at in places(binary, folder[:_IMMEDIATE_SIZE]):
        start, end = max(0, at - _BEFORE), min(binary.size, at + len(folder) + _AFTER)
        around = binary.read(start, end - start, "the file")
        before, rest = around[: at - start], around[at - start :]
        if rest.startswith(folder):
            yield Mention(at, before, rest[len(folder) :], True)
        elif _MOVE_IMMEDIATE.search(before[-2:]):
            yield Mention(at, b"", b"", False)
