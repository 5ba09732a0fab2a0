"""All that Steps must know of particular programs, by the name of a program's file.

A program that is not here gets the strict rule: whatever it could have learned from a call, it is
taken to have used. Each row weakens that, or adds to it, so each needs a reason. Keep it short.
A program of the project's own gains nothing from a name.
"""

import re

_MAKES = ("make", "gmake")
_NINJAS = ("ninja", "ninja-build", "samu")
# One file that is many programs, as in Alpine and other small images. It has the habits of all.
_MULTI_CALL = ("busybox", "toybox", "coreutils")
_SHELLS = ("sh", "dash", "bash", "test", "[")

# These look at a file for its kind and time, and use its size only to tell empty from not. The
# words end that if they stand in the program's arguments, or in any letter case and spacing in a
# project's file that it reads. `cmake -E compare_files` reads nothing if the sizes differ.
IGNORES_SIZES: dict[str, tuple[bytes, ...]] = {
    **dict.fromkeys((*_MAKES, *_NINJAS, *_SHELLS), ()),
    **dict.fromkeys(("cmake", "ctest"), (b"file(size", b"compare_files")),
    "meson": (b".size(",),
}

# An interpreter, named without its version, may compare times if its script has one of these words.
TIME_WORDS: dict[str, tuple[bytes, ...]] = {
    **dict.fromkeys((*_SHELLS, *_MULTI_CALL), (b" -nt ", b" -ot ")),
    **dict.fromkeys(("python", "node", "ruby"), (b"mtime",)),
    "perl": (b"mtime", b"-M "),
    "cmake": (b"IS_NEWER_THAN",),
}

# These give their children a pipe, or an unnamed file under `make -O`, and only copy its text to
# their own output. A pipe of make's is a $(shell ...), which decides things.
COPIES_TEXT = dict.fromkeys(_NINJAS, "pipe") | dict.fromkeys(_MAKES, "unnamed")

# These reuse their own earlier work, by the rules of reuse/cargo/ and reuse/tool_cache.py. So what
# runs under them is not all that a clean build would run.
KEEPS_OWN_STATE = ("cargo", "cargo-clippy", "go")

# These are meant to answer differently each time, however slowly they happened to run.
_NEVER_STORED = frozenset({"date", "mktemp", "sleep", "uuidgen"})

# What differs from run to run and changes no result: a shell's bookkeeping, a count of jobs, and
# the random value with which `meson test` fills freed memory.
UNKEYED_VARIABLES = (
    b"_=",
    b"SHLVL=",
    b"CMAKE_BUILD_PARALLEL_LEVEL=",
    b"MALLOC_PERTURB_=",
)
JOB_VARIABLES = (b"MAKEFLAGS=", b"MFLAGS=")  # keyed without their job server and job count

LOG_OF_DEPFILES = "/.ninja_deps"  # see `only_files_away`

# The options with which a program compares the times of files.
_TIME_OPTIONS = {
    **dict.fromkeys(_SHELLS, rb"[\0 ]-[no]t[\0 ]"),
    "find": rb"\0-[ac]?newer",
    "cp": rb"\0(?:-[a-zA-Z]*u|--update)",
}
_TIME_OPTIONS |= dict.fromkeys(_MULTI_CALL, b"|".join(dict.fromkeys(_TIME_OPTIONS.values())))


def compares_times(name: str, argv: bytes) -> bool:
    """`argv` has a NUL after each word."""
    if name in _MAKES or name in _NINJAS:
        return True
    return name in _TIME_OPTIONS and bool(re.search(_TIME_OPTIONS[name], argv))


def is_never_stored(name: str, called: str) -> bool:
    """`called` is the path by which it was run."""
    return (called.rpartition("/")[2] if name in _MULTI_CALL else name) in _NEVER_STORED


def only_files_away(name: str, path: str) -> bool:
    """ninja reads a child's depfile only to copy it into its own log, for a later run."""
    return name in _NINJAS and path.endswith(".d")


def only_builds_by_log(name: str, argv: bytes) -> bool:
    """Of a reader of LOG_OF_DEPFILES: a ninja, and none of its tools such as `-t deps`."""
    return name in _NINJAS and not re.search(rb"\0-[nv]*t", argv)
