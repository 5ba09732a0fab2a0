"""Record which symbol owns which bytes, and turn that into rows that add up to the Report's."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain, compress, pairwise
from operator import add, itemgetter
from typing import NamedTuple

from analyzers.reading.ranges import Claim, largest_first
from analyzers.report import Row

NO_OWNER = 0  # the owner of bytes that stay with their section

OwnedRange = tuple[int, int, int]  # a start, an end and an owner
RowRange = tuple[str, int, int]  # a row of the Report, and the start and end of a piece of it


class MappedSection(NamedTuple):
    """A section at its address. What it has in memory beyond its `size` is filled with zeros."""

    name: str
    offset: int
    size: int
    memory_size: int
    address: int

    @classmethod
    def of(cls, claim: Claim, address: int) -> "MappedSection":
        return cls(*claim, address)

    @property
    def end(self) -> int:
        return self.address + max(self.size, self.memory_size)


def area_lookup(areas: Sequence[MappedSection]) -> Callable[[int], MappedSection | None]:
    """Return a function that finds the section at an address. `areas` are in rising order."""
    starts = [area.address for area in areas]

    def area_at(address: int) -> MappedSection | None:
        index = bisect_right(starts, address) - 1
        return areas[index] if index >= 0 and address < areas[index].end else None

    return area_at


class TableEntries(NamedTuple):
    """The entries of one table, in rising order and apart from each other."""

    offsets: Sequence[int]
    sizes: Sequence[int]
    owners: Sequence[int]

    @property
    def extent(self) -> tuple[int, int]:
        return self.offsets[0], self.offsets[-1] + self.sizes[-1]


def synthetic_address(index: int) -> int:
    """An address for a section that has none of its own, beyond all real ones and the others."""
    return index + 1 << 65


class Ownership:
    """The owner of each byte of one file.

    Owners are numbers, since two static functions may have one name and different units.

    Readers may claim anything, even twice or outside the file: `rows` settles it.
    """

    def __init__(
        self, sections: Iterable[MappedSection] = (), order: str = "<", word: str = "I"
    ) -> None:
        self.sections, self.order, self.word = list(sections), order, word
        self.areas = sorted(
            (area for area in self.sections if area.end > area.address >= 0),
            key=lambda area: area.address,
        )
        self.names = [""]  # of each owner
        self.addresses = [-1]  # of each owner
        self.starts: dict[int, int] = {}  # the owner of what starts at an address
        self.ends: dict[int, int] = {}  # by its start; without one, it runs to the next start
        self.bodies: list[OwnedRange] = []  # by address, once they are charged
        self.ranges: list[OwnedRange] = []  # of the file
        self.tables: dict[int, TableEntries] = {}  # by the owner that stands in for the whole
        self.zeroed: list[tuple[str, int, int]] = []  # a section, a size and an owner
        self.sources: dict[int, str] = {}  # an owner's source file, as far as known without DWARF
        self.bounds: set[int] = set()  # owners that take what has no name up to the next symbol
        self.compressed: set[str] = set()  # the names of sections
        self.has_addresses = True  # false where DWARF's numbers still wait for relocations
        self.has_go = False
        self.own_sizes: dict[int, int] = {}  # of an owner's code or data alone, in the file
        self.area_at = area_lookup(self.areas)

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
        if (known := self.starts.get(address)) and address in self.ends:
            return known
        return self.symbol(f"[function at {address:#x}]", address, size)

    def attach(self, owner: int, address: int) -> None:
        """Give an owner what lies from this address to the next symbol, unless it is taken."""
        self.starts[address] = self.starts.get(address) or owner

    def end_symbols_at(self, address: int) -> None:
        """End a symbol of unknown size that would run over this address."""
        self.starts.setdefault(address, NO_OWNER)

    def charge(self, owner: int, offset: int, size: int) -> None:
        if owner:
            self.ranges.append((offset, offset + size, owner))

    def charge_table(self, table: TableEntries) -> None:
        """Charge a table as one range, which spares a large file most of the sorting."""
        if table.owners:
            whole = self.owner("")
            self.tables[whole] = table
            self.ranges.append((*table.extent, whole))

    def charge_entries(self, owners: Sequence[int], offset: int, step: int) -> None:
        offsets = range(offset, offset + step * len(owners), step)
        self.charge_table(TableEntries(offsets, [step] * len(owners), owners))

    def split_tables(self, kept: Container[int] = ()) -> None:
        split = {whole: self.tables.pop(whole) for whole in [*self.tables] if whole not in kept}
        self.ranges = [one for one in self.ranges if one[2] not in split]
        for table in split.values():
            for offset, size, owner in zip(*table, strict=True):
                self.charge(owner, offset, size)

    def charge_bodies(self) -> Callable[[int], int]:
        """Charge the symbols so far their bodies. Return a function that finds an address's owner.

        A symbol that lies within another gets nothing.
        """
        places, starts, ends = sorted(self.starts), self.starts, self.ends
        bodies: list[OwnedRange] = []
        done = reached = 0
        for area in self.areas:
            limit, shift, stored = area.end, area.offset - area.address, area.address + area.size
            # MinGW names a function's tables there after the function.
            own_sizes = {} if area.name in (".xdata", ".pdata") else self.own_sizes
            first = bisect_left(places, area.address, done)
            done = bisect_left(places, limit, first)
            for start, following in pairwise([*places[first:done], limit]):
                end = ends.get(start, following)
                end = end if end < limit else limit
                if end <= reached or not (owner := starts[start]):
                    continue
                is_own = self.addresses[owner] == start  # and not attached
                start, reached = start if start > reached else reached, end
                bodies.append((start, end, owner))
                if end > stored:
                    self.zeroed.append((area.name, end - max(start, stored), owner))
                    end = stored
                if start < end:
                    self.ranges.append((start + shift, end + shift, owner))
                    if is_own:
                        own_sizes[owner] = end - start
        self.starts, self.ends = {}, {}
        self.bodies += bodies
        return owner_lookup(bodies)

    def charge_piece(self, owner: int, start: int, end: int, area: MappedSection) -> None:
        """Charge the addresses of a section that lie between the bodies."""
        self.bodies.append((start, end, owner))
        stored = min(end, max(start, area.address + area.size))
        if stored < end:
            self.zeroed.append((area.name, end - stored, owner))
        if start < stored:
            self.charge(owner, area.offset + start - area.address, stored - start)

    def merge(self, inner: "Ownership", offset: int, size: int, prefix: str = "") -> None:
        """Take in the owners of a range of the file, whose sections' rows have a prefix here."""
        inner.split_tables()
        first = len(self.names)
        self.names += inner.names
        self.addresses += inner.addresses
        self.ranges += [
            (offset + start, offset + min(end, size), first + owner)
            for start, end, owner in inner.ranges
            if start < size
        ]
        self.zeroed += [(prefix + name, n, first + owner) for name, n, owner in inner.zeroed]
        self.own_sizes.update((first + owner, n) for owner, n in inner.own_sizes.items())
        self.has_go |= inner.has_go

    def keep_only_charges(self) -> None:
        """Let go of what `rows` does not read, whose memory then serves for the rows."""
        self.names, self.addresses, self.bodies, self.own_sizes = [""], [-1], [], {}

    def split_by_owner(
        self, row_ranges: Iterable[RowRange]
    ) -> Iterator[tuple[str, list[OwnedRange]]]:
        """Cut each row's range into owned ones. Of two that overlap, the first to start wins."""
        self.ranges.sort(key=itemgetter(0))
        waiting = iter(self.ranges)
        one = start, end, owner = 0, 0, NO_OWNER
        for name, at, stop in row_ranges:
            found = []
            while start < stop:
                if at <= start < end < stop:
                    found.append(one)
                    at = end
                elif end > at and end > start:
                    found.append((max(start, at), min(end, stop), owner))
                    if end >= stop:
                        break
                    at = end
                one = start, end, owner = next(waiting, _PAST_EVERY_RANGE)
            yield name, found

    def rows(
        self, labels: Sequence[str], sections: Sequence[Row], row_ranges: Sequence[RowRange]
    ) -> tuple[Row, ...]:
        """Move bytes from the Report's rows to the owners' labels, so that the sums cannot change.

        What an owner with an empty label has stays with its section.
        """
        unloaded, loaded, memory = [0] * len(labels), [0] * len(labels), [0] * len(labels)
        size_left = {row.name: row.size for row in sections}
        memory_left = {row.name: row.memory_size for row in sections}
        is_labelled = bytes(map(bool, labels))
        for name, owners, sizes in self._owners_by_row(row_ranges):
            taken = sum(sizes)
            is_loaded = taken <= memory_left[name] or (
                0 < memory_left[name] >= sum(compress(sizes, map(is_labelled.__getitem__, owners)))
            )
            totals = loaded if is_loaded else unloaded
            for owner, size in zip(owners, sizes, strict=True):
                if is_labelled[owner]:
                    totals[owner] += size
                else:
                    taken -= size
            size_left[name] -= taken
            memory_left[name] -= taken * is_loaded
        for name, size, owner in self.zeroed:
            if labels[owner] and (size := min(size, memory_left.get(name, 0))):
                memory[owner] += size
                memory_left[name] -= size
        rest = ((bracketed(name), size, memory_left[name]) for name, size in size_left.items())
        owned = zip(labels, map(add, unloaded, loaded), map(add, memory, loaded), strict=True)
        return merge_rows(chain(compress(owned, is_labelled), rest))

    def _owners_by_row(
        self, row_ranges: Sequence[RowRange]
    ) -> Iterator[tuple[str, Sequence[int], Sequence[int]]]:
        """Yield the name of each row's range, and the owners and sizes of its pieces."""
        by_row = list(self.split_by_owner(row_ranges))
        alone = (ranges[0] for _, ranges in by_row if len(ranges) == 1)
        intact = {o for *at, o in alone if o in self.tables and (*at,) == self.tables[o].extent}
        if len(intact) < len(self.tables):
            self.split_tables(intact)
            by_row = list(self.split_by_owner(row_ranges))
        for name, ranges in by_row:
            if len(ranges) == 1 and (table := self.tables.get(ranges[0][2])):
                if ranges[0][:2] == table.extent:
                    yield name, table.owners, table.sizes
            else:
                yield name, [one[2] for one in ranges], [end - start for start, end, _ in ranges]


_PAST_EVERY_RANGE = (1 << 200, 0, NO_OWNER)


def owner_lookup(ranges: Sequence[OwnedRange]) -> Callable[[int], int]:
    """Return a function that gives the owner of a place, among ranges in rising order."""
    starts = [start for start, _, _ in ranges]

    def find(place: int) -> int:
        index = bisect_right(starts, place) - 1
        return ranges[index][2] if index >= 0 and place < ranges[index][1] else NO_OWNER

    return find


def merge_rows(rows: Iterable[tuple[str, int, int]]) -> tuple[Row, ...]:
    """Return one row for each name that has any bytes, largest first."""
    found: dict[str, tuple[str, int, int]] = {}
    for row in rows:
        name, size, memory_size = row
        if (size or memory_size) and (old := found.setdefault(name, row)) is not row:
            found[name] = name, old[1] + size, old[2] + memory_size
    return largest_first(map(Row._make, found.values()))


def bracketed(name: str) -> str:
    return name if name.startswith("[") else f"[{name}]"
