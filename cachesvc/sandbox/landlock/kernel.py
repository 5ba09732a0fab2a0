"""Landlock's system calls, and the loss of all capabilities."""

import ctypes
import os
import stat
import struct

# From asm-generic/unistd.h, the same on every CPU, and from linux/landlock.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _MAKE_CHAR, _MAKE_BLOCK = 1, 2, 4, 8, 1 << 6, 1 << 11
_FIRST_RIGHTS, _REFER, _TRUNCATE = (1 << 13) - 1, 1 << 13, 1 << 14
_SCOPES = 3  # abstract sockets and signals
# The first versions that can allow a rename between folders, refuse a truncation, and keep signals.
MOVES_FILES, GUARDS_SIZES, GUARDS_SIGNALS = 2, 3, 6

READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = (_FIRST_RIGHTS | _REFER | _TRUNCATE) & ~(_MAKE_CHAR | _MAKE_BLOCK)
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS, _SIGKILL = 1, 38, 9  # linux/prctl.h
_CAPABILITY_VERSION = 0x20080522  # linux/capability.h

_libc = ctypes.CDLL(None, use_errno=True)


def call(number: int, *arguments: object) -> int:
    """Any system call. Raises OSError."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return _checked(_libc.syscall(ctypes.c_long(number), *words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """0 if the kernel lacks Landlock, or a seccomp profile refuses it."""
    try:
        return call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def ruleset(version: int, grants: list[tuple[bytes, int]]) -> int:
    """A descriptor. A path that is a link, or has gone, is left out."""
    handled = _FIRST_RIGHTS | (_REFER if version >= MOVES_FILES else 0)
    handled |= _TRUNCATE if version >= GUARDS_SIZES else 0
    attributes = struct.pack("QQQ", handled, 0, _SCOPES if version >= GUARDS_SIGNALS else 0)
    rules = call(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in grants:
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            mode = os.fstat(place).st_mode
            allowed = rights & handled & (-1 if stat.S_ISDIR(mode) else _OF_FILES)
            if not stat.S_ISLNK(mode):
                call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", allowed, place), 0)
        finally:
            os.close(place)
    return rules


def restrict(rules: int) -> None:
    """For a forked child. With no new privileges, not even root gains a capability by an exec."""
    for option, value in ((_PR_SET_NO_NEW_PRIVS, 1), (_PR_SET_PDEATHSIG, _SIGKILL)):
        _checked(_libc.prctl(*map(ctypes.c_ulong, (option, value, 0, 0, 0))))
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    _checked(_libc.capset(header, bytes(24)))
    call(_RESTRICT_SELF, rules, 0)
