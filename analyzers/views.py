"""Break a file down by symbol, template, compile unit or package."""

import gc
import posixpath
from collections.abc import Callable, Sequence

from analyzers import formats, magic
from analyzers.archives import ar
from analyzers.elf import symbols as elf_symbols
from analyzers.macho import symbols as macho_symbols
from analyzers.macho import tables as macho_tables
from analyzers.pe import symbols as pe_symbols
from analyzers.reading.binary import Binary
from analyzers.reading.parts import Part
from analyzers.report import Report, Row
from analyzers.symbols import names
from analyzers.symbols.ownership import Ledger, Tile, bracketed, merged
from analyzers.wasm import symbols as wasm_symbols

VIEWS = ("symbols", "templates", "units", "packages")

_READERS: dict[str, Callable[[Binary], Ledger]] = {
    "elf": elf_symbols.read,
    "pe": pe_symbols.of_image,
    "coff": pe_symbols.of_object,
    "macho": macho_symbols.read,
    "wasm": wasm_symbols.read,
}


def view(path: str, by: str) -> tuple[Row, ...]:
    """Return rows that add up to both sizes of the file's Report, largest first."""
    if by not in VIEWS:
        raise ValueError(f"there is no view by {by}")
    gc.disable()  # a million tuples and no cycles: looking for some takes an eighth of the time
    try:
        return _view(path, by)
    finally:
        gc.enable()


def _view(path: str, by: str) -> tuple[Row, ...]:
    tiles: list[Tile] = []
    with formats.opened(path, lambda *tile: tiles.append(tile)) as binary:
        report = formats.read(binary)
        if report.format == "zip":
            return _folders(report.rows) if by == "packages" else report.rows
        if not tiles or (report.format, by) == ("ar", "units"):
            return report.rows
        ledger = _ledger(binary, report, by)
    return ledger.rows(_labels(ledger, by), report.rows, tiles)


def _ledger(binary: Binary, report: Report, by: str) -> Ledger:
    with binary.noting_damage():
        if report.format == "ar":
            return _of_archive(binary, by)
        if report.format == "macho" and macho_tables.slices(binary):
            return _of_slices(binary, by)
        return _of_one(binary, report.format, by)
    return Ledger()


def _of_one(binary: Binary, format: str, by: str) -> Ledger:
    if format not in _READERS:
        return Ledger()
    ledger = _READERS[format](binary)
    ledger.charge_bodies()
    if by == "units":
        from analyzers.symbols import units  # pyelftools is slow to load

        units.regroup(binary, ledger)
    return ledger


def _of_slices(binary: Binary, by: str) -> Ledger:
    """A symbol that several slices have gets one row."""
    ledger = Ledger()
    for one in macho_tables.slices(binary):
        with binary.noting_damage(), Part(binary, one.offset, one.size) as part:
            is_archive = part.head().startswith(magic.ARCHIVES)
            inner = _of_archive(part, by) if is_archive else _of_one(part, "macho", by)
            ledger.absorb(inner, part.offset, part.size, f"{one.arch}: ")
    return ledger


def _of_archive(binary: Binary, by: str) -> Ledger:
    ledger = Ledger()
    for member in ar.members(binary):
        if member.is_file and by == "units":
            ledger.charge(ledger.owner(member.name), member.offset, member.size)
        elif member.is_file:
            with binary.noting_damage(), Part(binary, member.offset, member.size) as part:
                ledger.absorb(_of_member(part, by), part.offset, part.size)
    return ledger


def _of_member(part: Part, by: str) -> Ledger:
    """What no symbol owns goes to the member's section, as [.text], not to the member."""
    tiles: list[Tile] = []
    part.visit = lambda *tile: tiles.append(tile)
    format = formats.read(part).format
    if not tiles or format not in _READERS:
        return Ledger()
    ledger = _of_one(part, format, by)
    ledger.split_columns()
    ledger.zeroed.clear()  # an archive is not loaded
    ranges = []
    for (name, at, stop), (_, owned) in zip(tiles, ledger.pieces(tiles), strict=True):
        section = ledger.owner(bracketed(name))
        for start, end, owner in owned:
            if ledger.names[owner]:
                ranges += [(at, start, section), (start, end, owner)]
                at = end
        ranges.append((at, stop, section))
    ledger.ranges = [one for one in ranges if one[0] < one[1]]
    return ledger


def _labels(ledger: Ledger, by: str) -> list[str]:
    if by == "symbols":
        return names.symbols(ledger.names)
    if by == "templates":
        return names.templates(ledger.names, ledger.has_go)
    return names.packages(ledger.names, ledger.has_go) if by == "packages" else ledger.names


def _folders(entries: Sequence[Row]) -> tuple[Row, ...]:
    return merged(
        (posixpath.dirname(name) or (name if name[0] == "[" else names.NO_PACKAGE), size, unpacked)
        for name, size, unpacked in entries
    )
