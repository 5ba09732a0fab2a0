"""What every stage is given: where it works and for whom, and the request in progress."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from analyzers.client import Analyzer
from cachesvc.config.project import Project
from cachesvc.config.settings import Settings
from cachesvc.model.request import Observer, Request
from cachesvc.pipeline.helpers import Helpers
from cachesvc.pipeline.rights import Rights
from cachesvc.source.tree import Folder
from cachesvc.store.asked import Asked
from cachesvc.store.stamps import Stamps
from cachesvc.store.store import Store

if TYPE_CHECKING:
    from cachesvc.pipeline.lineage import Lineage
else:  # a hit does not pay for it
    Lineage = object

PAUSE_SECONDS = 0.05  # a choice: short beside any fetch


class Origin(ABC):
    """Where the sources come from. `resolve/origins.py` has the three kinds."""

    takes_outputs: bool  # whether there is a checkout to restore them into
    has_git: bool  # whether its other refs can be had

    @abstractmethod
    def project(self, context: "Context", directory: str) -> Project: ...

    @abstractmethod
    def tree(self, context: "Context", project: Project, mounts: tuple[str, ...]) -> Folder: ...

    def repository(self, top: str) -> str | None:
        """For a folder of the sources that holds a `.git`: the checkout that has its git data."""
        return top if self.has_git else None

    def commit(self, top: str) -> str | None:
        """The commit that those sources are, unless they are that checkout's as it stands."""
        return None

    def branch(self, top: str) -> str:
        """The full name of the branch that a checkout of that commit would be on, or ""."""
        return ""


class Context(NamedTuple):
    """It outlives a request. Contexts that differ in `rights` or `origin` share all the rest."""

    settings: Settings
    store: Store
    stamps: Stamps
    helpers: Helpers
    hidden: tuple[str, ...]  # the paths of the host that no build may see
    rights: Rights
    origin: Origin

    @staticmethod
    def open(
        settings: Settings,
        rights: Rights,
        origin: Origin,
        *,
        resident: bool,
        private: str | None = None,
    ) -> "Context":
        """`private` is a folder around the store that is to be hidden whole, such as a server's."""
        store = Store(settings.store, settings.max_size)
        hidden = (private or store.folder, settings.config, settings.home)
        helpers = Helpers(resident=resident)
        return Context(settings, store, Stamps(store.index), helpers, hidden, rights, origin)

    @property
    def analyzer(self) -> Analyzer:
        return self.helpers.analyzer

    def project(self, directory: str) -> Project:
        """`directory` has been through `gate.confine`, or was given by `refs.checked_out`."""
        return self.origin.project(self, directory)

    def tree(self, project: Project, mounts: tuple[str, ...]) -> Folder:
        return self.origin.tree(self, project, mounts)


class Call(NamedTuple):
    """One request in progress."""

    build_id: str
    request: Request
    observer: Observer
    cancel: threading.Event
    started: float  # seconds since the epoch
    clock: float  # the same moment, by time.monotonic
    is_aside: bool = False  # not a step in the user's own work: a git ref, a matrix's cell, a trial
    label: str = ""  # gives it workspaces of its own, so that it does not take the project's
    unfetched: Mapping[str, str] = {}  # by ecosystem, why a script must do without its packages
    asked: Asked | None = None  # what its build asks for, if the request has learned more of that
    lineage: Lineage | None = None  # of its build, if other users may get that
    is_gate: bool = False  # aside, but its verdict is the user's: of prewarm, or a matrix's cell

    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self.clock) * 1000)

    def heed_cancel(self) -> None:
        if self.cancel.is_set():
            raise Cancelled

    def pause(self) -> None:
        """Between two looks at what another request is fetching."""
        self.cancel.wait(PAUSE_SECONDS)
        self.heed_cancel()


class Cancelled(Exception):
    """The caller gave up while no build was running."""


class SourceChanged(Exception):
    """A file no longer holds what was hashed. The request starts over."""


class Unfetched(Exception):
    """Dependencies that the build may not need could not be had. The request starts over."""

    def __init__(self, ecosystem: str, note: str) -> None:
        self.why = {ecosystem: note}


class Learned(Exception):
    """The build asks for more than it was given. The request starts over, as the text says."""

    def __init__(self, asked: Asked, how: str) -> None:
        super().__init__(how)
        self.asked = asked
