"""What passes between the stages: the Plan of a request, and its Answer."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.config.project import Budget, Project
from cachesvc.model.request import Steps
from cachesvc.model.result import Result
from cachesvc.sandbox.spec import Limits, Mount
from cachesvc.source.digest import encode
from cachesvc.source.tree import Folder
from cachesvc.store.entries import Key, Product
from toolchains import Fetch, HashedCache

# Raise this when the same Action and Tree would be built in a way that can change the outputs.
KEY_VERSION = 1
# A choice: a local hit is delivered well within it, and nobody saves and builds in less.
_MOMENT_NS = 250_000_000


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

    def encoded(self) -> bytes:
        """The bytes that its Digest is taken of."""
        return encode([KEY_VERSION, self._asdict()])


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


class Plan(NamedTuple):
    """A resolved request."""

    project: Project
    tree: Folder
    action: Action
    action_digest: str
    key: Key
    target: str | None
    limits: Limits
    notes: tuple[str, ...]
    budgets: tuple[Budget, ...]
    # By ref, the sizes that growth is measured from; None for a ref that does not build.
    bases: Mapping[str, Mapping[str, int] | None] = {}
    wanted: tuple[Wanted, ...] = ()
    fetched: tuple[Mount, ...] = ()  # once they are there
    tool_environment: Mapping[str, str] = {}  # the part that no project has a say in
    smoke: Steps = ()
    doubts: tuple[str, ...] = ()  # notes for a failure
    hashed_cache: HashedCache | None = None
    scan: Scan = Scan(0, 0)  # of the Tree

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(Mount(path, path) for path in self.action.mounts)


class Answer(NamedTuple):
    """A Result, with the Product that it delivered if the build passed."""

    result: Result
    product: Product | None = None
    is_cached: bool = False  # whether the store has that as an Entry
