"""What a traced job did. Paths are as the job saw them: absolute, and with no link on the way.

The supervisor imports the flags from tracing/flags.py, which needs no other module.
"""

from typing import NamedTuple


class Process(NamedTuple):
    """One program, from its exec. A fork that does not exec counts as its parent."""

    parent: int  # the index of the Process that started it or became it; -1 for a step's command
    step: int
    program: str
    argv: tuple[str, ...]
    cwd: str
    exit_code: int | None  # None if it was killed, or became another program


class Access(NamedTuple):
    """All that one Process did to one path in a writable folder.

    The times count the job's system calls. `written` is the last one that changed the path, or 0.
    """

    process: int
    path: str
    flags: int
    first: int
    written: int


class Trace(NamedTuple):
    processes: tuple[Process, ...]  # in order of exec, so a parent comes before its children
    accesses: tuple[Access, ...]  # in the workspace, /tmp, the home folder and writable mounts
    outside: dict[str, int]  # the flags of every other path, less /proc, /sys and /dev
    native: bool  # a command line asked for this machine's CPU
