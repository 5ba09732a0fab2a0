"""Keep one user from starving another: a rate for calls, and a queue for builds."""

import contextlib
import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer
from cachesvc.pipeline.context import Cancelled
from cachesvc.server.config import Config

_POLL_SECONDS = 0.05  # a choice: how soon a waiting build notices a cancel
# For Retry-After, a running mean of the builds' times. Its start is a guess, and its weight is the
# one that TCP gives a round trip (RFC 6298).
_FIRST_GUESS_SECONDS, _WEIGHT = 10.0, 1 / 8


class Busy(CachesvcError):
    def __init__(self, code: str, message: str, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        super().__init__(code, message, hint=f"Retry in {self.seconds} s.")


class Rate:
    """One user's allowance. A minute's worth may come at once."""

    def __init__(self, per_minute: int, what: str = "calls") -> None:
        self._per_minute, self._what = per_minute, what
        self._left, self._at = float(per_minute), time.monotonic()

    def spend(self) -> None:
        now, per_second = time.monotonic(), self._per_minute / 60
        self._left, self._at = (
            min(self._per_minute, self._left + (now - self._at) * per_second),
            now,
        )
        if self._left < 1:
            message = f"You have passed {self._per_minute} {self._what} a minute."
            raise Busy("rate_limited", message, (1 - self._left) / per_second)
        self._left -= 1


class Queue:
    """A free place goes to the user who has fewest builds running, then who has waited longest.

    Only a miss or a smoke test comes here, so a hit never waits.
    """

    def __init__(self, config: Config) -> None:
        self.running = Counter[str]()
        self.waiting: dict[int, str] = {}  # by ticket, the user
        self._config = config
        self._changed = threading.Condition()
        self._tickets = itertools.count(1)
        self._served: dict[str, int] = {}
        self._usual_seconds = _FIRST_GUESS_SECONDS

    @contextlib.contextmanager
    def place(self, user: str, observer: Observer, gives_up: Callable[[], bool]) -> Iterator[None]:
        with self._changed:
            self._wait(user, observer, gives_up)
            self.running[user] += 1
            self._served[user] = next(self._tickets)
        started = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                self.running[user] -= 1
                self._usual_seconds += (time.monotonic() - started - self._usual_seconds) * _WEIGHT
                self._changed.notify_all()

    def counts(self) -> tuple[Counter[str], Counter[str]]:
        """By user, the builds that run and those that wait."""
        with self._changed:
            return +self.running, Counter(self.waiting.values())

    def _wait(self, user: str, observer: Observer, gives_up: Callable[[], bool]) -> None:
        config, ticket = self._config, next(self._tickets)
        own = sum(each == user for each in self.waiting.values())
        self.waiting[ticket] = user
        try:
            if self._next() == ticket:
                return
            if own >= config.queue_per_user or len(self.waiting) > config.queue:
                whose = "Your" if own >= config.queue_per_user else "The server's"
                raise Busy("queue_full", f"{whose} queue of builds is full.", self._usual_seconds)
            observer.progress("wait", "Waiting for a place on the server")
            while self._next() != ticket:
                if gives_up():
                    raise Cancelled
                self._changed.wait(_POLL_SECONDS)
        finally:
            del self.waiting[ticket]
            self._changed.notify_all()

    def _next(self) -> int | None:
        if self.running.total() >= self._config.builds:
            return None
        ranks = [
            (self.running[user], self._served.get(user, 0), ticket)
            for ticket, user in self.waiting.items()
            if self.running[user] < self._config.builds_per_user
        ]
        return min(ranks)[2] if ranks else None
