"""What the caller of a request may do. A front end chooses the Rights, and the stages obey them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, Protocol

from cachesvc.model.request import Observer, Pushing
from cachesvc.model.result import Result

if TYPE_CHECKING:
    from cachesvc.pipeline.peers import Peers

    class Turn(Protocol):
        def __call__(
            self, observer: Observer, cancel: Event, is_moot: Callable[[], bool] = ...
        ) -> AbstractContextManager[None]:
            """Holds a place while a build runs. Once the wait `is_moot`, it ends as by a cancel."""

else:  # a hit does not pay for them
    Peers = Turn = object


def at_once(
    observer: Observer, cancel: Event, is_moot: Callable[[], bool] = bool
) -> AbstractContextManager[None]:
    return nullcontext()


class Rights(NamedTuple):
    """By default all of them, as for the user at their own command line."""

    root: str | None = None  # the folder that the caller may not leave
    any_command: bool = True  # else only those on the allow-list
    any_image: bool = True  # else only those that the user's config allows
    any_sandbox: bool = True  # else only the user chooses the sandbox and its mounts
    sandbox: str | None = None  # the one that the user has chosen for all of the caller's requests
    any_variable: bool = True  # else none may hold a credential, or show a tool's folder
    any_timeout: bool = True  # else the limit in the user's config is the most
    trusts_git_config: bool = True  # else git runs no program that the repository names
    sees_host: bool = True  # else the caller learns of the host only what a build can see
    sees_ignored: bool = True  # else a build gets no git-ignored file that `include` leaves out
    sees_branches: bool = True  # else git shows a build only its own history, and the tags in it
    registries: tuple[str, ...] | None = None  # the hosts that a fetch may reach; None for all
    guest: str | None = None  # the caller's name, if they are not the user of this process
    turn: Turn = at_once  # waits until the caller may run something
    peers: Peers | None = None  # the other guests, if they share equal builds
    uploads: str | None = None  # the folder of the guest's uploads, whose Builds are theirs too
    counted: Callable[[Result], None] = lambda _: None  # hears of each Build that is recorded
    pulls_entries: bool = True  # else only Steps come from the remote
    pushing: Pushing | None = None

    @property
    def trusts_build(self) -> bool:
        return self.pushing is None or self.pushing.is_trusted

    @property
    def sees_all_of_git(self) -> bool:
        """Else neither the repository's own objects are lent, nor is the real `.git` a source."""
        return self.sees_ignored and self.sees_branches


def of_agent(root: str) -> Rights:
    """An agent works for the user, but may have been misled by what it read."""
    return Rights(
        root,
        any_command=False,
        any_image=False,
        any_sandbox=False,
        any_variable=False,
        trusts_git_config=False,
        sees_ignored=False,
    )


def of_guest(name: str, root: str, registries: tuple[str, ...], turn: Turn = at_once) -> Rights:
    """One of the users of a team server or a worker, who do not trust each other."""
    return of_agent(root)._replace(
        any_timeout=False, sees_host=False, registries=registries, guest=name, turn=turn
    )
