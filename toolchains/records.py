"""The records that pass between this package and its callers, and its one error."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

Steps = tuple[tuple[str, ...], ...]
# What a process of a build is for. The last two track their own dependencies.
Role = Literal[
    "compiler",  # turns files into files, as linkers and archivers also do
    "make",  # runs the recipes that are out of date
    "driver",  # does the same, as ninja and `cmake --build` do
    "shell",
    "relinker",  # cargo: goes by times, and links its outputs again if they are gone
    "hasher",  # go: goes by content, with its state in a HashedCache
]
Severity = Literal["error", "warning"]
BuildSystem = Literal[
    "cmake",
    "meson",
    "configure",
    "make",
    "ninja",
    "Cargo",
    "Go",
    "Maven",
    "Gradle",
    "pip",
    "npm",
    "pnpm",
    "yarn",
    "tsc",
]
BinaryFormat = Literal["elf", "pe", "macho"]
Architecture = Literal["x86_64", "aarch64"]
ErrorCode = Literal[
    "tool_missing",
    "toolchain_missing",
    "unknown_toolchain",
    "bad_manifest",
    "bad_settings",
    "no_lockfile",
    "unsupported_lockfile",
    "git_dependency",
    "cannot_filter",
]

DEPENDENCIES = "/cachesvc/dependencies"  # a container shows what was fetched in or below it
PRESET_FILES = "/cachesvc/preset"
TOOL_CACHE = "/home/build/.tool-cache"  # for what a tool would otherwise put in the workspace
# A choice: how much of a name from the project a message quotes. It is about a terminal's line.
MAX_QUOTED_NAME = 80


class ToolchainError(Exception):
    """A tool, preset or manifest is missing or unusable. `hint` says what to do next."""

    def __init__(self, code: ErrorCode, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


class Recipe(NamedTuple):
    """How to build a folder. `others` names the further build systems that it offers."""

    system: BuildSystem
    steps: Steps
    others: tuple[BuildSystem, ...] = ()
    drives_others: bool = False  # their files are there only for this one to use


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


class Need(NamedTuple):
    """A program that a build may run. `variable` is where it was named, if in a variable."""

    program: str
    variable: str | None = None
    is_guess: bool = False  # many builds never run it


class Sources(NamedTuple):
    """The files that the build will see, by their paths from the project's root."""

    names: Callable[[str], Collection[str]]  # in a folder
    read: Callable[[str], bytes]  # nothing, for what is not a file
    shallow: Callable[[Collection[str], int], list[str]]  # those of these names, to a depth
    named: Callable[[str, str], list[str]]  # those of a name, anywhere below a folder
    files: Callable[[str], list[str]]  # all that are below a folder
    has_git: bool = False  # the build gets git's data if it asks


class Probe(NamedTuple):
    """How to learn what to fetch from steps of the build itself, where no lockfile says it."""

    endings: tuple[str, ...]  # of the names of the files that may declare a download
    declared: Callable[[bytes], bytes]  # the part of such a file that does
    asks: Callable[[tuple[str, ...]], bool]  # whether a step may ask for one
    download: Callable[[bytes], "Fetch"]  # from a request; it leaves download/file
    may_do_without: bool  # the build can be tried after a download has failed
    has_tried: Callable[[str], bool]  # by its log, a build has failed to download by itself


class Additions(NamedTuple):
    """How to fetch packages that a build names only as it runs."""

    missed: Callable[[str], list[str]]  # by the log of a failed build
    steps: Callable[[tuple[str, ...]], Steps]  # that fetch those


class Fetch(NamedTuple):
    """How to get dependencies, in a workspace that holds only `files` and `made_up`.

    It is described on every hit, so whatever takes work belongs in one of its functions.
    """

    name: str  # of the package manager
    directory: str  # where its steps run
    files: tuple[str, ...]  # manifests and lockfiles
    steps: Steps  # these have the network and the user's settings, so they run no project code
    # Given the workspace's folder on the host: for each place in a build's container, the
    # relative path that is shown there, read-only.
    shown: Callable[[str], Mapping[str, str]]
    tools: tuple[str, ...] = ()  # those whose identity the result depends on
    keyed: tuple[str, ...] = ()  # those of `files` that it depends on, if not all
    salt: str = ""  # whatever else it depends on
    made_up: Callable[[Sources], Mapping[str, bytes]] = lambda _: {}
    install: Steps = ()  # these run afterwards, with neither network nor settings
    environment: Mapping[str, str] = {}
    variables: tuple[str, ...] = ()  # how the names of the user's own variables start
    user_files: Callable[[str], Mapping[str, bytes]] = lambda _: {}  # from a home, to the new one
    writable: tuple[str, ...] = ()  # in each shown folder, where a build gets an empty folder
    leftovers: tuple[str, ...] = ()  # removed at the end
    cure: str = ""  # for a failure of `steps`
    runs_project_code: bool = False  # `steps` do after all, so the user must allow them
    # If `files` leave versions open: the folder whose content says which were chosen. It is keyed.
    chosen: str = ""
    probe: Probe | None = None  # stands in for `steps`; `made_up` gives the hooks for the tool
    additions: Additions | None = None
    manifests: tuple[str, ...] = ()  # the sources that say which packages are for development

    @property
    def has_unkeyed_inputs(self) -> bool:
        """Whether sources that it does not depend on could still tamper with it."""
        return bool(self.keyed or self.probe)


class Preset(NamedTuple):
    """A choice of compilers, as named by `--toolchain`."""

    environment: Mapping[str, str]
    required: tuple[str, ...]
    cmake_arguments: tuple[str, ...] = ()
    files: Mapping[str, str] = {}  # by name, the texts to show in PRESET_FILES, which is on PATH
    platform: tuple[BinaryFormat, Architecture] | None = None  # of what it makes
    fetches: tuple[Fetch, ...] = ()


class HashedCache(NamedTuple):
    """The cache of a hasher. It outlasts workspaces."""

    folder: str  # in the container
    seeds: Mapping[str, str]  # by name, the files that a new one starts with
    # Whether a program that the tool runs has its result cached, and may read what is not hashed.
    reads_more: Callable[[tuple[str, ...]], bool]
    # From its name and text: whether a file that the tool opened in a package's folder is hashed.
    hashes: Callable[[str, Callable[[], str]], bool]


class Use(NamedTuple):
    """What an ecosystem adds to a build."""

    needs: tuple[Need, ...] = ()
    environment: Mapping[str, str] = {}
    fetches: tuple[Fetch, ...] = ()
    steps: Steps = ()  # to run instead, such as without an `npm ci` that the fetch has done
    is_optional: bool = False
    doubt: str = ""  # why an optional one cannot work, to be said if the build fails
    wrappers: tuple[str, ...] = ()  # folders of the container, to stand first on its PATH
    path_first: tuple[str, ...] = ()  # the folders of a version that the project has chosen
    cache: HashedCache | None = None
