"""What the users of a server with `share_builds` have in common."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from cachesvc.pipeline.lineage import Lineage
from cachesvc.store.store import Store


class Flight:
    """A build in progress, for which others with its Key may wait."""

    def __init__(self, lineage: Lineage, start: str | None) -> None:
        self.lineage = lineage
        self.start = start  # a name for what its workspace holds at first, if it has one
        self.is_final = False  # it ran to its end, so who cannot take it is to run their own


class Peers:
    """`store` has the Entries that they share. `sharing/equal.py` has the rules."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._flights: dict[str, tuple[Flight, ...]] = {}  # by Key
        self._lock = threading.Lock()

    def flights(self, key: str) -> tuple[Flight, ...]:
        return self._flights.get(key, ())

    @contextlib.contextmanager
    def leading(self, key: str, own: Flight, will_do: Callable[[Flight], bool]) -> Iterator[bool]:
        """False if another's build `will_do`."""
        with self._lock:
            if leads := not any(map(will_do, self.flights(key))):
                self._flights[key] = (*self.flights(key), own)
        try:
            yield leads
        finally:
            with self._lock:
                self._flights[key] = tuple(each for each in self.flights(key) if each is not own)
                if not self._flights[key]:
                    del self._flights[key]
