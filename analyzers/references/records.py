"""The records that say who refers to whom."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

Root = Literal["entry point", "constructor", "destructor", "export", "table", "kept section"]


class Unsupported(Exception):
    """The references of this file cannot be found. The message says why."""


class Import(NamedTuple):
    library: str  # empty for an ELF symbol without a version, which any library may supply
    name: str


class Graph(NamedTuple):
    """Its nodes are the owners of an Ownership, by their numbers. Node 0 has no edges."""

    starts: Sequence[int]  # where each node's run begins in `targets`, and where the last ends
    targets: Sequence[int]
    roots: Mapping[int, Root]  # what is in use though nothing in the file refers to it
    imports: Mapping[int, Import]
    anonymous: range  # the pieces that no symbol covers, such as string literals

    @property
    def node_count(self) -> int:
        return len(self.starts) - 1

    def used_by(self, node: int) -> Sequence[int]:
        """The nodes that this one refers to: each once, in rising order, and never itself."""
        return self.targets[self.starts[node] : self.starts[node + 1]]


def packed(
    edges: Iterable[tuple[int, int]], node_count: int
) -> tuple[Sequence[int], Sequence[int]]:
    """Return the `starts` and `targets` of a Graph."""
    keys = sorted({a << 32 | b for a, b in edges if a and b and a != b})
    counts = [0] * (node_count + 1)
    for key in keys:
        counts[(key >> 32) + 1] += 1
    return array("I", accumulate(counts)), array("I", [key & 0xFFFFFFFF for key in keys])
