"""Find the owner of an address, and cut what no symbol covers into pieces."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from analyzers.symbols.ownership import NO_OWNER, MappedSection, OwnedRange, Ownership


class Places:
    """Some sections of a program, as spans that each have one owner or none."""

    def __init__(self, ownership: Ownership, areas: Iterable[MappedSection]) -> None:
        bodies = sorted(ownership.bodies)
        self.starts: list[int] = []
        self.owners: list[int] = []
        self.gaps: list[tuple[int, int, MappedSection]] = []
        reached = 0
        for area in sorted(areas, key=lambda area: area.address):
            if area.address < reached:
                continue
            reached = area.address
            inside = bodies[bisect_left(bodies, (reached,)) : bisect_left(bodies, (area.end,))]
            for start, end, owner in (*inside, (area.end, area.end, NO_OWNER)):
                if start > reached:
                    self.gaps.append((reached, start, area))
                    self.starts.append(reached)
                    self.owners.append(NO_OWNER)
                if start >= reached:
                    self.starts.append(start)
                    self.owners.append(owner)
                    reached = end
        self.owners.append(NO_OWNER)  # for an address before the first span

    def owner_at(self, address: int) -> int:
        return self.owners[bisect_right(self.starts, address) - 1]

    def span_at(self, address: int) -> OwnedRange:
        index = bisect_right(self.starts, address)
        if not 0 < index < len(self.starts):
            return address, address, NO_OWNER
        return self.starts[index - 1], self.starts[index], self.owners[index - 1]

    def spans(self, area: MappedSection) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each span that a section has in the file, counted in it."""
        first = bisect_left(self.starts, area.address)
        last = bisect_left(self.starts, area.address + area.size)
        return pairwise([*(at - area.address for at in self.starts[first:last]), area.size])

    def pieces(self, cuts: Sequence[int]) -> Iterator[tuple[int, int, MappedSection]]:
        """Yield what lies from each of these rising addresses to the next, or to a symbol."""
        for start, end, area in self.gaps:
            first = bisect_left(cuts, start)
            if first < len(cuts) and cuts[first] < end:
                for one, other in pairwise([*cuts[first : bisect_left(cuts, end, first)], end]):
                    yield one, other, area
