"""What the scan needs to know of a linked native file, whatever its format."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzers.references.records import Import, Root
from analyzers.symbols.ownership import MappedSection


class Pairs:
    """Places, each with the address that it refers to."""

    def __init__(self, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self.places, self.targets = array("Q"), array("Q")
        for place, target in pairs:
            self.add(place, target)

    def add(self, place: int, target: int) -> None:
        if not (place | target) >> 64:
            self.places.append(place)
            self.targets.append(target)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.places, self.targets, strict=True)


class Program(NamedTuple):
    arch: str
    is_fixed: bool  # it has no relocations, so any number may be an address
    code: Sequence[MappedSection]
    data: Sequence[MappedSection]  # the program's own, without the tables of the loader
    stubs: Sequence[MappedSection]  # code that only jumps through a slot
    pointers: Pairs  # as the relocations state them
    slots: Mapping[int, int]  # the address in each word of the GOT
    imports: Mapping[int, Import]  # by the place that the loader fills in
    got: int = 0  # the base from which the code counts, where it has one


class Starts(NamedTuple):
    """What only the graph needs: where use begins, and what unwinding a function takes."""

    roots: Sequence[tuple[int, Root]]
    unwinding: Pairs


class Found:
    """What a scan finds."""

    def __init__(self, program: Program, with_jumps: bool) -> None:
        areas = [*program.code, *program.data, *program.stubs]
        places = [*program.slots, *program.imports]
        self.low = min([area.address for area in areas] + places, default=0)
        self.high = max([area.end for area in areas] + places, default=0) + 1
        self.program, self.with_jumps = program, with_jumps
        self.sure = Pairs()
        self.numbers = Pairs()  # they lie among the addresses, and may be such
