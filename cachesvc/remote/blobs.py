"""Blobs in a remote. Each is cut into parts that are compressed apart.

So every request is small and can run beside others, on any server, in bounded memory.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from cachesvc.remote.bucket import Bucket
from cachesvc.source.digest import digest_of, read_file
from cachesvc.store.blobs import Blobs, Damaged

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FOLDER = "v1/blobs"
NAME = "[0-9a-f]{64}-[0-9]+"
# Part of the remote's format. A choice: the parts in flight must fit in little memory, and each
# should be worth a request.
PART_BYTES = 4 << 20
_ROUND_TRIP_BYTES = 64 << 10  # a choice: the time allowed for a request itself, as bytes to move
_FRAME_BYTES = 1 << 16  # more than zstd can add to a part: 1/256 of it, by ZSTD_COMPRESSBOUND

Sizes = Mapping[str, int]  # by Digest


class _Part(NamedTuple):
    digest: str
    number: int
    size: int
    folder: str

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.digest}-{self.number}"


def are_present(bucket: Bucket, sizes: Sizes, folder: str = FOLDER) -> bool:
    return all(bucket.each(lambda part: bucket.has(part.path), _parts(sizes, folder)))


def paths(sizes: Sizes) -> Iterator[str]:
    return (part.path for part in _parts(sizes, FOLDER))


def download(bucket: Bucket, local: Blobs, sizes: Sizes, folder: str = FOLDER) -> None:
    """Those that the store lacks. One that does not match its Digest never gets there."""
    missing = {digest: size for digest, size in sizes.items() if not local.is_sound(digest)}
    chunks = _chunks(bucket, missing, folder)
    for digest, size in missing.items():
        local.put_chunks(digest, itertools.islice(chunks, _count(size)))


def read(bucket: Bucket, digest: str, size: int, folder: str = FOLDER) -> bytes:
    data = b"".join(_chunks(bucket, {digest: size}, folder))
    if digest_of(data) != digest:
        raise Damaged(f"Blob {digest[:12]} was altered")
    return data


def write(bucket: Bucket, data: bytes, folder: str = FOLDER) -> str:
    def send(part: _Part) -> None:
        bucket.put(part.path, zstd.compress(data[part.number * PART_BYTES :][: part.size]))

    digest = digest_of(data)
    list(bucket.each(send, _parts({digest: len(data)}, folder), _cost))
    return digest


def put_small(bucket: Bucket, digest: str, data: bytes, folder: str, *, overwrite: bool) -> None:
    """For a Blob of one part, from within `Bucket.each`."""
    path = _Part(digest, 0, len(data), folder).path
    if overwrite or not bucket.has(path):
        bucket.put(path, zstd.compress(data))


def upload(
    bucket: Bucket,
    place: Callable[[str], str],
    sizes: Sizes,
    folder: str = FOLDER,
    *,
    overwrite: bool,
) -> None:
    def send(part: _Part) -> None:
        if overwrite or not bucket.has(part.path):
            with open(place(part.digest), "rb") as file:
                file.seek(part.number * PART_BYTES)
                packed = zstd.compress(file.read(part.size))
            bucket.put(part.path, packed)

    for digest in sizes:
        with contextlib.suppress(FileNotFoundError):
            if read_file(place(digest)).digest == digest:
                continue
        raise Damaged(f"Blob {digest[:12]} was altered here")  # and must not be spread
    for _ in bucket.each(send, _parts(sizes, folder), _cost):
        pass


def _chunks(bucket: Bucket, sizes: Sizes, folder: str) -> Iterator[bytes]:
    def fetch(part: _Part) -> bytes:
        packed = bucket.get(part.path, part.size + _FRAME_BYTES)
        if packed is None:
            raise Damaged(f"Blob {part.digest[:12]} is missing")
        # The size is signed, so nothing can make this inflate further, or take a large window.
        window: dict[int, int] = {
            zstd.DecompressionParameter.window_log_max: PART_BYTES.bit_length()
        }
        try:
            return zstd.ZstdDecompressor(options=window).decompress(packed, part.size)
        except zstd.ZstdError:
            raise Damaged(f"Blob {part.digest[:12]} was altered") from None

    return bucket.each(fetch, _parts(sizes, folder), _cost)


def _cost(part: _Part) -> int:
    """In bytes. Even a tiny part takes a round trip."""
    return part.size + _ROUND_TRIP_BYTES


def _parts(sizes: Sizes, folder: str) -> Iterator[_Part]:
    for digest, size in sizes.items():
        for number in range(_count(size)):
            yield _Part(digest, number, min(PART_BYTES, size - number * PART_BYTES), folder)


def _count(size: int) -> int:
    return -(-size // PART_BYTES)
