"""A compile unit, whichever kind of debug information described it."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

_SOURCE = re.compile(r"\.(?:c|cc|cp|cpp|cxx|c\+\+|mm?|s|asm|cu|d|f|f90|rs|zig)")


class Split(NamedTuple):
    """Where -gsplit-dwarf has put the rest of a unit."""

    id: int
    file: str


class Unit(NamedTuple):
    name: str
    folder: str
    code: list[tuple[int, int]]  # the first and last addresses
    variables: list[int]  # their addresses, among numbers that only look like one
    starts: dict[str, int]  # where its share of some debug sections starts
    split: Split | None = None


def source_of(product: str, files: Iterable[str]) -> str | None:
    """Among the files that went into an object, find the source that it was named after.

    Build tools make a.o, a.c.o or program-a.o of a.c.
    """
    made = posixpath.splitext(posixpath.basename(product))[0].lower()
    fitting = []
    for file in files:
        stem, suffix = posixpath.splitext(posixpath.basename(file).lower())
        for name in (stem, stem + suffix) if _SOURCE.fullmatch(suffix) else ():
            if made == name or made.endswith((f"-{name}", f"_{name}")):
                fitting.append((len(stem), file))
    return max(fitting)[1] if fitting else None
