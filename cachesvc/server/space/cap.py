"""Hold the whole server to `disk_size`, builds in progress included.

A thread looks at the total several times a second. Past the cap it evicts what was used least
recently, whoever's it is. It spares what a call under way has used, and a client is about to fetch.
If even evicting all the rest would not do, it evicts nothing, and stops the work of the one user
who holds the most that cannot be evicted.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.pipeline.context import Cancelled
from cachesvc.server.cache.objects import Objects
from cachesvc.server.config import Config
from cachesvc.server.space.usage import Space, Spaces, Usage
from cachesvc.store import garbage, kept

# Choices. A build can pass the cap by what it writes between two looks. Walking a large workspace
# is slow, so the pause after a look is at least a few times as long as the look.
_LOOK_SECONDS, _PAUSE_FACTOR = 0.1, 4
_QUIET_SECONDS = 0.5  # between looks while no user has a call under way
_SPARED_SECONDS = 5  # a choice: a client's next request follows within a round trip
_HEADROOM = 0.9  # a choice: evict down to this share of the cap, so that it is seldom done
_NEVER = math.inf


class _Work:
    """A call, build or upload. What its user has used since it `began` is spared."""

    def __init__(self, user: str, cancel: threading.Event | None) -> None:
        self.user, self.cancel = user, cancel
        self.began, self.ended = time.time(), _NEVER
        self.stopped_at: int | None = None  # the bytes that its user had in progress


class _Evictable(NamedTuple):
    ages: list[tuple[float, int]]  # when things were last used, with their bytes
    evict: Callable[[float], object]  # all that was last used until then


class Disk:
    """Safe from any thread."""

    def __init__(self, config: Config, max_size: int, cache: Objects) -> None:
        self.spaces, self._cap = Spaces(config, max_size, cache), config.disk_size
        self._works: list[_Work] = []
        self._lock, self._wake = threading.Lock(), threading.Event()

    def usage(self) -> Usage:
        """It walks the workspaces of running builds, so call it off the event loop."""
        return self.spaces.usage(frozenset(work.user for work in self._recent()))

    def watch(self) -> None:
        if self._cap:
            threading.Thread(target=self._watch, args=(self._cap,), daemon=True).start()

    @contextlib.contextmanager
    def used_by(self, user: str, cancel: threading.Event | None = None) -> Iterator[None]:
        """Work with a `cancel` can be stopped by it, and then ends in an error that says why."""
        work = _Work(user, cancel)
        with self._lock:
            self._works.append(work)
        self._wake.set()
        try:
            yield
        except Cancelled:
            if work.stopped_at is None:
                raise
        finally:
            if work.stopped_at is not None:
                self._discard_workspaces(work)
            work.ended = time.time()
            self.spaces.of(user).changed()
            self._recent()
        if work.stopped_at is not None:
            raise CachesvcError(
                "disk_full",
                f"Stopped, as the server's disk would pass its cap of {format_size(self._cap or 0)}"
                f". Your builds and uploads in progress took {format_size(work.stopped_at)}.",
                hint="Build less at once, or ask the operator to raise `disk_size` under [server].",
                fixable=False,
            )

    def _discard_workspaces(self, work: _Work) -> None:
        """As the newest of all, they would push out what is of use to others."""
        store = self.spaces.of(work.user).store
        with contextlib.suppress(CachesvcError, OSError):
            for each in kept.idle(store):
                if each.used >= work.began:
                    kept.discard(store, each.name)

    def _recent(self) -> list[_Work]:
        with self._lock:
            since = time.time() - _SPARED_SECONDS
            self._works = [work for work in self._works if work.ended > since]
            return list(self._works)

    def _watch(self, cap: int) -> None:
        while True:
            self._wake.clear()
            began = time.monotonic()
            try:
                usage = self.usage()
                pause = (time.monotonic() - began) * _PAUSE_FACTOR
                if usage.parts.total > cap:
                    self._enforce(usage, cap)
            except (CachesvcError, OSError) as error:
                logging.getLogger(__name__).error("Cannot hold `disk_size`: %s", error)
                pause = _QUIET_SECONDS
            time.sleep(max(_LOOK_SECONDS, pause))
            if not self._recent():
                self._wake.wait(_QUIET_SECONDS)

    def _enforce(self, usage: Usage, cap: int) -> None:
        works, total = self._recent(), usage.parts.total
        if any(work.stopped_at is not None and work.ended == _NEVER for work in works):
            return  # its bytes are about to go
        held = {name: parts.total for name, parts in usage.users.items()}
        found = list(self._evictable(self.spaces.shared, _NEVER))
        for space in self.spaces.users():
            spared = min((w.began for w in works if w.user == space.name), default=_NEVER)
            own = list(self._evictable(space, spared))
            held[space.name] = held.get(space.name, 0) - _bytes(own, _NEVER)
            found += own
        cache = self.spaces.cache
        cached: _Evictable = _Evictable(
            cache.ages(), lambda until: cache.shrink(cache.used - _bytes([cached], until))
        )
        found.append(cached)
        if total - _bytes(found, _NEVER) > cap and held:
            user = max(held, key=held.__getitem__)
            # No user's build is stopped for the sake of larger uploads to the shared cache.
            is_largest = held[user] > usage.parts.cache - _bytes([cached], _NEVER)
            if is_largest and self._stop([work for work in works if work.user == user], usage):
                return
        until, excess = -_NEVER, total - cap * _HEADROOM
        for used, size in sorted(age for each in found for age in each.ages):
            if excess > 0:
                until, excess = used, excess - size
        for each in found:
            if _bytes([each], until):
                each.evict(until)

    def _stop(self, works: list[_Work], usage: Usage) -> bool:
        running = [work for work in works if work.cancel and work.ended == _NEVER]
        for work in running:
            assert work.cancel
            work.stopped_at = usage.users[work.user].running
            work.cancel.set()
        if running:
            message = "Stopped the work of %s, which would have passed `disk_size`."
            logging.getLogger(__name__).warning(message, running[0].user)
        return bool(running)

    def _evictable(self, space: Space, spared: float) -> Iterator[_Evictable]:
        """Less what was used since `spared`."""

        def evict(action: Callable[[float], object], until: float) -> None:
            action(min(until, math.nextafter(spared, 0)))
            space.changed()

        store, uploads = space.store, space.uploads
        if spared == _NEVER:
            yield _Evictable(
                [(uploads.last_use, uploads.used_bytes)], partial(evict, uploads.evict)
            )
        with contextlib.suppress(CachesvcError, OSError):  # a store that is unusable, or not made
            # No client fetches a workspace, and one that is in use is not among these.
            idle = kept.idle(store)
            ages = [age for age in garbage.ages(store) if age[0] < spared]
            yield _Evictable(ages, partial(evict, partial(garbage.evict_until, store)))
            for each in idle:
                discard = partial(_discard, space, each.name)
                yield _Evictable([(each.used - garbage.WORKSPACE_LEAD, each.size)], discard)


def _discard(space: Space, name: str, _until: float) -> None:
    kept.discard(space.store, name)
    space.changed()


def _bytes(found: list[_Evictable], until: float) -> int:
    return sum(size for each in found for used, size in each.ages if used <= until)
