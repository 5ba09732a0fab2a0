"""Linux's inotify, read on demand. The kernel queues an event before the write returns.

A library that delivers events from a thread of its own would report an edit too late for a
request that follows it at once.
"""

import ctypes
import os
import struct
from collections.abc import Iterator

# The numbers and the event's layout are those of linux/inotify.h.
# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_ONLY_FOLDER, _DONT_FOLLOW = 0x01000000, 0x02000000
ATTRIBUTES, OVERFLOW, WATCH_GONE, IS_FOLDER = 0x4, 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_READ_BYTES = 1 << 16  # a choice: any size works that holds one event with the longest name


class Inotify:
    """Raises OSError when the user's instances or watches run out."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def close(self) -> None:
        os.close(self._descriptor)

    def watch(self, folder: str) -> int:
        """The same folder gives the same number, under whatever name."""
        mask = _CHANGES | _ONLY_FOLDER | _DONT_FOLLOW
        return _checked(self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask))

    def drain(self) -> Iterator[tuple[int, int, str]]:
        """The watch, the mask and the name of each event so far."""
        while True:
            try:
                data = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return
            at = 0
            while at < len(data):
                watch, mask, _, size = _EVENT.unpack_from(data, at)
                at += _EVENT.size + size
                yield watch, mask, os.fsdecode(data[at - size : at].rstrip(b"\0"))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
