"""The flags that a call earns, given the mode of what is at its path. A failure only looks."""

import os
from stat import S_ISDIR, S_ISLNK, S_IWUSR

from cachesvc.sandbox.tracing.flags import LIST, MISSING, MODIFY, READ, REMOVE, STAT, TREE, WRITE
from cachesvc.sandbox.tracing.paths import ABSENT, UNREACHABLE
from cachesvc.sandbox.tracing.syscalls import AT_REMOVEDIR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cachesvc.sandbox.tracing.syscalls import Effect

_NOREPLACE, _EXCHANGE = 1, 2  # RENAME_* of linux/fs.h
EXCLUSIVE = os.O_CREAT | os.O_EXCL


def look(mode: int) -> int:
    return MISSING if mode in (ABSENT, UNREACHABLE) else STAT


def of(effect: "Effect", mode: int, options: int) -> int:
    """For a call with one path. `effect` is its entry in syscalls.ONE_PATH."""
    if effect == "look" or mode < 0:
        return look(mode)
    if effect == "open":
        return _open(mode, options)
    if effect == "create":
        return _open(mode, os.O_CREAT | os.O_WRONLY | os.O_TRUNC)
    if effect == "make":
        return WRITE if mode == ABSENT else STAT
    if mode == ABSENT:
        return MISSING
    if effect == "modify":
        return MODIFY
    if effect == "list":
        return LIST if S_ISDIR(mode) else STAT
    if effect == "rmdir" or (effect == "unlink" and options & AT_REMOVEDIR):
        return LIST | REMOVE if S_ISDIR(mode) else STAT
    if S_ISDIR(mode):
        return STAT
    return REMOVE if effect == "unlink" else READ | MODIFY


def _open(mode: int, options: int) -> int:
    if options & (os.O_PATH | os.O_DIRECTORY):
        return look(mode)
    if mode == ABSENT:
        return WRITE if options & os.O_CREAT else MISSING
    if S_ISDIR(mode) or S_ISLNK(mode) or options & EXCLUSIVE == EXCLUSIVE:
        return STAT
    if options & os.O_TRUNC:
        return WRITE if mode & S_IWUSR else READ | MODIFY  # if it fails, the content stays
    return READ | MODIFY if options & os.O_ACCMODE else READ


def link(old: int, new: int) -> tuple[int, int]:
    if old in (ABSENT, UNREACHABLE) or new != ABSENT:
        return look(old), look(new)
    return READ | MODIFY, WRITE


def rename(old: int, new: int, options: int) -> tuple[int, int]:
    if old <= 0 or new < 0 or (options & _NOREPLACE if new else options & _EXCHANGE):
        return look(old), look(new)
    tree = TREE if S_ISDIR(old) or S_ISDIR(new) else 0
    if options & _EXCHANGE:
        return READ | REMOVE | WRITE | tree, READ | REMOVE | WRITE | tree
    if new and S_ISDIR(old) != S_ISDIR(new):
        return STAT, STAT
    # Only an empty folder can be replaced.
    return READ | REMOVE | tree, WRITE | tree | (LIST if S_ISDIR(new) else 0)
