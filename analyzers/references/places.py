"""Find the owner of an address, and cut what no symbol covers into pieces."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from operator import itemgetter

from analyzers.symbols.ownership import NO_OWNER, MappedSection, OwnedRange, area_lookup

Piece = tuple[int, int, MappedSection]  # a start, an end, and the section that they lie in


class Places:
    """Some sections of a program, as spans that each have one owner or none."""

    def __init__(self, bodies: Iterable[OwnedRange], areas: Iterable[MappedSection]) -> None:
        self.bodies = sorted(bodies, key=itemgetter(0))
        self.areas: list[MappedSection] = []
        self.starts: list[int] = []
        self.owners: list[int] = []
        self.gaps: list[Piece] = []
        reached = 0
        for area in sorted(areas, key=lambda area: area.address):
            if not reached <= area.address < area.end:
                continue
            self.areas.append(area)
            reached, limit = area.address, area.end
            first, last = (bisect_left(self.bodies, (at,)) for at in (reached, limit))
            for start, end, owner in (*self.bodies[first:last], (limit, limit, NO_OWNER)):
                if start > reached:
                    self.gaps.append((reached, start, area))
                    self.starts.append(reached)
                    self.owners.append(NO_OWNER)
                if start >= reached:
                    self.starts.append(start)
                    self.owners.append(owner)
                    reached = end
        self.owners.append(NO_OWNER)  # for an address before the first span
        self._gap_ends = [end for _, end, _ in self.gaps]
        self.area_at = area_lookup(self.areas)

    def owner_at(self, address: int) -> int:
        return self.owners[bisect_right(self.starts, address) - 1]

    def span_at(self, address: int) -> tuple[int, int]:
        """Return the start and the owner of the span that holds an address."""
        index = bisect_right(self.starts, address) - 1
        return self.starts[index] if index >= 0 else 0, self.owners[index]

    def end_at(self, address: int) -> int:
        """Return the end of the span that holds an address."""
        index = bisect_right(self.starts, address)
        return self.starts[index] if index < len(self.starts) else address

    def spans(self, area: MappedSection) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each span that a section has in the file, counted in it."""
        base = area.address
        first, last = (bisect_left(self.starts, at) for at in (base, base + area.size))
        yield from pairwise([*(at - base for at in self.starts[first:last]), area.size])

    def in_gaps(self, rising: Sequence[int]) -> Iterator[tuple[Piece, Sequence[int]]]:
        """Yield each gap that holds some of these addresses, with those."""
        at = index = 0
        while at < len(rising):
            index = bisect_right(self._gap_ends, rising[at], index)
            if index == len(self.gaps):
                return
            start, end, _ = gap = self.gaps[index]
            first = at if rising[at] >= start else bisect_left(rising, start, at)
            if first < (at := bisect_left(rising, end, first)):
                yield gap, rising[first:at]

    def pieces(self, cuts: Sequence[int]) -> Iterator[Piece]:
        """Yield what lies from each of these rising addresses to the next, or to a symbol."""
        for (_, end, area), starts in self.in_gaps(cuts):
            yield from zip(starts, [*starts[1:], end], repeat(area))
