"""What passes between the stages: the Plan of a request, and its Answer."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachesvc.config.project import Budget, Project
from cachesvc.model.request import Steps
from cachesvc.model.result import Result
from cachesvc.model.steps import UsedSteps
from cachesvc.sandbox.spec import ENGINES, SYSTEM_PATH, WORKSPACE, Limits, Mount
from cachesvc.sandbox.view import DATA_PATHS, PRIVATE_PATHS, within
from cachesvc.source.digest import digest_of, encode
from cachesvc.source.tree import Folder, Node
from cachesvc.store.asked import Asked
from cachesvc.store.entries import Key, Product
from toolchains import CallersPath, Fetch, HashedCache, Toolchain

# Raise this when the same Action and Tree would be built in a way that can change the outputs.
KEY_VERSION = 1
# A choice: a local hit is delivered well within it, and nobody saves and builds in less.
_MOMENT_NS = 250_000_000
# A search for a program looks here before it finds one of the system's. So the Question about
# NAME in this folder stands for "which program does the caller's PATH have under that name?".
FIRST_ON_PATH = SYSTEM_PATH[0] + "/"
# The part of a command that stands between the build and its tests.
TESTS_BEGIN = ("/bin/echo", "cachesvc: the build has passed, and the tests begin")


class SearchPath(NamedTuple):
    """The caller's value of a variable such as PYTHONPATH, and the folders that it shows."""

    text: str
    folders: tuple[str, ...]


class Action(NamedTuple):
    """All that is keyed besides the Tree."""

    steps: Steps
    detected: bool
    directory: str
    environment: dict[str, str]
    outputs: tuple[str, ...]
    mounts: tuple[str, ...]
    tools: dict[str, tuple[str, str]]  # by name: the version, and a Digest of its files
    sandbox: str
    image: str  # its digest, if the sandbox runs one
    platform: str
    files: dict[str, str]  # a preset's scripts and settings, by name
    dependencies: dict[str, str]  # by package manager and folder, the key of what is fetched
    place: str = ""  # the checkout's path, if the build must run there
    tests: Steps | None = None  # empty if they were asked for, and none were found

    @property
    def parts(self) -> Steps:
        """All that runs, in order."""
        return self.steps if self.tests is None else (*self.steps, TESTS_BEGIN, *self.tests)

    @property
    def command(self) -> Steps:
        """The parts that a user knows of."""
        return (*self.steps, *(self.tests or ()))

    def encoded(self) -> bytes:
        """The bytes that its Digest is taken of."""
        fields = self._asdict()
        if not self.place:
            del fields["place"]  # as in the Entries of earlier releases
        if self.tests is None:
            del fields["tests"]
        return encode([KEY_VERSION, fields])

    def searching(self, paths: Mapping[str, SearchPath], names: Iterable[str]) -> "Action":
        """With those of the `paths`. A value that an ecosystem has made of one stays."""
        chosen = {name: paths[name] for name in sorted(names) if name in paths}
        folders = (folder for each in chosen.values() for folder in each.folders)
        return self._replace(
            environment={name: each.text for name, each in chosen.items()} | self.environment,
            mounts=tuple(sorted({*self.mounts, *folders})),
        )


class GitView(NamedTuple):
    """A made-up `.git` among a build's sources."""

    checkout: str  # whose repository it shows
    head: str
    objects: str  # where the container shows them
    # If only what the view names is lent: the Digest of a line of tags and one of all other names.
    tips: str
    above: str  # the work tree's path in the container, if that is above the workspace


class Given(NamedTuple):
    """What a build gets because it has asked for it. `admit/` explains."""

    tools: Toolchain = Toolchain((), (), (), {})
    overlay: Mapping[str, Node | None] = {}  # by path, how the Tree differs from the scanned one
    copies: Mapping[str, str] = {}  # where the bytes are of those that the checkout lacks
    views: tuple[GitView, ...] = ()
    lent: tuple[Mount, ...] = ()  # git's objects, once they are there
    ignored: Mapping[str, Node] = {}  # the git-ignored files among the sources
    outdated: Mapping[str, str] = {}  # the sources that make is to make again, with their Digests
    older: frozenset[str] = frozenset()  # those, and the sources that are dated back with them


class ImageSource(NamedTuple):
    """Where the Action's image comes from."""

    engine: str = ""
    reference: str = ""
    id: str = ""  # by which the engine knows it
    may_stand_in: bool = False  # the engine may run it, where bubblewrap cannot
    obstacle: str = ""  # why it has to, as a clause


class Steady(NamedTuple):
    """Where Landlock runs a build. `execute/steady/` explains."""

    folder: str = ""
    links: Mapping[str, str] = {}  # by mount, where it leads if that is elsewhere


class Wanted(NamedTuple):
    """Dependencies that a build will be shown."""

    key: str
    fetch: Fetch
    optional_for: str | None  # the ecosystem, if the build may be tried without them


class Scan(NamedTuple):
    """When a Tree was read, by time.time_ns."""

    began_ns: int
    ended_ns: int

    def is_recent(self) -> bool:
        return 0 <= time.time_ns() - self.ended_ns < _MOMENT_NS


class Scanned(NamedTuple):
    """A project and its sources, for a client that makes no Plan."""

    project: Project
    scanned: Folder


# What growth is measured from: by path, the fields of Measures. Or why that is not to be had.
Base = Mapping[str, tuple[int | None, ...]] | str


class Plan(NamedTuple):
    """A resolved request."""

    project: Project
    scanned: Folder  # the sources of the checkout
    tree: Folder  # those of the build
    action: Action
    plain_action: Action  # before the build had asked for anything
    action_digest: str
    key: Key
    target: str | None
    limits: Limits
    notes: tuple[str, ...]
    budgets: tuple[Budget, ...]
    bases: Mapping[str, Base] = {}  # by ref
    wanted: tuple[Wanted, ...] = ()
    fetched: tuple[Mount, ...] = ()  # once they are there
    tool_environment: Mapping[str, str] = {}  # the part that no project has a say in
    smoke: Steps = ()
    smoke_page: str = ""
    doubts: tuple[str, ...] = ()  # notes for a failure
    hashed_cache: HashedCache | None = None
    scan: Scan = Scan(0, 0)  # of the Tree
    own_outputs: tuple[str, ...] = ()  # those that the request names, and not its target
    hidden: tuple[str, ...] = ()  # the paths of the host that this build may not see
    # It runs in this machine's own sandbox and for its own user, so it may get what it asks for.
    is_local: bool = False
    plain_wanted: tuple[Wanted, ...] = ()  # only then: before it had asked for more packages
    callers_path: CallersPath | None = None  # only then
    search_paths: Mapping[str, SearchPath] = {}  # likewise; for a build that runs their interpreter
    asked: Asked = Asked()
    given: Given = Given()
    runs_in: str = ""  # the kind of sandbox that runs it. `action.sandbox` is the one that is keyed
    may_fall_back: bool = False  # Landlock stands in if bubblewrap cannot start
    steady: Steady = Steady()  # while its jobs run
    image: ImageSource = ImageSource()
    # The Digest of the same Action under the image's engine, whose Entries serve as well.
    engine_action: str = ""

    @property
    def keys(self) -> tuple[Key, ...]:
        """Those whose Entries were built from this very Tree."""
        return (
            (self.key, _key(self.engine_action, self.tree)) if self.engine_action else (self.key,)
        )

    @property
    def is_unpacked(self) -> bool:
        """Whether it runs in an image, and not under its engine."""
        return bool(self.action.image) and self.runs_in not in ENGINES

    @property
    def mounts(self) -> tuple[Mount, ...]:
        """What is shown of the host, at its own path. One of DATA_PATHS need not exist."""
        data = DATA_PATHS if self.is_local else ()
        paths = dict.fromkeys((*self.action.mounts, *self.given.tools.mounts, *data))
        return tuple(Mount(path, path) for path in paths)

    @property
    def programs_of_project(self) -> dict[str, str]:
        """By name, the paths of those asked for that the caller's PATH has in the checkout."""
        callers, top = self.callers_path, WORKSPACE + "/"
        found = {n: callers.other_program(n) or "" for n in self.asked.programs} if callers else {}
        return {name: path[len(top) :] for name, path in found.items() if path.startswith(top)}

    @property
    def setting(self) -> str:
        """Equal for builds that may share a workspace."""
        tools = self.given.tools
        more = [*([tools] if tools.folders else []), *([self.steady] if self.steady.folder else [])]
        return digest_of(encode([self.action_digest, *more])) if more else self.action_digest

    @property
    def plain(self) -> "Plan":
        """As it was before the build had asked for anything."""
        is_plain = self.action == self.plain_action and not self.given.overlay
        return self if is_plain else keyed(self, self.plain_action, self.scanned)

    @property
    def can_be_bound(self) -> bool:
        path = self.project.checkout
        covers = any(within(each, path) for each in (*PRIVATE_PATHS, *SYSTEM_PATH))
        return self.is_local and not (covers or within(path, WORKSPACE))

    def file(self, path: str, digest: str) -> str:
        """Where a source's bytes are."""
        return self.given.copies.get(path) or self.project.file(path, digest)


def keyed(plan: Plan, action: Action, tree: Folder) -> Plan:
    digest = digest_of(action.encoded())
    return plan._replace(action=action, tree=tree, action_digest=digest, key=_key(digest, tree))


def _key(action_digest: str, tree: Folder) -> Key:
    return Key(digest_of(encode([action_digest, tree.digest])))


class Review(NamedTuple):
    """What follows for this checkout from what a build asked for."""

    notes: list[str]
    spared: frozenset[str]  # its files that no output may replace


class Answer(NamedTuple):
    """A Result, with the Product that it delivered if the build passed."""

    result: Result
    product: Product | None = None
    is_cached: bool = False  # whether the store has that as an Entry
    used: UsedSteps = UsedSteps()  # if it was built now
