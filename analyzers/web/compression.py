"""Measure what a web asset weighs on the wire."""

import zlib

from analyzers.reading.binary import Binary

# A choice, because compressing is slow, and a file of this size is data, not a page's part.
_LARGEST = 256 << 20
_CHUNK = 1 << 20  # a choice: few reads, and little memory whatever the file's size
_LEVEL = 6  # gzip's default
_GZIP = 16 + zlib.MAX_WBITS  # how zlib is asked for gzip's header and trailer


def compressed_size(binary: Binary) -> int | None:
    """Return the size under gzip at its default level, unless the file is too large to ask."""
    if binary.size > _LARGEST:
        return None
    compressor = zlib.compressobj(_LEVEL, wbits=_GZIP)
    total = 0
    for at in range(0, binary.size, _CHUNK):
        total += len(
            compressor.compress(binary.read(at, min(_CHUNK, binary.size - at), "the file"))
        )
    return total + len(compressor.flush())
