"""What the stages share: the state of the process, and the plan of one request."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from analyzers.client import Analyzer
from cachesvc.config.project import Budget, Project
from cachesvc.config.settings import Settings
from cachesvc.model.errors import Problem
from cachesvc.model.request import Observer, Request, Steps
from cachesvc.model.result import WorkspaceState
from cachesvc.sandbox.spec import Limits, Mount, Outcome
from cachesvc.source.tree import Folder
from cachesvc.store.entries import Key, Product
from cachesvc.store.stamps import Stamps
from cachesvc.store.store import Store
from toolchains import Diagnostic, Fetch, HashedCache

if TYPE_CHECKING:
    from cachesvc.source.watch import Watcher
    from cachesvc.store.uploads import Upload


class Tenancy(NamedTuple):
    """What holds for one of the users of a server. Of the host, they learn what a build can see."""

    user: str
    turn: "Callable[[Call], AbstractContextManager[None]]"  # waits for a place to run something
    registries: tuple[str, ...]  # the hosts that a fetch may reach
    private: str  # the server's own folder


class Context:
    """What outlives a request. `boundary` is the folder that an agent may not leave."""

    def __init__(
        self,
        settings: Settings,
        boundary: str | None,
        resident: bool,
        tenancy: Tenancy | None = None,
    ) -> None:
        self.tenancy = tenancy
        self.upload: Upload | None = None  # in place of the checkout at `boundary`
        self.settings = settings
        self.boundary = boundary
        self.resident = resident
        self.store = Store(settings.store, settings.max_size)
        self.stamps = Stamps(self.store.index)
        self.analyzer = Analyzer()
        self.watchers: dict[str, Watcher] = {}  # by root, oldest first
        private = tenancy.private if tenancy else self.store.folder
        self.hidden = (private, settings.config, settings.home)

    def turn(self, call: "Call") -> AbstractContextManager[None]:
        return self.tenancy.turn(call) if self.tenancy else nullcontext()

    def close(self) -> None:
        """Ends its helper processes and watchers. A later request starts them again."""
        self.analyzer.close()
        while self.watchers:
            self.watchers.popitem()[1].close()


class Call(NamedTuple):
    """One request in progress."""

    build_id: str
    request: Request
    observer: Observer
    cancel: threading.Event
    started: float  # seconds since the epoch
    clock: float  # the same moment, by time.monotonic
    # For a build beside the user's own work, such as of a git ref: the checkout that it is about.
    origin: Project | None = None
    unfetched: Mapping[str, str] = {}  # by ecosystem, why a script must do without its packages

    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self.clock) * 1000)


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


class Wanted(NamedTuple):
    """Dependencies that a build will be shown."""

    key: str
    fetch: Fetch
    optional_for: str | None  # the ecosystem, if the build may be tried without them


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

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(Mount(path, path) for path in self.action.mounts)


class Built(NamedTuple):
    """What came of running a build. Only a success has a `product`."""

    outcome: Outcome
    log: str
    diagnostics: list[Diagnostic]
    notes: list[str]
    workspace: WorkspaceState | None
    product: Product | None = None
    problem: Problem | None = None
    worker: tuple[str | None, str | None] = None, None  # its name, and its tools' versions


class Cancelled(Exception):
    """The caller gave up while no build was running."""


class SourceChanged(Exception):
    """A file no longer holds what was hashed. The request starts over."""


class Unfetched(Exception):
    """Dependencies that the build may not need could not be had. The request starts over."""

    def __init__(self, ecosystem: str, note: str) -> None:
        self.why = {ecosystem: note}
