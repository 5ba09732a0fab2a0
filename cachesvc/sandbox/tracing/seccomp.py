"""Installs the seccomp filter in a forked child, and hands its listener to the supervisor."""

import _socket
import ctypes
import errno
import fcntl
import os
import struct
import sys

from cachesvc.sandbox.tracing import syscalls
from cachesvc.sandbox.tracing.record import IncompleteTrace

# SECCOMP_IOCTL_NOTIF_* and the structures that they pass, from linux/seccomp.h.
RECEIVE, SEND, _ID_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
NOTIFICATION = struct.Struct("=8xI4xII8x6Q")  # thread, call, ABI, arguments; the id comes first
CONTINUE = struct.pack("=qiI", 0, 0, 1)  # a reply, less its id

# From linux/bpf_common.h, linux/seccomp.h, asm/signal.h and linux/prctl.h.
_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NUMBER, _ABI, _FIRST_ARGUMENT = 0, 4, 16
_SIGCHLD = 17
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_SYNC_WAKE_UP = 1


def machine() -> str:
    """The name of this machine's table of calls."""
    system = os.uname()
    if system.machine not in syscalls.MACHINES or sys.maxsize < 1 << 32:
        raise IncompleteTrace(f"there is no tracer for this CPU ({system.machine})")
    major, minor = system.release.replace("-", ".").split(".")[:2]
    if (int(major), int(minor)) < (5, 5):  # it would take the filter, and refuse CONTINUE
        raise IncompleteTrace("tracing needs Linux 5.5 or later")
    return system.machine


def program(machine: str) -> bytes:
    """The filter. It notifies of traced calls, unknown calls, and all calls of another ABI."""
    numbers = syscalls.numbers(machine)
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)
    code = [(_LOAD, 0, 0, _ABI), (_IF_EQUAL, 1, 0, syscalls.MACHINES[machine][1]), notify]
    code += [(_LOAD, 0, 0, _NUMBER), (_IF_ABOVE, 0, 1, syscalls.NEWEST), notify]
    for name, test, value in (
        ("clone", _IF_ANY_BIT, syscalls.CLONE_NEWNS),
        ("unshare", _IF_ANY_BIT, syscalls.CLONE_NEWNS),
        ("rt_sigaction", _IF_EQUAL, _SIGCHLD),
    ):
        code += [(_IF_EQUAL, 0, 4, numbers.pop(name)), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
        code += [(test, 0, 1, value), notify, allow]
    code += [(_IF_EQUAL, len(numbers) - n, 0, number) for n, number in enumerate(numbers.values())]
    return b"".join(struct.pack("=HBBI", *line) for line in (*code, allow, notify))


class FilterInstaller:
    """Made before a fork. The child calls `install`, and the parent `listener`."""

    def __init__(self, machine: str) -> None:
        self._call = syscalls.MACHINES[machine][2]
        self._code = program(machine)
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._parent, self._child = _socket.socketpair()

    def install(self) -> None:
        try:
            listener = self._load()
        except OSError as error:
            self._child.send(errno.errorcode.get(error.errno or 0, "unknown").encode())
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


def still_waits(listener: int, notification: bytes) -> bool:
    """Whether the call is still to run. If not, its thread was killed or interrupted."""
    try:
        fcntl.ioctl(listener, _ID_VALID, notification[:8])
    except OSError as error:
        return error.errno != errno.ENOENT
    return True
