"""Break a file down by symbol, template, compile unit or package."""

import gc
import posixpath
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from analyzers import formats, magic
from analyzers.archives import ar
from analyzers.elf import symbols as elf_symbols
from analyzers.macho import symbols as macho_symbols
from analyzers.macho import tables as macho_tables
from analyzers.pe import symbols as pe_symbols
from analyzers.reading.binary import Binary
from analyzers.reading.parts import Part
from analyzers.report import Format, Report, Row
from analyzers.symbols import names
from analyzers.symbols.ownership import Ownership, RowRange, bracketed, merge_rows
from analyzers.wasm import symbols as wasm_symbols

View = Literal["symbols", "templates", "units", "packages"]
VIEWS: tuple[View, ...] = get_args(View)

_READERS: dict[Format, Callable[[Binary], Ownership]] = {
    "elf": elf_symbols.read,
    "pe": pe_symbols.of_image,
    "coff": pe_symbols.of_object,
    "macho": macho_symbols.read,
    "wasm": wasm_symbols.read,
}


def view(path: str, by: View) -> tuple[Row, ...]:
    """Return rows that add up to both sizes of the file's Report, largest first."""
    if by not in VIEWS:
        raise ValueError(f"there is no view by {by}")
    gc.disable()  # a million tuples and no cycles: looking for some takes an eighth of the time
    try:
        return _view(path, by)
    finally:
        gc.enable()


def _view(path: str, by: View) -> tuple[Row, ...]:
    row_ranges: list[RowRange] = []
    with formats.opened(path, lambda *row_range: row_ranges.append(row_range)) as binary:
        report = formats.read(binary)
        if report.format == "zip":
            return _folders(report.rows) if by == "packages" else report.rows
        if not row_ranges or (report.format, by) == ("ar", "units"):
            return report.rows
        ownership = _ownership(binary, report, by)
    return ownership.rows(_labels(ownership, by), report.rows, row_ranges)


def _ownership(binary: Binary, report: Report, by: View) -> Ownership:
    with binary.noting_damage():
        if report.format == "ar":
            return _of_archive(binary, by)
        if report.format == "macho" and macho_tables.slices(binary):
            return _of_slices(binary, by)
        return _of_one(binary, report.format, by)
    return Ownership()


def _of_one(binary: Binary, format: Format, by: View) -> Ownership:
    if format not in _READERS:
        return Ownership()
    ownership = _READERS[format](binary)
    ownership.charge_bodies()
    if by == "units":
        from analyzers.symbols import units  # pyelftools is slow to load

        units.regroup(binary, ownership)
    return ownership


def _of_slices(binary: Binary, by: View) -> Ownership:
    """A symbol that several slices have gets one row."""
    ownership = Ownership()
    for one in macho_tables.slices(binary):
        with binary.noting_damage(), Part(binary, one.offset, one.size) as part:
            is_archive = part.head().startswith(magic.ARCHIVES)
            inner = _of_archive(part, by) if is_archive else _of_one(part, "macho", by)
            ownership.merge(inner, part.offset, part.size, f"{one.arch}: ")
    return ownership


def _of_archive(binary: Binary, by: View) -> Ownership:
    ownership = Ownership()
    for member in ar.members(binary):
        if member.is_file and by == "units":
            ownership.charge(ownership.owner(member.name), member.offset, member.size)
        elif member.is_file:
            with binary.noting_damage(), Part(binary, member.offset, member.size) as part:
                ownership.merge(_of_member(part, by), part.offset, part.size)
    return ownership


def _of_member(part: Part, by: View) -> Ownership:
    """What no symbol owns goes to the member's section, as [.text], not to the member."""
    row_ranges: list[RowRange] = []
    part.visit = lambda *row_range: row_ranges.append(row_range)
    format = formats.read(part).format
    if not row_ranges or format not in _READERS:
        return Ownership()
    ownership = _of_one(part, format, by)
    ownership.split_tables()
    ownership.zeroed.clear()  # an archive is not loaded
    ranges = []
    for (name, at, stop), (_, owned) in zip(
        row_ranges, ownership.split_by_owner(row_ranges), strict=True
    ):
        section = ownership.owner(bracketed(name))
        for start, end, owner in owned:
            if ownership.names[owner]:
                ranges += [(at, start, section), (start, end, owner)]
                at = end
        ranges.append((at, stop, section))
    ownership.ranges = [one for one in ranges if one[0] < one[1]]
    return ownership


def _labels(ownership: Ownership, by: View) -> list[str]:
    if by == "symbols":
        return names.symbols(ownership.names)
    if by == "templates":
        return names.templates(ownership.names, ownership.has_go)
    return (
        names.packages(ownership.names, ownership.has_go) if by == "packages" else ownership.names
    )


def _folders(entries: Sequence[Row]) -> tuple[Row, ...]:
    return merge_rows(
        (posixpath.dirname(name) or (name if name[0] == "[" else names.NO_PACKAGE), size, unpacked)
        for name, size, unpacked in entries
    )
