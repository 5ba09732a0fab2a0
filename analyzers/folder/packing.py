"""Unpack and pack compressed data as streams, within a limit for each output."""

import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Literal

from analyzers.folder.draft import scratch_file
from analyzers.folder.mentions import CHUNK, Needed, chunks
from analyzers.reading.binary import Binary

Method = Literal["zlib", "zstd", "gzip", "xz", "bzip2"]

# For one output. A choice: four times the largest output that is supported.
MOST_UNPACKED = 4 << 30
UNREADABLE = "compressed data that cannot be searched"

_STREAMS: dict[bytes, Method] = {
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}
_STREAM_MARKS = tuple(_STREAMS)
# 7z, RAR, RPM, SquashFS, LZ4 and Microsoft's cabinets, for which there is no reader here.
_CLOSED = (
    *(b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\xed\xab\xee\xdb"),
    *(b"hsqs", b"\x04\x22\x4d\x18", b"MSCF\0\0\0\0"),
)


class Scratch:
    """Makes the temporary files of one output, and counts what is unpacked into them."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._left = MOST_UNPACKED

    def file(self) -> IO[bytes]:
        return scratch_file(self._folder)

    def filled(self, pieces: Iterable[bytes]) -> IO[bytes]:
        file = self.file()
        try:
            for piece in pieces:
                self._left -= len(piece)
                if self._left < 0:
                    raise Needed("more compressed data than is searched")
                file.write(piece)
        except BaseException:
            file.close()
            raise
        return file


class Reader(io.RawIOBase):
    """A Binary as a file, for the standard library's readers."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        at = offset + (0, self._at, self._binary.size)[whence]
        if at < 0:
            raise OSError("a place lies before the start of the file")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._binary.size - self._at))
        buffer[:size] = self._binary.read(self._at, size, "the file")
        self._at += size
        return size


def as_file(binary: Binary) -> IO[bytes]:
    return io.BufferedReader(Reader(binary))


def stream_method(head: bytes) -> Method | None:
    """Tell how a whole file is compressed, if it is."""
    if head.startswith(_CLOSED):
        raise Needed(UNREADABLE)
    if not head.startswith(_STREAM_MARKS):
        return None
    return next(method for mark, method in _STREAMS.items() if head.startswith(mark))


def drained(open_stream: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    """Yield all of a stream. Each decompressor has its own exceptions for garbled data."""
    try:
        with open_stream() as stream:
            while piece := stream.read(CHUNK):
                yield piece
    except MemoryError:
        raise
    except Exception as error:
        raise Needed(UNREADABLE) from error


def unpacked(binary: Binary, method: Method) -> Iterator[bytes]:
    if method == "zlib":
        return _inflated(binary)
    return drained(lambda: _module(method).open(as_file(binary)))


def _inflated(binary: Binary) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    try:
        for chunk in chunks(binary):
            while not inflater.eof and (piece := inflater.decompress(chunk, CHUNK)):
                yield piece
                chunk = inflater.unconsumed_tail
    except zlib.error as error:
        raise Needed(UNREADABLE) from error
    if not inflater.eof:
        raise Needed(UNREADABLE)


def packed(binary: Binary, method: Method, room: int, scratch: Scratch) -> IO[bytes] | None:
    """Compress with the least effort that fits in `room` bytes, if any does."""
    for compressor in _compressors(method, binary.size):
        file = scratch.file()
        for chunk in chunks(binary):
            file.write(compressor.compress(chunk))
            if file.tell() > room:
                break
        else:
            file.write(compressor.flush())
        if file.tell() <= room:
            return file
        file.close()
    return None


def _compressors(method: Method, size: int) -> Iterator[Any]:
    if method == "zlib":
        # Go and lld pack at level 1, and binutils at 6. The last two gain a byte now and then.
        yield from map(zlib.compressobj, (2, 6, 9))
        yield zlib.compressobj(9, memLevel=9, strategy=zlib.Z_FILTERED)
        yield zlib.compressobj(9, strategy=zlib.Z_FIXED)
        return
    for level in (3, 9, 19):
        compressor = _module(method).ZstdCompressor(level)
        compressor.set_pledged_input_size(size)
        yield compressor


def _module(method: Method) -> Any:
    from importlib import import_module

    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return import_module({"zstd": zstd, "gzip": "gzip", "xz": "lzma", "bzip2": "bz2"}[method])
