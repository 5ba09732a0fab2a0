"""Several Blobs in one stream: for each, a line `DIGEST SIZE`, then its bytes."""

import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from cachesvc.source.digest import CHUNK
from cachesvc.store.blobs import Damaged

_LONGEST_HEAD = 100  # more than a Digest, a space, 15 digits and a line end

Files = Iterable[tuple[str, int, str]]  # the Digest, size and path of each


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def readline(self, size: int, /) -> bytes: ...


class Sink(Protocol):
    def put_chunks(self, digest: str, chunks: Iterable[bytes]) -> None: ...


def length(files: Files) -> int:
    return sum(len(_head(digest, size)) + size for digest, size, _ in files)


def packed(files: Files) -> Iterator[bytes]:
    """A file that has changed size is cut or padded, and so fails its Digest at the other end."""
    pending = bytearray()
    for digest, size, path in files:
        pending += _head(digest, size)
        with open(path, "rb") as file:
            for left in range(size, 0, -CHUNK):
                pending += file.read(min(left, CHUNK)).ljust(min(left, CHUNK), b"\0")
                if len(pending) >= CHUNK:
                    yield bytes(pending)
                    pending.clear()
    yield bytes(pending)


def unpack(stream: Reader, blobs: Sink) -> None:
    """Raises Damaged at the first that is not what it claims."""
    while line := stream.readline(_LONGEST_HEAD):
        head = re.fullmatch(rb"([0-9a-f]{64}) (\d{1,15})\n", line)
        if head is None:
            raise Damaged("the stream of Blobs is garbled")
        blobs.put_chunks(head[1].decode(), _chunks(stream, int(head[2])))


def _head(digest: str, size: int) -> bytes:
    return f"{digest} {size}\n".encode()


def _chunks(stream: Reader, left: int) -> Iterator[bytes]:
    while left and (chunk := stream.read(min(left, CHUNK))):
        left -= len(chunk)
        yield chunk
