"""A token names a call that changes nothing: one byte for its kind, then its absolute raw path.

The library's log holds tokens, and so does each Program's set of what it saw outside.
"""

import os

from cachesvc.sandbox.tracing.syscalls import FOLLOW, NOFOLLOW

# A capital follows a link at the end of the path, and a small letter does not. See library.c.
READ = b"R"  # opened to read
STATUS = b"S"  # a look that shows size and times: stat, O_PATH, O_DIRECTORY
PRESENCE = b"P"  # a look that does not: access, readlink, realpath, chdir

# Only the supervisor makes these two.
EXEC = b"X"  # a program, with its interpreters
MARK = b"="  # one mark of any other call: a byte of flags comes before the resolved path

# By the kind's byte: whether it reads, whether it shows the size, and how it treats a last link.
MEANINGS = {
    letter[0]: (kind == READ, kind != PRESENCE, last_link)
    for kind in (READ, STATUS, PRESENCE)
    for letter, last_link in ((kind, FOLLOW), (kind.lower(), NOFOLLOW))
}

# The flags with which an open may change something. O_TMPFILE includes O_DIRECTORY.
WRITING = os.O_ACCMODE & ~os.O_PATH | os.O_CREAT | os.O_TRUNC | os.O_TMPFILE & ~os.O_DIRECTORY
AT_NOFOLLOW = 0x100  # AT_SYMLINK_NOFOLLOW of linux/fcntl.h
_HIDE_SIZE = ("access", "faccessat", "faccessat2", "readlink", "readlinkat", "chdir")


def kind_of(name: str, effect: str, last_link: int, options: int) -> bytes:
    """The kind of a call in syscalls.ONE_PATH. Empty if it lists a folder or may change a path."""
    if effect == "look":
        kind = PRESENCE if name in _HIDE_SIZE else STATUS
        return kind.lower() if last_link == NOFOLLOW or options & AT_NOFOLLOW else kind
    if effect != "open" or options & WRITING:
        return b""
    kind = STATUS if options & (os.O_PATH | os.O_DIRECTORY) else READ
    return kind.lower() if options & os.O_NOFOLLOW else kind
