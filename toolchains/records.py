"""The records that this package takes and gives, and its one error."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

Steps = tuple[tuple[str, ...], ...]
# compiler: turns files into files, as linkers and archivers also do. make, driver: runs the
# recipes that are out of date. configure: probes. chore: changes files without reading them.
# The last two track their own dependencies. relinker (cargo): goes by times, and links its
# outputs again if they are gone. hasher (go): goes by content, with its state in a HashedCache.
Role = Literal[
    "compiler",
    "make",
    "driver",
    "configure",
    "shell",
    "chore",
    "mover",
    "relinker",
    "hasher",
]
DEPENDENCIES = "/cachesvc/dependencies"  # a container shows what was fetched in or below it
PRESET_FILES = "/cachesvc/preset"
TOOL_CACHE = "/home/build/.tool-cache"  # for what a tool would otherwise put in the workspace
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
    files: Mapping[str, str] = {}  # by name, the texts to show in PRESET_FILES, which is on PATH
    platform: tuple[str, str] | None = None  # the format and architecture that it makes
    fetches: "tuple[Fetch, ...]" = ()


class Need(NamedTuple):
    """A program that a build may run. `variable` is where it was named, if in a variable."""

    program: str
    variable: str | None = None


class Origin(NamedTuple):
    """Where a log was written, for turning its paths into the project's."""

    workspace: str
    directory: str
    exists: Callable[[str], bool]
    read: Callable[[str], str] = lambda _: ""
    named: Callable[[str], list[str]] = lambda _: []  # the sources that have a name
    is_explained: bool = False  # another ecosystem has found an error, so an echo adds nothing


# Runs a program with arguments, and gives what it printed ("" if it failed).
Ask = Callable[..., str]


class Sources(NamedTuple):
    """The files that the build will see, by their paths from the project's root."""

    names: Callable[[str], Collection[str]]  # in a folder
    read: Callable[[str], bytes]  # nothing, for what is not a file
    shallow: Callable[[Collection[str], int], list[str]]  # those of these names, to a depth
    named: Callable[[str, str], list[str]]  # those of a name, anywhere below a folder
    files: Callable[[str], list[str]]  # all that are below a folder


class Task(NamedTuple):
    """A build that uses an ecosystem's tools."""

    steps: Steps
    folders: tuple[str, ...]  # where it runs them
    is_direct: bool  # a step is one of those tools; else a script is thought to call them
    environment: Mapping[str, str]
    sources: Sources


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


class Exposed(NamedTuple):
    """What a tool needs of the host, besides the usual folders of its prefix."""

    mounts: tuple[str, ...] = ()
    environment: Mapping[str, str] = {}


class Ecosystem(NamedTuple):
    """All that is particular to one family of languages and build tools."""

    name: str
    commands: frozenset[str]
    flag_variables: frozenset[str]
    packages: Mapping[str, str]  # the Debian package of each program
    is_command: Callable[[str], bool]
    # From a folder's names, whether PATH has a tool, and a reader for that folder's files.
    recipes: Callable[
        [Collection[str], Callable[[str], bool], Callable[[str], bytes]], list[Recipe]
    ]
    identify: Callable[[Tool, Ask], Identity | None]
    intermediates: Callable[[Collection[str], Callable[[str], bool]], set[str]]
    diagnostics: Callable[[str, Origin], list[Diagnostic]]
    manifests: tuple[str, ...] = ()
    mention: bytes = b""  # a pattern for a script that calls its tools
    use: Callable[[Task], Use] | None = None
    # The command that a step amounts to, if not its first word: pip, for `python3 -m pip`.
    stands_for: Callable[[tuple[str, ...]], str | None] = lambda _step: None
    links_c: bool = True  # its tools may call a C compiler or a linker
    # From a program's path and the project's root: what a version manager's stand-in would run
    # (None if nothing), or else that same path.
    behind_shim: Callable[[str, str], str | None] = lambda path, _: path
    expose: Callable[[Tool, str], Exposed] = lambda _tool, _real_path: Exposed()
    # A log, less those of its own messages that would pass for a C compiler's.
    without_own: Callable[[str], str] = lambda log: log
    presets: Mapping[str, Preset] = {}
    is_fragment: Callable[[str, Recipe, Sources], bool] = lambda _folder, _recipe, _sources: False
    parallel_environment: Callable[[int, Mapping[str, str]], dict[str, str]] = lambda _n, _e: {}
    needs: Callable[[Steps, Mapping[str, str]], list[Need]] = lambda _steps, _environment: []
    preset_environment: Callable[[Steps, Preset], dict[str, str]] = lambda _steps, _preset: {}
    preset_steps: Callable[[Steps, Preset], Steps] = lambda steps, _preset: steps
    role_of: Callable[[tuple[str, ...]], Role | None] = lambda _argv: None
    is_bookkeeping: Callable[[str], bool] = lambda _path: False
    missing_step: Callable[[Steps, Collection[str], str], Steps | None] = lambda _s, _n, _l: None
