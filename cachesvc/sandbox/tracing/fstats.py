"""Finds the places where the host's glibc makes an fstat, so that the filter can let those pass.

From 2.33 to 2.38, glibc's fstat is newfstatat(fd, "", AT_EMPTY_PATH). That names no path, yet it
is nearly half of the calls that the library cannot take, since the loader and stdio make it. The
flag alone proves nothing: with a path that is not empty, it is an ordinary stat. But the empty
string is a constant of the library, so it lies at a fixed distance from the instruction. That
distance, and the instruction's place in its page, are the same in every process.
"""

import os
import select
import struct
from fcntl import ioctl

from cachesvc.sandbox.tracing import seccomp, syscalls
from cachesvc.sandbox.tracing.record import IncompleteTrace
from cachesvc.sandbox.tracing.seccomp import AT_EMPTY_PATH, CONTINUE, RECEIVE, Site

_PROBE = ("/usr/bin/env", "--version")  # it has a loader, and prints through stdio
_CALL = struct.Struct("=8xI4xI4xQ6Q")  # the thread, the call, the instruction, the arguments
_PATIENCE_MS = 1000  # a choice: the probe takes a few, and tracing works without it
_FARTHEST = 4 << 20  # a choice: more than glibc's size, and less than its way to a stack or heap


_found: dict[str, tuple[Site, ...]] = {}


def sites(machine: str) -> tuple[Site, ...]:
    """None are found where the probe cannot be traced; a build will then say why it cannot."""
    if machine not in _found:
        try:
            _found[machine] = _probe(machine)
        except (IncompleteTrace, OSError):
            _found[machine] = ()
    return _found[machine]


def _probe(machine: str) -> tuple[Site, ...]:
    """Runs one small program of the host under a filter, and watches it."""
    installer = seccomp.FilterInstaller(machine, allows_marks=False, fstats=())
    child = os.fork()
    if child == 0:
        try:
            for number in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), number)
            installer.install()
            os.execve(_PROBE[0], _PROBE, {})
        finally:
            os._exit(1)
    try:
        listener = installer.listener()
        try:
            return tuple(sorted(_watch(listener, syscalls.numbers(machine))))
        finally:
            os.close(listener)
    finally:
        os.kill(child, 9)
        os.waitpid(child, 0)


def _watch(listener: int, numbers: dict[str, int]) -> set[Site]:
    poll, found = select.poll(), set()
    poll.register(listener, select.POLLIN)
    while poll.poll(_PATIENCE_MS) == [(listener, select.POLLIN)]:
        notification = ioctl(listener, RECEIVE, bytes(_CALL.size))
        thread, number, instruction, _, path, _, flags, *_ = _CALL.unpack(notification)
        if number == numbers["exit_group"]:
            break
        site = instruction & seccomp.IN_PAGE, instruction - path & 0xFFFFFFFF
        is_fstat = number == numbers["newfstatat"] and flags & 0xFFFFFFFF == AT_EMPTY_PATH
        if is_fstat and site not in found and abs(instruction - path) < _FARTHEST:
            with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
                if os.pread(memory.fileno(), 1, path) == b"\0":
                    found.add(site)
        seccomp.reply(listener, notification[:8] + CONTINUE)
    return found
