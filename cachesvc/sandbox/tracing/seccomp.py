"""Installs the seccomp filter in a forked child, and hands its listener to the supervisor."""

import _socket
import ctypes
import errno
import fcntl
import os
import struct
import sys

from cachesvc.sandbox.tracing import syscalls, tokens
from cachesvc.sandbox.tracing.record import IncompleteTrace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# SECCOMP_IOCTL_NOTIF_* and the structures that they pass, from linux/seccomp.h.
RECEIVE, SEND, _ID_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
NOTIFICATION = struct.Struct("=8xI4xII8x6Q")  # thread, call, ABI, arguments; the id comes first
CONTINUE = struct.pack("=qiI", 0, 0, 1)  # a reply, less its id
SUCCEED = struct.pack("=qiI", 0, 0, 0)  # another: the call returns 0 without running
ADD_DESCRIPTOR, _ADD_AND_SEND = 0x40182103, 2

# From linux/bpf_common.h, linux/seccomp.h, asm/signal.h and linux/prctl.h.
LOAD, IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_COPY_TO_X, _IF_EQUAL_X, _SUBTRACT_X, _AND = 0x07, 0x1D, 0x1C, 0x54
ALLOW, NOTIFY, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER, _ABI, _INSTRUCTION = 0, 4, 8
ARGUMENTS = range(16, 64, 8)  # their low halves
_SIGCHLD = 17
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_SYNC_WAKE_UP = 1

# The high half of a marked call's sixth argument, as in library.c: any number that no address has.
MARK = 0x9D5C41E7

AT_EMPTY_PATH = 0x1000  # linux/fcntl.h
IN_PAGE = 0xFFF  # the bits of an address that no randomisation moves
# An instruction's place in its page, and its distance from its empty string: see fstats.py.
Site = tuple[int, int]

Line = tuple[int, int | str, int | str, int]  # operation, jump if true, if false, operand
_RELEASE = tuple(map(int, os.uname().release.replace("-", ".").split(".")[:2]))


def machine() -> str:
    """The name of this machine's table of calls."""
    system = os.uname()
    if system.machine not in syscalls.MACHINES or sys.maxsize < 1 << 32:
        raise IncompleteTrace(f"there is no tracer for this CPU ({system.machine})")
    if _RELEASE < (5, 5):  # it would take the filter, and refuse CONTINUE
        raise IncompleteTrace("tracing needs Linux 5.5 or later")
    return system.machine


def can_inject() -> bool:
    """Whether the kernel has SECCOMP_IOCTL_NOTIF_ADDFD."""
    return _RELEASE >= (5, 9)


def program(
    machine: str, allows_marks: bool, fstats: tuple[Site, ...] = (), guards: "Sequence[Line]" = ()
) -> bytes:
    """The filter. It notifies of traced calls, unknown calls, and all calls of another ABI.

    From Linux 5.11 it does not run for a call that it always allows. Of the rest, those that the
    library marks are by far the most common, so they come first. `guards` go before them.
    """
    numbers = syscalls.numbers(machine)
    targets = {name: "marked" for name in syscalls.MARKABLE if allows_marks}
    targets |= {"openat": "open"} if allows_marks else {}
    other_stat = targets.get("newfstatat", "notify")
    targets |= {"newfstatat": "stat"}
    targets |= {"rt_sigaction": "signal", "clone": "namespace", "unshare": "namespace"}
    targets |= dict.fromkeys(syscalls.REFUSED, "refuse")
    targets |= {name: "notify" for name in numbers if name not in targets}
    return _assemble(
        (LOAD, 0, 0, _ABI),
        (IF_EQUAL, 1, 0, syscalls.MACHINES[machine][1]),
        (RETURN, 0, 0, NOTIFY),
        (LOAD, 0, 0, _NUMBER),
        *guards,
        *((IF_EQUAL, target, 0, numbers[name]) for name, target in targets.items()),
        (_IF_ABOVE, "notify", "allow", syscalls.NEWEST),
        "stat",
        (LOAD, 0, 0, ARGUMENTS[3]),
        (IF_EQUAL, 0, other_stat, AT_EMPTY_PATH),
        (LOAD, 0, 0, ARGUMENTS[1]),
        (_COPY_TO_X, 0, 0, 0),
        *(line for site in fstats for line in _allow_at(*site)),
        (IF_EQUAL, other_stat, other_stat, 0),
        "open",
        (LOAD, 0, 0, ARGUMENTS[2]),
        (_IF_ANY_BIT, "notify", 0, tokens.WRITING),
        "marked",
        (LOAD, 0, 0, ARGUMENTS[5] + 4),
        (IF_EQUAL, 0, "notify", MARK),
        (LOAD, 0, 0, ARGUMENTS[1]),
        (_COPY_TO_X, 0, 0, 0),
        (LOAD, 0, 0, ARGUMENTS[5]),
        (_IF_EQUAL_X, "allow", "notify", 0),
        "signal",
        (LOAD, 0, 0, ARGUMENTS[0]),
        (IF_EQUAL, "notify", "allow", _SIGCHLD),
        "namespace",
        (LOAD, 0, 0, ARGUMENTS[0]),
        (_IF_ANY_BIT, "notify", "allow", syscalls.CLONE_NEWNS),
        "refuse",
        (RETURN, 0, 0, FAIL | errno.ENOSYS),
        "allow",
        (RETURN, 0, 0, ALLOW),
        "notify",
        (RETURN, 0, 0, NOTIFY),
    )


def _allow_at(in_page: int, distance: int) -> list[Line]:
    """With the path's address in X. Any other call goes on below these lines."""
    return [
        (LOAD, 0, 0, _INSTRUCTION),
        (_SUBTRACT_X, 0, 0, 0),
        (IF_EQUAL, 0, 3, distance),
        (LOAD, 0, 0, _INSTRUCTION),
        (_AND, 0, 0, IN_PAGE),
        (IF_EQUAL, "allow", 0, in_page),
    ]


def _assemble(*source: Line | str) -> bytes:
    """A string labels the line after it, and a jump names one or counts the lines to skip."""
    lines: list[Line] = []
    labels: dict[str, int] = {}
    for item in source:
        if isinstance(item, str):
            labels[item] = len(lines)
        else:
            lines.append(item)

    def skipped(jump: int | str, line: int) -> int:
        return labels[jump] - line if isinstance(jump, str) else jump

    return b"".join(
        struct.pack("=HBBI", code, skipped(yes, n), skipped(no, n), operand)
        for n, (code, yes, no, operand) in enumerate(lines, 1)
    )


class FilterInstaller:
    """Made before a fork. The child calls `install`, and the parent `listener`."""

    def __init__(
        self,
        machine: str,
        allows_marks: bool,
        fstats: tuple[Site, ...],
        guards: "Sequence[Line]" = (),
    ) -> None:
        self.error = ""  # in the child, if it could not be installed
        self._call = syscalls.MACHINES[machine][2]
        self._code = program(machine, allows_marks, fstats, guards)
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._parent, self._child = _socket.socketpair()

    def install(self) -> None:
        try:
            listener = self._load()
        except OSError as error:
            self.error = errno.errorcode.get(error.errno or 0, "unknown")
            self._child.send(self.error.encode())
        else:
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))
            self._child.sendmsg([b"."], [rights])
            os.close(listener)

    def _load(self) -> int:
        long = ctypes.c_long
        code = ctypes.create_string_buffer(self._code)
        header = struct.pack("HP", len(self._code) // 8, ctypes.addressof(code))
        self._libc.prctl(*map(long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        for optional in (_WAIT_KILLABLE_RECV, 0):  # from Linux 5.19
            flags = _NEW_LISTENER | _SPEC_ALLOW | optional
            listener = self._libc.syscall(*map(long, (self._call, _SET_MODE_FILTER, flags)), header)
            if listener >= 0:
                return int(listener)
        raise OSError(ctypes.get_errno(), "seccomp")

    def listener(self) -> int:
        self._child.close()
        message, rights, _, _ = self._parent.recvmsg(64, 64, _socket.MSG_CMSG_CLOEXEC)
        self._parent.close()
        if not rights:
            raise IncompleteTrace(f"the kernel refused the seccomp filter ({message.decode()})")
        listener: int = struct.unpack("i", rights[0][2])[0]
        try:
            # Caller and tracer then take turns on one CPU, with no wake-up of another.
            fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
        except OSError:
            return listener  # before Linux 6.6
        return listener


def reply(listener: int, message: bytes) -> bool:
    """Returns whether the call still waited."""
    while True:
        try:
            fcntl.ioctl(listener, SEND, message)
        except InterruptedError:
            continue
        except OSError:
            return False
        return True


def inject(listener: int, call: bytes, file: int, flags: int = os.O_CLOEXEC) -> bool:
    """Answers a call, given by its id, with a copy of a descriptor. Returns whether that worked."""
    at_once = _RELEASE >= (5, 14)
    request = call + struct.pack("=4I", _ADD_AND_SEND if at_once else 0, file, 0, flags)
    try:
        number = fcntl.ioctl(listener, ADD_DESCRIPTOR, bytearray(request))
    except OSError:
        return False
    return at_once or reply(listener, call + struct.pack("=qiI", number, 0, 0))


def still_waits(listener: int, notification: bytes) -> bool:
    """Whether the call is still to run. If not, its thread was killed or interrupted."""
    try:
        fcntl.ioctl(listener, _ID_VALID, notification[:8])
    except OSError as error:
        return error.errno != errno.ENOENT
    return True
