"""The Gate's answer to listing a folder that only leads to something shown, such as /etc.

It has what a container would have laid out there. The descriptor's offset counts the names given.
"""

import errno
import os
import struct

from cachesvc.sandbox.landlock.call import Call, failure
from cachesvc.sandbox.landlock.stand_ins import StandIns, write
from cachesvc.sandbox.landlock.view import ELSEWHERE, SHOWN, FencedView
from cachesvc.sandbox.tracing.syscalls import INT, NOFOLLOW

_HEAD = struct.Struct("=QqH")  # of both kinds of record in getdents(2)
_TYPE_SHIFT = 12  # IFTODT of dirent.h


class Listings:
    def __init__(self, view: FencedView, laid_out: list[bytes], machine: str) -> None:
        self._view, self._stand_ins = view, StandIns(machine)
        self._inside: dict[bytes, list[bytes]] = {}
        for path in laid_out:
            self._inside.setdefault(os.path.dirname(path), []).append(path)

    def answer(self, call: Call, name: str) -> bool:
        """Comes before the tracer, and is like the methods of Files."""
        number, view = call.arguments[0] & INT, self._view
        folder = call.task.read_link(b"fd/%d" % number)
        if folder not in view.passages or view.zone(folder) == SHOWN:
            return False
        if view.zone(folder) == ELSEWHERE and os.path.isdir(view.steady + folder):
            call.replace(number, self._open(call, view.steady + folder))
            return False
        offset, records = int(call.task.file(f"fdinfo/{number}").split()[1]), b""
        for path in self._inside.get(folder, [])[offset:]:
            mode = view.walk(call.task, b"", path, NOFOLLOW)[1]
            record = _record(name, os.path.basename(path), mode, offset + 1) if mode > 0 else b""
            if len(records) + len(record) > call.arguments[2] & INT:
                if not records:
                    raise failure(errno.EINVAL)
                break
            offset, records = offset + 1, records + record
        if records:
            write(call.task, call.arguments[1], records)
            descriptor = self._open(call, folder)
            os.lseek(descriptor, offset, os.SEEK_SET)
            call.replace(number, descriptor)
        return call.succeed(len(records))

    def _open(self, call: Call, folder: bytes) -> int:
        return self._stand_ins.open(call.task, folder, os.O_DIRECTORY, 0)


def _record(call: str, name: bytes, mode: int, following: int) -> bytes:
    """The inode's number is made up. Only 0 would mean something: a name that was removed."""
    kind, room = bytes([mode >> _TYPE_SHIFT]), (_HEAD.size + len(name) + 9) // 8 * 8 - _HEAD.size
    padded = name.ljust(room - 1, b"\0")
    rest = kind + padded if call == "getdents64" else padded + kind
    return _HEAD.pack(following, following, _HEAD.size + room) + rest
