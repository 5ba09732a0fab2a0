"""Find the symbols of a thin Mach-O file, in its symbol table and its function starts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzers.go import symbols as go_symbols
from analyzers.macho import report, tables
from analyzers.macho.tables import Image
from analyzers.reading.binary import Binary, name_at
from analyzers.reading.cursor import Cursor
from analyzers.symbols import known
from analyzers.symbols.known import Known
from analyzers.symbols.ownership import MappedSection, Ownership

_KIND, _IN_SECTION, _EXTERNAL = 0xEE, 0x0E, 0x01  # debugger's entries have other kinds
_N_GSYM, _N_FUN, _N_STSYM, _N_SO = 0x20, 0x24, 0x26, 0x64
_HOLDS_CODE = 0x80000400
_LABELS = ("ltmp", "l_", "L", "lCPI", "lJTI")  # the assembler's own


class _Symbol(NamedTuple):
    name: str
    type: int
    section: int
    address: int
    bookkeeping: tuple[tuple[int, int], ...]  # the offset and size of its entry, and of its name


def layout(binary: Binary) -> Ownership:
    image = tables.image(binary)
    areas = [MappedSection.of(report.section_claim(one), one.address) for one in image.sections]
    return Ownership(areas, image.order, image.word)


def defined(binary: Binary) -> Ownership:
    """Only what the symbol table of a debug file says."""
    ownership = layout(binary)
    _read_table(list(_symbols(binary, tables.image(binary))), ownership.sections, ownership)
    return ownership


def read(binary: Binary, from_debug_file: Sequence[Known] = ()) -> Ownership:
    image, ownership = tables.image(binary), layout(binary)
    areas = ownership.sections
    known.add(ownership, from_debug_file)
    with binary.noting_damage():
        symbols = list(_symbols(binary, image))
        _read_debug_map(symbols, _read_table(symbols, areas, ownership), ownership)
    if any(area.name.endswith("__gopclntab") for area in areas):
        go_symbols.read(binary, ownership)
    code = {one.name for one in image.sections if one.flags & _HOLDS_CODE}
    with binary.noting_damage():
        for address in _function_starts(binary, image):
            if (area := ownership.area_at(address)) and area.name in code:
                ownership.function(address)
    return ownership


def _read_table(
    symbols: list[_Symbol], areas: list[MappedSection], ownership: Ownership
) -> dict[str, int]:
    """Return the owner of each name. Of several names for one place, an external one is used."""
    owners = {}
    defined = [s for s in symbols if s.type & _KIND == _IN_SECTION and 0 < s.section <= len(areas)]
    for symbol in sorted(defined, key=lambda symbol: not symbol.type & _EXTERNAL):
        area, name = areas[symbol.section - 1], symbol.name.removeprefix("_")
        if not area.address <= symbol.address < area.end:
            continue
        if name in go_symbols.SECTION_MARKERS or (
            symbol.name.startswith(_LABELS) and not symbol.type & _EXTERNAL
        ):
            ownership.end_symbols_at(symbol.address)
            continue
        owner = owners[symbol.name] = ownership.symbol(name, symbol.address)
        for offset, size in symbol.bookkeeping:
            ownership.charge(owner, offset, size)
    return owners


def _read_debug_map(symbols: list[_Symbol], owners: dict[str, int], ownership: Ownership) -> None:
    """A program linked with -g has no DWARF, but lists each source file and then its symbols."""
    source = ""
    for symbol in symbols:
        if symbol.type == _N_SO:
            source = symbol.name
        elif symbol.name and symbol.type in (_N_GSYM, _N_FUN, _N_STSYM):
            known = symbol.address and ownership.starts.get(symbol.address)
            if owner := known or owners.get(symbol.name):
                ownership.sources[owner] = source
                for offset, size in symbol.bookkeeping:
                    ownership.charge(owner, offset, size)


def _symbols(binary: Binary, image: Image) -> Iterator[_Symbol]:
    if not (command := image.command(tables.SYMTAB)):
        return
    what, step = "the symbol table", 16 if image.word == "Q" else 12
    offset, count, strings_at, strings_size = command.fields("4I")
    strings = binary.read(strings_at, strings_size, what)
    table = binary.table(f"{image.order}IBB2x{image.word}", offset, count, what)
    for index, (at, type, section, address) in enumerate(table):
        name, size = name_at(strings, at) if at else ("", 0)
        bookkeeping = (offset + index * step, step), (strings_at + at, size)
        yield _Symbol(name, type, section, address, bookkeeping)


def _function_starts(binary: Binary, image: Image) -> Iterator[int]:
    command = image.command(tables.FUNCTION_STARTS)
    code = next((segment for segment in image.segments if segment.name == "__TEXT"), None)
    if not command or not code:
        return
    offset, size = command.fields("II")
    what, address = "the table of function starts", code.address
    cursor = Cursor(binary.read(offset, size, what), offset, what)
    while cursor.has_more and (step := cursor.number()):
        address += step
        yield address & ~1 if image.arch.startswith("armv") else address  # the bit means Thumb
