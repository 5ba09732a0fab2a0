"""The last stretch before a step's own command, run with no privileges left.

The job's environment is untrusted (think of LD_PRELOAD), so it travels under inert names and takes
effect only in the final exec. That also keeps its values out of bwrap's command line, which any
user can read. The script writes a NUL to its first standard error, a pipe to the supervisor, as
proof that the container started; whatever fails after that is the build's failure.
"""

import os
from collections.abc import Mapping

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE

_MOST_WORDS = 8000  # bwrap's MAX_ARGS is 9000, its own options included
_LONGEST_WORD = 128 * 1024 - 64  # MAX_ARG_STRLEN of linux/binfmts.h, less room for an inert name

_SCRIPT = r"""printf '\0' >&2; exec 2>&1
refuse() { printf 'cachesvc: %s: %s\n' "$2" "$3"; exit "$1"; }
cd -P -- "$1" 2>/dev/null || refuse 1 "$1" 'cannot enter this folder'
PATH=$2
case $3 in */*) [ -e "$3" ];; *) command -v -- "$3" >/dev/null;; esac ||
  refuse 127 "$3" 'command not found'
shift 2
case $1 in *=*) set -- /usr/bin/nice -n 0 -- "$@";; esac
exec /usr/bin/env -i -- """  # env would take a command with = for a variable; nice does not


def prepare(job: Job) -> tuple[list[list[str]], dict[str, str]]:
    """A command line for each step, and the inert environment to start them with."""
    top = os.path.abspath(job.workspace) if job.kind == "none" else job.place or WORKSPACE
    top = job.steady + top
    directory = os.path.normpath(os.path.join(top, job.directory))
    environment = {"PWD": directory, **job.environment}  # Makefiles often use $(PWD)
    if job.kind == "none":
        scratch = os.path.abspath(job.scratch)
        environment |= {"HOME": f"{scratch}/home", "TMPDIR": f"{scratch}/tmp"}
    _check(job.steps, environment)
    inert = {f"V{n}": f"{name}={value}" for n, (name, value) in enumerate(environment.items())}
    script = _SCRIPT + "".join(f'"${name}" ' for name in inert) + '"$@"'
    path = environment.get("PATH", os.pathsep.join(SYSTEM_PATH))
    return [["/bin/sh", "-c", script, "sh", directory, path, *step] for step in job.steps], inert


def execs(step: tuple[str, ...]) -> int:
    """How many execs lead from the script to the step's own command, that one's included."""
    return 3 if "=" in step[0] else 2


def _check(steps: tuple[tuple[str, ...], ...], environment: Mapping[str, str]) -> None:
    for name, value in environment.items():
        if not name or "=" in name or not _passable(name + value):
            raise CachesvcError(
                "bad_environment",
                f"The variable {name[:80]!r} cannot be passed to a program.",
                hint="Use a name without `=`, and a value under 128 KiB without NUL.",
            )
    for step in steps:
        if not 0 < len(step) <= _MOST_WORDS or not all(map(_passable, step)):
            raise CachesvcError(
                "bad_command",
                f"The command {' '.join(step)[:80]!r} cannot be run.",
                hint=f"Give 1 to {_MOST_WORDS} words, each under 128 KiB and without NUL.",
            )


def _passable(word: str) -> bool:
    try:
        return "\0" not in word and len(os.fsencode(word)) <= _LONGEST_WORD
    except UnicodeEncodeError:
        return False
