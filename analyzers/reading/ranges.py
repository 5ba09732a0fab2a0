"""Charge each byte of a file to exactly one Row, whatever its tables claim."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from analyzers.report import Row

HEADERS = "[headers]"


class Claim(NamedTuple):
    """A name's claim to a range of the file, and the memory that it takes once loaded."""

    name: str
    offset: int
    size: int
    memory_size: int = 0


Visit = Callable[[str, int, int], None]  # hears of each name, start and end, in file order


def charge(size: int, claims: Sequence[Claim], visit: Visit | None = None) -> tuple[Row, ...]:
    """Return rows that add up to `size`, largest first, one for each name.

    Where claims overlap the earlier one wins, so a finer view goes in front of a coarser one.
    """
    end = max((claim.offset + claim.size for claim in claims if claim.size), default=0)
    rest = [Claim("[padding]", 0, end), Claim("[appended data]", 0, size)]
    sizes = _sweep(size, [*claims, *rest], visit)
    memory = Counter[str]()
    for claim in claims:
        memory[claim.name] += claim.memory_size
    return largest_first(Row(name, sizes[name], memory[name]) for name in sizes + memory)


def largest_first(rows: Iterable[Row]) -> tuple[Row, ...]:
    ordered = sorted(rows, key=itemgetter(0))  # three plain sorts beat one by a tuple
    ordered.sort(key=itemgetter(2), reverse=True)
    ordered.sort(key=itemgetter(1), reverse=True)
    return tuple(ordered)


def _sweep(size: int, claims: Sequence[Claim], visit: Visit | None) -> Counter[str]:
    edges = {min(edge, size) for c in claims for edge in (c.offset, c.offset + c.size)}
    waiting = sorted(range(len(claims)), key=lambda rank: -claims[rank].offset)
    begun: list[int] = []
    sizes = Counter[str]()
    for start, stop in pairwise(sorted(edges)):
        while waiting and claims[waiting[-1]].offset <= start:
            heapq.heappush(begun, waiting.pop())
        while claims[begun[0]].offset + claims[begun[0]].size <= start:
            heapq.heappop(begun)
        sizes[claims[begun[0]].name] += stop - start
        if visit:
            visit(claims[begun[0]].name, start, stop)
    return sizes
