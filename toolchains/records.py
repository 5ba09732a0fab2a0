"""The records that this package takes and gives, and its one error."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

Steps = tuple[tuple[str, ...], ...]
# compiler: turns files into files, as linkers and archivers also do. make, driver: runs the
# recipes that are out of date. configure: probes. chore: changes files without reading them.
Role = Literal["compiler", "make", "driver", "configure", "shell", "chore", "mover"]
Severity = Literal["error", "warning"]


class ToolchainError(Exception):
    """A tool or preset that the build needs is not there. `hint` says what to do next."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


class Recipe(NamedTuple):
    """How to build a folder. `others` names the further build systems that it offers."""

    system: str
    steps: Steps
    others: tuple[str, ...] = ()


class Tool(NamedTuple):
    """A program of the host. `name` is how the build calls it, less any folder."""

    name: str
    path: str


class Toolchain(NamedTuple):
    """The tools of a build, and what a container needs in order to run those very tools."""

    tools: tuple[Tool, ...]
    folders: tuple[str, ...]  # to put before the system's PATH
    mounts: tuple[str, ...]  # to show read-only at their own path
    environment: dict[str, str]  # to lay over the build's environment


class Identity(NamedTuple):
    """A tool's version line, and the real paths whose content stands for the tool."""

    version: str
    files: tuple[str, ...]


class Diagnostic(NamedTuple):
    """One error or warning. `unit` is the translation unit whose compile gave it."""

    severity: Severity
    file: str | None
    line: int | None
    column: int | None
    code: str | None
    message: str
    unit: str | None


class Preset(NamedTuple):
    """A choice of compilers, as named by `--toolchain`."""

    environment: Mapping[str, str]
    required: tuple[str, ...]
    cmake_arguments: tuple[str, ...] = ()
    meson_cross_file: str | None = None


class Need(NamedTuple):
    """A program that a build may run. `variable` is where it was named, if in a variable."""

    program: str
    variable: str | None = None


class Origin(NamedTuple):
    """Where a log was written, for turning its paths into the project's."""

    workspace: str
    directory: str
    exists: Callable[[str], bool]


# Runs a program with arguments, and gives what it printed ("" if it failed).
Ask = Callable[..., str]


class Ecosystem(NamedTuple):
    """All that is particular to one family of languages and build tools."""

    commands: frozenset[str]
    flag_variables: frozenset[str]
    presets: Mapping[str, Preset]
    packages: Mapping[str, str]  # the Debian package of each program
    is_command: Callable[[str], bool]
    recipes: Callable[[Collection[str], Callable[[str], bool]], list[Recipe]]
    is_fragment: Callable[[str, Recipe], bool]
    parallel_environment: Callable[[int, Mapping[str, str]], dict[str, str]]
    needs: Callable[[Steps, Mapping[str, str]], list[Need]]
    preset_environment: Callable[[Steps, Preset], dict[str, str]]
    preset_steps: Callable[[Steps, Preset], Steps]
    identify: Callable[[Tool, Ask], Identity | None]
    intermediates: Callable[[Collection[str], Callable[[str], bool]], set[str]]
    diagnostics: Callable[[str, Origin], list[Diagnostic]]
    role_of: Callable[[tuple[str, ...]], Role | None]
    is_bookkeeping: Callable[[str], bool]
    missing_step: Callable[[Steps, Collection[str], str], Steps | None]
