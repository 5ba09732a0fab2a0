"""One member of an archive, in the same form for every kind."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

CHUNK = 1 << 16  # a choice: few reads, and most small files in one


class Member(NamedTuple):
    name: str  # as the archive spells it
    size: int = 0
    # Of a regular file, until the next member is read. The first is enough to tell its format.
    chunks: Callable[[], Iterator[bytes]] | None = None
    link: str | None = None  # its target: from its own folder, or with a slash, from the top
    passed: int = 0  # the bytes that are inflated to get past it, even if it is not read
