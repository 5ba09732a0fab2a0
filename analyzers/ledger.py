"""Record which symbol owns which bytes, and turn that into rows that add up to the Report's."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from analyzers.ranges import Claim, largest_first
from analyzers.report import Row

NOBODY = 0  # the owner of bytes that stay with their section

Range = tuple[int, int, int]  # a start, an end and an owner
Tile = tuple[str, int, int]  # a row of the Report, and the start and end of a piece of it


class Area(NamedTuple):
    """A section at its address. What it has in memory beyond its `size` is filled with zeros."""

    name: str
    offset: int
    size: int
    memory_size: int
    address: int

    @classmethod
    def of(cls, claim: Claim, address: int) -> "Area":
        return cls(*claim, address)

    @property
    def end(self) -> int:
        return self.address + max(self.size, self.memory_size)


def apart(index: int) -> int:
    """An address for a section that has none of its own, beyond all real ones and the others."""
    return index + 1 << 65


class Ledger:
    """Owners are numbers, since two static functions may have one name and different units.

    Readers may claim anything, even twice or outside the file: `rows` settles it.
    """

    def __init__(self, sections: Iterable[Area] = (), order: str = "<", word: str = "I") -> None:
        self.sections, self.order, self.word = list(sections), order, word
        self.areas = sorted(
            (area for area in self.sections if area.end > area.address >= 0),
            key=lambda area: area.address,
        )
        self.names = [""]  # of each owner
        self.addresses = [-1]  # of each owner
        self.starts: dict[int, int] = {}  # the owner of what starts at an address
        self.ends: dict[int, int] = {}  # by its start; without one, it runs to the next start
        self.ranges: list[Range] = []  # of the file
        self.zeroed: list[tuple[str, int, int]] = []  # a section, a size and an owner
        self.sources: dict[int, str] = {}  # an owner's source file, as far as known without DWARF
        self.compressed: set[str] = set()  # the names of sections
        self.has_addresses = True  # false where DWARF's numbers still wait for relocations
        self.has_go = False
        self._area_starts = [area.address for area in self.areas]

    def owner(self, name: str, address: int = -1) -> int:
        self.names.append(name)
        self.addresses.append(address)
        return len(self.names) - 1

    def symbol(self, name: str, address: int, size: int = 0) -> int:
        """Return the owner of an address. The first name and size that it is given stay."""
        owner = self.starts.get(address)
        if not owner:
            owner = self.starts[address] = self.owner(name, address)
        if size:
            self.ends.setdefault(address, address + size)
        return owner

    def function(self, address: int, size: int = 0) -> int:
        """Return the owner of a function of which a table tells only the place."""
        known = self.starts.get(address)
        return self.symbol("" if known else f"[function at {address:#x}]", address, size)

    def attach(self, owner: int, address: int) -> None:
        """Give an owner what lies from this address to the next symbol, unless it is taken."""
        self.starts[address] = self.starts.get(address) or owner

    def stop(self, address: int) -> None:
        """End a symbol of unknown size that would run over this address."""
        self.starts.setdefault(address, NOBODY)

    def charge(self, owner: int, offset: int, size: int) -> None:
        if owner:
            self.ranges.append((offset, offset + size, owner))

    def area_at(self, address: int) -> Area | None:
        index = bisect_right(self._area_starts, address) - 1
        return self.areas[index] if index >= 0 and address < self.areas[index].end else None

    def bodies(self) -> Iterator[tuple[Area, int, int, int]]:
        """Yield the area, first and last address, and owner of each symbol, none within another."""
        places, starts, ends = sorted(self.starts), self.starts, self.ends
        done = reached = 0
        for area in self.areas:
            limit = area.end
            first = bisect_left(places, area.address, done)
            done = bisect_left(places, limit, first)
            own = places[first:done]
            for start, following in zip(own, [*own[1:], limit], strict=False):
                end = min(ends.get(start, following), limit)
                if end > reached and (owner := starts[start]):
                    yield area, max(start, reached), end, owner
                    reached = end

    def finder(self) -> Callable[[int], int]:
        """Return a function that gives the owner of any address, among the symbols so far."""
        return finder([body[1:] for body in self.bodies()])

    def charge_bodies(self) -> None:
        for area, start, end, owner in self.bodies():
            shift, stored = area.offset - area.address, area.address + area.size
            if start < stored:
                self.ranges.append((start + shift, min(end, stored) + shift, owner))
            if end > stored:
                self.zeroed.append((area.name, end - max(start, stored), owner))

    def absorb(self, inner: "Ledger", offset: int, size: int, prefix: str = "") -> None:
        """Take in the ledger of a range of the file, whose sections' rows have a prefix here."""
        first = len(self.names)
        self.names += inner.names
        self.addresses += inner.addresses
        self.ranges += [
            (offset + start, offset + min(end, size), first + owner)
            for start, end, owner in inner.ranges
            if start < size
        ]
        self.zeroed += [(prefix + name, n, first + owner) for name, n, owner in inner.zeroed]
        self.has_go |= inner.has_go

    def pieces(self, tiles: Iterable[Tile]) -> Iterator[tuple[str, list[Range]]]:
        """Cut each tile into owned ranges. Of two that overlap, the one that starts first wins."""
        self.ranges.sort(key=itemgetter(0))
        waiting = iter(self.ranges)
        start = end = owner = 0
        for name, at, stop in tiles:
            found = []
            while start < stop:
                if end > at and end > start:
                    found.append((start if start > at else at, end if end < stop else stop, owner))
                    if end >= stop:
                        break
                    at = end
                start, end, owner = next(waiting, _PAST_ALL)
            yield name, found

    def rows(
        self, labels: Sequence[str], sections: Sequence[Row], tiles: Iterable[Tile]
    ) -> tuple[Row, ...]:
        """Move bytes from the Report's rows to the owners' labels, so that the sums cannot change.

        What an owner with an empty label has stays with its section.
        """
        sizes, memory = [0] * len(labels), [0] * len(labels)
        size_left = {row.name: row.size for row in sections}
        memory_left = {row.name: row.memory_size for row in sections}
        for name, ranges in self.pieces(tiles):
            taken, loaded = 0, memory_left[name]
            for start, end, owner in ranges:
                if labels[owner]:
                    size = end - start
                    sizes[owner] += size
                    taken += size
                    if loaded:
                        size = size if size < loaded else loaded
                        memory[owner] += size
                        loaded -= size
            size_left[name] -= taken
            memory_left[name] = loaded
        for name, size, owner in self.zeroed:
            if labels[owner] and (size := min(size, memory_left.get(name, 0))):
                memory[owner] += size
                memory_left[name] -= size
        rest = ((bracketed(name), size, memory_left[name]) for name, size in size_left.items())
        return merged([*zip(labels, sizes, memory, strict=True), *rest])


_PAST_ALL = (1 << 200, 0, NOBODY)


def finder(ranges: Sequence[Range]) -> Callable[[int], int]:
    """Return a function that gives the owner of a place, among ranges in rising order."""
    starts = [start for start, _, _ in ranges]

    def find(place: int) -> int:
        index = bisect_right(starts, place) - 1
        return ranges[index][2] if index >= 0 and place < ranges[index][1] else NOBODY

    return find


def merged(rows: Iterable[tuple[str, int, int]]) -> tuple[Row, ...]:
    """Return one row for each name that has any bytes, largest first."""
    sizes, memory = Counter[str](), Counter[str]()
    for name, size, memory_size in rows:
        if size or memory_size:
            sizes[name] = sizes.get(name, 0) + size
            memory[name] = memory.get(name, 0) + memory_size
    return largest_first(Row(name, size, memory[name]) for name, size in sizes.items())


def bracketed(name: str) -> str:
    return name if name.startswith("[") else f"[{name}]"
