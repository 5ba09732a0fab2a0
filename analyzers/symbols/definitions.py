"""Give each symbol's name as the file spells it, and its size as `nm -S` counts it.

A row of the view by symbols also holds the symbol's name, table entries, relocations and unwinding.
Few reports need the two apart, so this is a view of its own, `definitions`, which is stored and
sent like the others: a Row's name is the shown name, a NUL and the mangled one. It does not add up.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzers.report import Row
from analyzers.symbols.ownership import Ownership


class Definition(NamedTuple):
    """Of one row of the view by symbols."""

    size: int  # of its code or data in the file
    mangled: tuple[str, ...]  # several for the variants of a constructor; none for a name of C


def rows(ownership: Ownership, shown: Sequence[str]) -> tuple[Row, ...]:
    size_of = ownership.own_sizes.get
    return tuple(
        Row(f"{name}\0{stored.replace(chr(0), '') if stored != name else ''}", size_of(owner, 0), 0)
        for owner, (name, stored) in enumerate(zip(shown, ownership.names, strict=True))
        if name and (owner in ownership.own_sizes or not name.startswith("["))
    )


def by_name(view: Iterable[Row]) -> dict[str, Definition]:
    """Read what `rows` wrote."""
    found: dict[str, Definition] = {}
    for packed, size, _ in view:
        if "\0" in packed:  # a file without symbols has the rows of its Report in every view
            name, _, stored = packed.rpartition("\0")
            so_far, mangled = found.get(name, (0, ()))
            is_new = stored and stored not in mangled
            found[name] = Definition(so_far + size, (*mangled, stored) if is_new else mangled)
    return found
