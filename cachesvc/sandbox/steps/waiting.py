"""What can be done to a thread while its call waits for the supervisor."""

import ctypes
import os
import struct
from fcntl import ioctl

from cachesvc.sandbox.tracing import seccomp, syscalls

_AT_NUMBER = 1  # SECCOMP_ADDFD_FLAG_SETFD of linux/seccomp.h
_PIDFD_GETFD = 438  # the same on every CPU
# From linux/ptrace.h, linux/elf.h, linux/wait.h and the kernel's own linux/errno.h.
_DETACH, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4205, 0x4206, 0x4207
_GENERAL_REGISTERS = 1
_ANY_CHILD = 0x40000000
_RESTART_ALWAYS = 513
# Where the number of a call that is about to be restarted, and its arguments, stand among the
# registers: orig_rax, rdi, rsi, rdx, r10 and r8 of struct user_regs_struct, and x8 and x0 to x4.
_REGISTERS = {"x86_64": (15, 14, 13, 12, 7, 9), "aarch64": (8, 0, 1, 2, 3, 4)}
_MOST_REGISTERS = 64

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p


class Waiting:
    """Every method may find that the thread has been killed."""

    def __init__(self, listener: int, notification: bytes, thread: int) -> None:
        self._listener, self._notification, self.thread = listener, notification, thread

    def still_waits(self) -> bool:
        return seccomp.still_waits(self._listener, self._notification)

    def go_on(self) -> None:
        self._reply(seccomp.CONTINUE)

    def succeed(self, value: int) -> None:
        self._reply(struct.pack("=qiI", value, 0, 0))

    def give(self, descriptor: int, number: int | None = None, flags: int = 0) -> int:
        """Puts a descriptor into the process, in place of `number`. Gives its number there."""
        how = 0 if number is None else _AT_NUMBER
        request = self._notification[:8] + struct.pack("=4I", how, descriptor, number or 0, flags)
        while True:
            try:
                return int(ioctl(self._listener, seccomp.ADD_DESCRIPTOR, bytearray(request)))
            except InterruptedError:
                continue

    def seize(self) -> bool:
        """The first half of `restart_as`, which changes nothing. False if it is not allowed."""
        return bool(_libc.ptrace(_SEIZE, self.thread, None, None) == 0)

    def end_process(self, exit_code: int) -> None:
        column = syscalls.MACHINES[os.uname().machine][0]
        self.restart_as(syscalls.SPECIAL["exit_group"][column], {0: exit_code})

    def restart_as(self, number: int, arguments: dict[int, int]) -> None:
        """Has the call begin again as that one, with some other arguments."""
        _libc.ptrace(_INTERRUPT, self.thread, None, None)
        self._reply(struct.pack("=qiI", 0, -_RESTART_ALWAYS, 0))
        try:
            status = os.waitpid(self.thread, _ANY_CHILD)[1]
        except ChildProcessError:
            return
        if not os.WIFSTOPPED(status):
            return
        registers = (ctypes.c_uint64 * _MOST_REGISTERS)()
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        _libc.ptrace(_GET_REGISTERS, self.thread, _GENERAL_REGISTERS, vector)
        call, *places = _REGISTERS[os.uname().machine]
        registers[call] = number
        for at, value in arguments.items():
            registers[places[at]] = value
        _libc.ptrace(_SET_REGISTERS, self.thread, _GENERAL_REGISTERS, vector)
        # It may have stopped for a signal instead, which it must still get.
        _libc.ptrace(_DETACH, self.thread, None, 0 if status >> 16 else os.WSTOPSIG(status))

    def _reply(self, reply: bytes) -> None:
        seccomp.reply(self._listener, self._notification[:8] + reply)


def borrow(process: int, number: int) -> int:
    """The very description that a process has open, so that its offset is shared."""
    handle = os.pidfd_open(process)
    try:
        descriptor: int = _libc.syscall(*map(ctypes.c_long, (_PIDFD_GETFD, handle, number, 0)))
    finally:
        os.close(handle)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "pidfd_getfd")
    return descriptor
