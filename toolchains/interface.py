"""What an ecosystem fills in: an `Ecosystem`, made of one small record for each job.

Every hit imports each ecosystem's `__init__.py`. So that file holds the record and the few
functions that a hit calls, and imports the rest inside the function that needs it.
"""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from toolchains.records import (
    Identity,
    Need,
    Preset,
    Recipe,
    Role,
    Sources,
    Steps,
    Tool,
    Use,
)

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

EcosystemName = Literal["c", "rust", "go", "java", "python", "node"]
# Runs a program with arguments, and gives what it printed ("" if it failed).
Ask = Callable[..., str]


class Task(NamedTuple):
    """A build that uses an ecosystem's tools."""

    steps: Steps
    folders: tuple[str, ...]  # where it runs them
    is_direct: bool  # a step is one of those tools; else a script is thought to call them
    environment: Mapping[str, str]
    sources: Sources


class ToolMounts(NamedTuple):
    """What a tool needs of the host, besides the usual folders of its prefix."""

    mounts: tuple[str, ...] = ()
    environment: Mapping[str, str] = {}


class Commands(NamedTuple):
    """Which commands belong to the ecosystem."""

    names: frozenset[str]
    matches: Callable[[str], bool]  # one of `names`, or a variant such as gcc-12
    # The command that a step amounts to, if not its first word: pip, for `python3 -m pip`.
    stands_for: Callable[[tuple[str, ...]], str | None] = lambda _step: None
    test_runners: tuple[str, ...] = ()  # allowed like `names`, though they build nothing


class Detection(NamedTuple):
    """How to recognise its projects, and the command that builds one."""

    # From a folder's names, whether PATH has a tool, and a reader for that folder's files.
    recipes: Callable[
        [Collection[str], Callable[[str], bool], Callable[[str], bytes]], list[Recipe]
    ]
    manifests: tuple[str, ...] = ()
    script_pattern: bytes = b""  # found in a script that calls its tools
    # Whether a folder's build file works only as a part of some parent folder's.
    is_fragment: Callable[[str, Recipe, Sources], bool] = lambda _folder, _recipe, _sources: False
    # From a failed command, its folder's names and its log: the command with the step it lacked.
    missing_step: Callable[[Steps, Collection[str], str], Steps | None] = lambda _s, _n, _l: None


class Tools(NamedTuple):
    """How to find and identify its programs on the host, and show them to a container."""

    debian_packages: Mapping[str, str]  # by program, for the hint when one is missing
    identify: Callable[[Tool, Ask], Identity | None]  # None for another ecosystem's tool
    mounts: Callable[[Tool, str], ToolMounts] = lambda _tool, _real_path: ToolMounts()
    # From a program's path and the project's root: what a version manager's stand-in would run
    # (None if nothing), or else that same path.
    resolve_shim: Callable[[str, str], str | None] = lambda path, _root: path
    # The programs that any command may run in its turn, such as a compiler under make.
    needs: Callable[[Steps, Mapping[str, str]], list[Need]] = lambda _steps, _environment: []
    links_c: bool = True  # its tools may call a C compiler or a linker


class Setup(NamedTuple):
    """What it adds to a build: variables, and dependencies to fetch."""

    # The caller's own, which reach the build and its Key. One that ends in _ begins many names.
    flag_variables: frozenset[str]
    use: Callable[[Task], Use] | None = None  # None for C, which every build is taken to use
    parallel_environment: Callable[[int, Mapping[str, str]], dict[str, str]] = lambda _n, _e: {}
    # For one with no `use`: what it adds to a command that may download, or else None.
    downloads: Callable[[Task], Use | None] = lambda _task: None


class Presets(NamedTuple):
    """Its choices for `--toolchain`, and how one changes a command."""

    by_name: Mapping[str, Preset] = {}
    environment: Callable[[Steps, Preset], dict[str, str]] = lambda _steps, _preset: {}
    steps: Callable[[Steps, Preset], Steps] = lambda steps, _preset: steps


class Reuse(NamedTuple):
    """What a warm build must know of its processes and files. By default none runs warm."""

    role_of: Callable[[tuple[str, ...]], Role | None] = lambda _argv: None
    is_bookkeeping: Callable[[str], bool] = lambda _path: False


class Lockfiles(NamedTuple):
    """The files that pin its packages. `read` in its module `lockfiles` makes a Lock of one."""

    names: tuple[str, ...] = ()  # the first that a folder has is the one in force
    manifest: str = ""  # those of this name, in and below that folder, are needed to read it
    sums: str = ""  # the file beside it that has its packages' hashes


class Ecosystem(NamedTuple):
    """All that is particular to one family of languages and build tools."""

    name: EcosystemName
    commands: Commands
    detection: Detection
    tools: Tools
    setup: Setup
    log_parser: Callable[[], "LogParser"]  # imports it, since a hit reads no log
    testing: Callable[[], "Testing"]  # likewise, since a build runs no tests
    # From the paths that a build made, and whether a path is a source: those that are no outputs.
    intermediates: Callable[[Collection[str], Callable[[str], bool]], set[str]] = lambda _m, _s: (
        set()
    )
    presets: Presets = Presets()
    reuse: Reuse = Reuse()
    lockfiles: Lockfiles = Lockfiles()
