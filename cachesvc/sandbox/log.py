"""Writes a job's log within its size limit."""

from collections.abc import Callable
from typing import BinaryIO


class Log:
    """Passes on the first half of `limit` bytes at once, and the last half when finished."""

    def __init__(self, file: BinaryIO, limit: int, on_output: Callable[[bytes], None]) -> None:
        self._file = file
        self._on_output = on_output
        self._tail_size = limit // 2
        self._head_room = limit - self._tail_size
        self._tail = bytearray()
        self._dropped = 0

    @property
    def cut(self) -> bool:
        return self._dropped > 0

    def write(self, chunk: bytes) -> None:
        head = chunk[: self._head_room]
        self._head_room -= len(head)
        self._tail += chunk[len(head) :]
        excess = max(0, len(self._tail) - self._tail_size)
        del self._tail[:excess]
        self._dropped += excess
        self._emit(head)

    def finish(self) -> None:
        marker = b"\n[cachesvc: %d bytes of the log were left out here]\n" % self._dropped
        self._emit((marker if self.cut else b"") + self._tail)

    def _emit(self, chunk: bytes) -> None:
        if chunk:
            self._file.write(chunk)
            self._file.flush()
            self._on_output(chunk)
