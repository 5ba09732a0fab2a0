"""What every kind of remote does, and how it fails."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

CHUNK = 1 << 16  # a choice: small, so that an object that is too large is refused early
CLIENT_SECONDS = 300  # a choice: long, since it only ends a request that nobody waits for any more


class Unreachable(Exception):
    """The remote is down, slow or refuses. The message holds no credentials."""


class Misconfigured(Unreachable):
    """Waiting will not help: the URL or the credentials are wrong."""


class Listed(NamedTuple):
    name: str
    size: int
    modified: float


class Backend(Protocol):
    """Paths are relative to the remote's URL. A folder that is absent is empty."""

    removes_at_once: int  # how many paths make one request of `remove`

    def get(self, path: str) -> Iterable[bytes] | None: ...

    def has(self, path: str) -> bool: ...

    def put(self, path: str, data: bytes) -> None: ...

    def remove(self, paths: Sequence[str]) -> None:
        """Those that are absent are no fault."""

    def objects(self, folder: str) -> Iterator[Listed]:
        """Those directly in it, asked for as they are needed."""

    def folders(self, folder: str) -> list[str]: ...


def refusal(status: int, text: str) -> Unreachable:
    return (Misconfigured if status in (401, 403) else Unreachable)(f"it answered {text}")
