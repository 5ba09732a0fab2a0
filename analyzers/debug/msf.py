"""Read the streams of a PDB, which is a small file system of equal blocks (MSF 7)."""

import struct
from collections.abc import Sequence
from itertools import accumulate

from analyzers.reading.binary import Binary, Damage

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
_BLOCK_SIZES = tuple(512 << power for power in range(7))  # above 4096 for files past 4 GiB
_DELETED = 0xFFFFFFFF
_WHAT = "its list of streams"


class Streams:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._block_size, blocks, size = binary.record("<I4xII", len(MAGIC), "its header")
        if self._block_size not in _BLOCK_SIZES:
            raise Damage(f"a block cannot have {self._block_size} bytes")
        binary.require(0, blocks * self._block_size, "its last block")
        map_size = 4 * self._blocks_for(size)
        map_blocks = binary.record(f"<{self._blocks_for(map_size)}I", len(MAGIC) + 20, _WHAT)
        numbers = _numbers(self._joined(_numbers(self._joined(map_blocks, map_size)), size))
        if not numbers or numbers[0] >= len(numbers):
            raise Damage(f"{_WHAT} ends too early")
        self._sizes = [0 if n == _DELETED else n for n in numbers[1 : 1 + numbers[0]]]
        if sum(self._sizes) > binary.size:
            raise Damage("its streams overlap")
        self._firsts = list(accumulate(map(self._blocks_for, self._sizes), initial=1 + numbers[0]))
        self._numbers = numbers

    def read(self, stream: int, most: int | None = None) -> bytes:
        """The start of a stream, or all of it. One that does not exist is empty."""
        if stream >= len(self._sizes):
            return b""
        size = self._sizes[stream] if most is None else min(most, self._sizes[stream])
        first = self._firsts[stream]
        return self._joined(self._numbers[first : first + self._blocks_for(size)], size)

    def _blocks_for(self, size: int) -> int:
        blocks: int = -(-size // self._block_size)
        return blocks

    def _joined(self, blocks: Sequence[int], size: int) -> bytes:
        step = self._block_size
        if size > min(len(blocks) * step, self._binary.size):
            raise Damage("a stream is longer than its blocks")
        return b"".join(self._binary.read(n * step, step, "a stream") for n in blocks)[:size]


def _numbers(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)
