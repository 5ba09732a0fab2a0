"""What the users of a server with `share_builds` have in common."""

import contextlib
import threading
from collections.abc import Iterator

from cachesvc.store.store import Store


class Flight:
    """A build in progress, for which others with its Key wait."""

    def __init__(self) -> None:
        self.ended = threading.Event()
        self.is_final = False  # it ran to its end and left no Entry, so each is to run their own


class Peers:
    """`store` has the Entries that they share. `sharing/equal.py` has the rules."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.flights: dict[str, Flight] = {}  # by Key

    @contextlib.contextmanager
    def leading(self, key: str) -> Iterator[Flight | None]:
        """None if another does."""
        flight = Flight()
        is_first = self.flights.setdefault(key, flight) is flight
        try:
            yield flight if is_first else None
        finally:
            if is_first:
                del self.flights[key]
                flight.ended.set()
