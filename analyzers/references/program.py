"""What passes between the steps of a scan."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzers.reading.binary import Damage
from analyzers.references.places import Piece, Places
from analyzers.references.records import Import, Root
from analyzers.symbols.ownership import MappedSection, OwnedRange, Ownership

Runs = Iterator[tuple[int, int]]  # the start and end of each function, counted in its section


class Pairs:
    """Places, each with the address that it refers to."""

    def __init__(self) -> None:
        self.places, self.targets = array("Q"), array("Q")

    def add(self, place: int, target: int) -> None:
        if not (place | target) >> 64:
            self.places.append(place)
            self.targets.append(target)

    def update(self, places: Iterable[int], targets: Iterable[int]) -> None:
        try:
            self.places.extend(places)
            self.targets.extend(targets)
        except OverflowError:
            raise Damage("a section lies beyond the last address") from None

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.places, self.targets, strict=True)


class Scan(NamedTuple):
    """One that is not whole has only the references to data, and may lack roots and imports."""

    places: Places
    pairs: Pairs
    imports: Mapping[int, Import]  # by the place that the loader fills in
    roots: Sequence[tuple[int, Root]] = ()
    beneath: Sequence[OwnedRange] = ()  # of the file: charged already, but yielding to pieces

    def charge(self, ownership: Ownership, pieces: Iterable[tuple[int, Piece]]) -> None:
        """Charge these owners a piece each."""
        first = len(ownership.ranges)
        for owner, piece in pieces:
            ownership.charge_piece(owner, *piece)
        if not self.beneath:
            return
        taken, yielding = sorted(ownership.ranges[first:]), set(self.beneath)
        ownership.ranges = [one for one in ownership.ranges if one not in yielding]
        for at, stop, owner in self.beneath:
            inside = taken[bisect_left(taken, (at,)) : bisect_left(taken, (stop,))]
            for start, end, _ in (*inside, (stop, stop, owner)):
                if at < start:
                    ownership.charge(owner, at, start - at)
                at = end


class Program(NamedTuple):
    """A linked native file, whatever its format."""

    arch: str
    word: str  # the struct code of a pointer
    is_fixed: bool  # it has no relocations, so any number may be an address
    code: Sequence[MappedSection]
    data: Sequence[MappedSection]  # the program's own, without the tables of the loader
    pointers: Pairs  # as the relocations state them
    imports: Mapping[int, Import]
    stubs: Sequence[MappedSection] = ()  # code that only jumps through a slot
    slots: Mapping[int, int] = {}  # the address in each word of the GOT
    got: int = 0  # the base from which the code counts, where it has one
    handlers: Sequence[MappedSection] = ()  # the tables that say which exceptions are caught
    modes: Sequence[tuple[int, str]] = ()  # where ARM's code (a), Thumb's (t) and data (d) begin


class Found:
    """What a processor's module finds, by how likely it is to be an address."""

    def __init__(self, program: Program, places: Places, is_whole: bool) -> None:
        self.program, self.places, self.is_whole = program, places, is_whole
        # The addresses that matter. Only ARM's firmware keeps its constants among its code.
        areas = [*program.data]
        if is_whole or program.arch == "arm":
            areas += [*program.code, *program.stubs]
        self.low = min((area.address for area in areas), default=0)
        self.high = max((area.end for area in areas), default=0)
        self.sure = Pairs()
        self.numbers = Pairs()  # they lie among the addresses, perhaps by chance
        self.sums = Pairs()  # an address and an offset: a field, or a neighbour if one starts there
