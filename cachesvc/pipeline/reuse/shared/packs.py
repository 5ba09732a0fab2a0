"""Fetch packs when they are needed, and those that will be needed next along with them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from math import inf
from typing import Generic, TypeVar

from cachesvc.pipeline.reuse.shared.downloads import Downloads
from cachesvc.remote.blobs import PART_BYTES
from cachesvc.remote.steps import Pack

T = TypeVar("T")

_AHEAD = 16  # packs; a choice: two round trips' worth, and little to waste if the build fails


class Packs(Generic[T]):
    """`expected` gives the Blobs that the build is likely to want, in that order.

    If the build is not `alike` to the one that was pushed, it may want few of those. It then looks
    ahead only by as many packs as it has used.
    """

    def __init__(
        self,
        downloads: Downloads,
        packs: Sequence[Pack],
        fetch: Callable[[Pack], T],
        expected: Callable[[], Iterable[str]],
        *,
        alike: bool,
    ) -> None:
        self._is_alike = alike
        self._arrived: dict[int, T] = {}  # those that the build has used
        self._downloads, self._packs = downloads, packs
        self._fetch, self._expected = fetch, expected
        self._started: dict[int, Future[T]] = {}

    @cached_property
    def _holder(self) -> dict[str, int]:
        return {digest: n for n, pack in enumerate(self._packs) for digest, _ in pack.members}

    @cached_property
    def _order(self) -> list[int]:
        """A large Blob is too much to fetch on a guess, and its own parts travel side by side."""
        numbers = dict.fromkeys(self._holder[each] for each in self._expected())
        return [number for number in numbers if self._packs[number].size <= PART_BYTES]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {number: place for place, number in enumerate(self._order)}

    def begin(self) -> None:
        self._start((), 0)

    def _start(self, needed: Iterable[int], place: int) -> None:
        ahead = _AHEAD if self._is_alike else min(_AHEAD, len(self._arrived))
        for number in (*needed, *self._order[place : place + ahead]):
            if number not in self._started:
                request = partial(self._fetch, self._packs[number])
                self._started[number] = self._downloads.start(request)

    def holding(self, digests: Iterable[str], worth: float = inf) -> list[T] | None:
        """As `Downloads.results`."""
        needed = sorted({self._holder[each] for each in digests})
        if all(each in self._arrived for each in needed):
            return [self._arrived[each] for each in needed]
        place = max((self._places.get(each, -1) for each in needed), default=-1)
        self._start(needed, place + 1)
        size = sum(self._packs[n].size for n in needed if not self._started[n].done())
        found = self._downloads.results([self._started[each] for each in needed], size, worth)
        self._arrived.update(zip(needed, found or (), strict=False))
        return found
