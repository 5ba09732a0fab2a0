"""Finds, measures and ends the descendants of the supervisor process."""

import ctypes
import os
import time

_PR_SET_CHILD_SUBREAPER = 36  # linux/prctl.h
_SIGKILL = 9
# The pauses between rounds of killing. They are choices: short at first, since every step waits
# for them, and growing, so that a process that is slow to die costs little CPU.
_FIRST_PAUSE_SECONDS, _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS = 0.0005, 1.5, 0.02
_PROC_FILE_BYTES = 4096  # a choice: one page holds all that is read of `stat` and `smaps_rollup`


class Process:
    """The fields that we need of /proc/PID/stat."""

    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()  # the name before it may hold anything
        self.pid = pid
        self.parent = int(fields[1])
        self.group = int(fields[2])
        self.threads = int(fields[17])
        self.resident_bytes = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")


def adopt_orphans() -> None:
    """From now on a descendant stays one, even if it calls setsid and its parent exits."""
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, *arguments):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants() -> list[Process]:
    """All processes below this one, parents first."""
    children: dict[int, list[Process]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (stat := _read(f"/proc/{name}/stat")):
            process = Process(int(name), stat)
            children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def use_more_than(members: list[Process], limit: int) -> bool:
    """Whether the processes together hold more than `limit` bytes of memory."""
    # Resident sizes count a shared page once for each process; the exact figure is slow to get.
    return (
        sum(m.resident_bytes for m in members) > limit
        and sum(map(_proportional_bytes, members)) > limit
    )


def _proportional_bytes(process: Process) -> int:
    _, found, rest = _read(f"/proc/{process.pid}/smaps_rollup").partition(b"\nPss:")
    if found:
        return int(rest.split()[0]) * 1024
    stat = _read(f"/proc/{process.pid}/stat")  # it may have ended since it was listed
    return Process(process.pid, stat).resident_bytes if stat else 0


def reap(wanted: int) -> int | None:
    """Collects the children that have ended. Returns the exit code of `wanted`, if it is one."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == wanted:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def end_all() -> None:
    """Kills descendants until none is left, bar any that we have no right to signal."""
    pause = _FIRST_PAUSE_SECONDS
    while _has_children():
        killed = [_kill(process) for process in descendants()]
        if killed and not any(killed):
            return
        time.sleep(pause)
        pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS)


def _has_children() -> bool:
    try:
        reap(0)
    except ChildProcessError:
        return False
    return True


def _kill(process: Process) -> bool:
    try:
        os.kill(process.pid, _SIGKILL)
        # A signal to a group also reaches what was forked since the listing. Each step has a
        # session of its own, so its groups hold no strangers.
        if process.group != os.getpgrp():
            os.killpg(process.group, _SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _read(path: str) -> bytes:
    """The content of a file of /proc, or nothing if its process is gone or closed to us."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(_PROC_FILE_BYTES)
    except OSError:
        return b""
