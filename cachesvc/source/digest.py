"""Digests of bytes and files, and the Stamps that vouch for remembered ones."""

import json
import os
import stat
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple, NewType

from blake3 import blake3

from analyzers.magic import HEAD, is_compiled

Digest = NewType("Digest", str)

CHUNK = 1 << 20  # a choice: enough to make the cost of a read small, and little to hold in memory
STAMP = struct.Struct("<qqqQ")
NO_STAMP = bytes(STAMP.size)
# The ctime of Windows is the time of creation, so there an edit can leave a Stamp as it was.
STAMPS_VOUCH = sys.platform != "win32"
if sys.platform == "win32":
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
else:
    READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# File times come from the kernel's coarse clock, which ticks every 10 ms at worst. A file system
# that keeps no fractions rounds to as much as two seconds (FAT). Both values add a margin.
FINE_TICK_NS = 30_000_000
_COARSE_TICK_NS = 2_100_000_000


class Content(NamedTuple):
    digest: Digest
    size: int
    compiled: bool


def digest_of(data: bytes) -> Digest:
    return Digest(blake3(data).hexdigest())


def encode(value: object) -> bytes:
    """Canonical JSON. It is ASCII, so file names that are not UTF-8 survive it."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def name_for(*parts: str) -> str:
    """A short name for some texts, fit for an index key or a file name."""
    return blake3(os.fsencode("\0".join(parts))).hexdigest(16)


def read_file(path: str, sink: Callable[[bytes], object] | None = None) -> Content:
    """Hash a regular file, passing the very bytes that were hashed to `sink`.

    It reads instead of mapping, since a mapped file that shrinks kills the process.
    """
    descriptor = os.open(path, READ_FLAGS)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(2, "No longer a regular file", path)
        hasher, size, compiled = blake3(), 0, False
        wanted = min(CHUNK, max(status.st_size, HEAD))
        while chunk := os.read(descriptor, wanted):
            if not size:
                compiled = is_compiled(chunk[:HEAD])
            hasher.update(chunk)
            size += len(chunk)
            if sink:
                sink(chunk)
        return Content(Digest(hasher.hexdigest()), size, compiled)
    finally:
        os.close(descriptor)


def stamp_of(status: os.stat_result) -> bytes:
    inode = status.st_ino % (1 << 64)  # ReFS has longer ones
    return STAMP.pack(status.st_size, status.st_mtime_ns, status.st_ctime_ns, inode)


def is_settled(stamp: bytes, moment_ns: int) -> bool:
    """Whether a write after `moment_ns` would have to give the file another Stamp."""
    _, mtime, ctime, _ = STAMP.unpack(stamp)
    tick = FINE_TICK_NS if ctime % 1_000_000_000 else _COARSE_TICK_NS
    return STAMPS_VOUCH and bool(ctime < moment_ns - tick and abs(mtime - moment_ns) > tick)
