"""Hand what each symbol owns to the compile unit that defined it."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from analyzers.symbols import dwarf
from analyzers.symbols.ownership import NO_OWNER, OwnedRange, Ownership, owner_lookup
from analyzers.symbols.unit import Unit

# What analyzers.folder.debug writes for the folder of a build: a way to its root, and padding.
_ROOT = re.compile(r"(?:\.|(?:\.\./)*\.\.)//+")


def regroup(ownership: Ownership, units: Sequence[Unit]) -> None:
    """Rename each owner after its unit, and charge the units their code and debug information."""
    symbols = list(enumerate(ownership.addresses))
    owned = [(ownership.owner(name), unit) for name, unit in zip(_names(units), units, strict=True)]
    code = _code(ownership, owned)
    unit_at = owner_lookup(code)
    variables = {at: owner for owner, unit in reversed(owned) for at in unit.variables if at}
    for symbol, address in symbols:
        unit = unit_at(address) or variables.get(address, NO_OWNER)
        ownership.names[symbol] = (
            ownership.names[unit] if unit else _from_root(ownership.sources.get(symbol, ""))
        )
    for start, end, owner in code:
        if area := ownership.area_at(start):
            size = min(end, area.address + area.size) - start
            ownership.charge(owner, area.offset + start - area.address, size)
    _charge_debug_information(ownership, owned)


def _names(units: Sequence[Unit]) -> list[str]:
    """Use the name that the compiler was given, with its folder only if another unit has it too."""
    places = list(map(_place, units))
    folders = Counter(name for _, name in set(places))
    return [posixpath.join(at, name) if name and folders[name] > 1 else name for at, name in places]


def _place(unit: Unit) -> tuple[str, str]:
    name = unit.name.partition("/@/")[0]  # less rustc's hash
    if _ROOT.match(name):
        return "", _from_root(name)
    if _ROOT.match(unit.folder) and name.startswith("../"):
        return "", posixpath.normpath(posixpath.join(_from_root(unit.folder), name))
    return _from_root(unit.folder), name


def _from_root(path: str) -> str:
    return path[root.end() :] if (root := _ROOT.match(path)) else path


def _code(ownership: Ownership, owned: list[tuple[int, Unit]]) -> list[OwnedRange]:
    """List code in rising order. A function that several units define goes to the first."""
    # Linkers leave the code that they dropped at address 0 or 1, or outside every section.
    lowest = 0 if len(owned) == 1 and owned[0][1].code[1:] == [] else 2
    ranges = [
        (start, end, owner)
        for owner, unit in owned
        for start, end in unit.code
        if start >= lowest and ownership.area_at(start)
    ]
    disjoint: list[OwnedRange] = []
    reached = 0
    for start, end, owner in sorted(ranges, key=lambda one: one[0]):
        if end > max(start, reached):
            disjoint.append((max(start, reached), end, owner))
            reached = end
    return disjoint


def _charge_debug_information(ownership: Ownership, owned: list[tuple[int, Unit]]) -> None:
    for name, (area, packing) in dwarf.sections(ownership).items():
        if packing:  # compressed bytes belong to no one unit
            continue
        starts = {unit.starts[name]: owner for owner, unit in owned if name in unit.starts}
        inside = sorted(start for start in starts if 0 <= start < area.size)
        for start, end in pairwise([*inside, area.size]):
            ownership.charge(starts[start], area.offset + start, end - start)
