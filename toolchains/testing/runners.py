"""Puts each question about tests to all the ecosystems."""

import posixpath
from collections.abc import Iterator

from toolchains.ecosystems import ECOSYSTEMS, program_of, role_of
from toolchains.records import Sources, Steps, ToolchainError
from toolchains.testing.records import (
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    cannot_filter,
    program,
    total,
)

# What a test command may run without having tested anything, besides build tools and compilers.
_IDLE = frozenset(
    {
        *("echo", "printf", "true", "env", "mkdir", "rm", "touch", "cat", "sed", "ln", "mv"),
        *("uname", "dirname", "basename", "pwd", "tr", "pkg-config", "npm", "pnpm", "yarn"),
        *("ls", "find", "xargs", "sort", "head", "tail", "cut", "wc", "tee", "cp", "chmod"),
        *("date", "nproc", "which", "realpath", "readlink", "mktemp", "sleep", "git"),
    }
)


def detect(build: Steps, directory: str, sources: Sources) -> Step | None:
    """The ecosystem that builds the project is asked first."""
    folder, programs = _folder(directory, sources), {program((program_of(s),)) for s in build}
    ranked = sorted(ECOSYSTEMS, key=lambda each: not any(map(each.commands.matches, programs)))
    return next(filter(None, (each.testing().detect(build, folder) for each in ranked)), None)


def is_runner(step: Step) -> bool:
    return any(each.is_runner(step) for each in _all())


def prepared(steps: Steps, name: str, directory: str, sources: Sources) -> Steps:
    """With each runner asked for its report, and for the tests of that name if it is not empty."""
    if name.startswith("-") or not name.isprintable():
        raise ToolchainError("cannot_filter", "A filter is a name of tests, and not an option.")
    if name and not any(map(is_runner, steps)):
        raise cannot_filter(f"`{steps[-1][0]}`")
    folder = _folder(directory, sources)
    return tuple(
        next((each.prepare(step, name, folder) for each in _all() if each.is_runner(step)), step)
        for step in steps
    )


def read(run: Run) -> Reading | None:
    """A runner repeats its programs' output, so that counts only where no runner has reported."""
    from toolchains.testing import formats

    return total(each.read(run) for each in _all()) or formats.read(run.log)


def found_none(log: str) -> bool:
    """Whether a runner says there that it ran no test."""
    reading = read(Run(log, (), lambda _: ""))
    return reading is not None and not (reading.passed or reading.failures)


def may_be_a_test(argv: tuple[str, ...]) -> bool:
    """Of a process that a test command started. A shell is one if it is given a script."""
    if not argv or argv[0].startswith("."):
        return bool(argv)
    if (role := role_of(argv)) == "shell":
        return program(argv).endswith("sh") and not any(
            w[:1] == "-" and "c" in w for w in argv[1:3]
        )
    launched = argv[1:] if program(argv) == "node" and argv[1:] else argv
    return role is None and program(launched) not in _IDLE


def may_hold_a_test(argv: tuple[str, ...]) -> bool:
    """Of a process whose children are not known."""
    return role_of(argv) != "compiler"


def _all() -> Iterator[Testing]:
    return (each.testing() for each in ECOSYSTEMS)


def _folder(directory: str, sources: Sources) -> Folder:
    return Folder(
        sources.names(directory),
        lambda name: sources.read(posixpath.join(directory, name)),
        lambda: sources.files(directory),
    )
