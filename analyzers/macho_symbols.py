"""Find the symbols of a thin Mach-O file, in its symbol table and its function starts."""

from collections.abc import Iterator
from typing import NamedTuple

from analyzers import macho, macho_tables
from analyzers.binary import Binary
from analyzers.cursor import Cursor
from analyzers.macho_tables import Image
from analyzers.ranges import Claim
from analyzers.spans import name_at, spans, unnamed

_KIND, _IN_SECTION, _EXTERNAL = 0xEE, 0x0E, 0x01  # debugger's entries have other kinds
_HOLDS_CODE = 0x80000400
_LABELS = ("ltmp", "l_", "L")  # the assembler's own


class _Symbol(NamedTuple):
    name: str
    rank: int  # of several at one place, the highest names it
    section: int
    address: int
    bookkeeping: tuple[Claim, Claim]  # its entry in the table, and its name


def of_image(binary: Binary, image: Image) -> list[Claim]:
    sections = image.sections
    starts: list[dict[int, str]] = [{} for _ in sections]
    symbols: list[_Symbol] = []
    with binary.noting_damage():
        symbols.extend(s for s in _symbols(binary, image) if 0 <= s.section < len(sections))
    for symbol in sorted(symbols, key=lambda symbol: symbol.rank, reverse=True)[::-1]:
        starts[symbol.section][symbol.address - sections[symbol.section].address] = symbol.name
    with binary.noting_damage():
        waiting = list(_function_starts(binary, image))
        for section, own in sorted(zip(sections, starts, strict=True), key=lambda p: -p[0].address):
            while section.flags & _HOLDS_CODE and waiting and waiting[-1] >= section.address:
                place = (address := waiting.pop()) - section.address
                own[place] = own.get(place) or unnamed(address)
    claims = [
        claim
        for section, own in zip(sections, starts, strict=True)
        for claim in spans(macho.section_claim(section), own)
    ]
    return claims + [
        claim._replace(name=name)
        for symbol in symbols
        if (name := starts[symbol.section][symbol.address - sections[symbol.section].address])
        for claim in symbol.bookkeeping
    ]


def _symbols(binary: Binary, image: Image) -> Iterator[_Symbol]:
    if not (command := image.command(macho_tables.SYMTAB)):
        return
    what, step = "the symbol table", 16 if image.word == "Q" else 12
    offset, count, strings_at, strings_size = command.fields("4I")
    strings = binary.read(strings_at, strings_size, what)
    table = binary.table(f"{image.order}IBB2x{image.word}", offset, count, what)
    for index, (at, type, section, address) in enumerate(table):
        if type & _KIND == _IN_SECTION:
            name, size = name_at(strings, at)
            is_label = name.startswith(_LABELS) and not type & _EXTERNAL
            yield _Symbol(
                "" if is_label else name.removeprefix("_"),
                0 if is_label else 1 + (type & _EXTERNAL),
                section - 1,
                address,
                (Claim("", offset + index * step, step), Claim("", strings_at + at, size)),
            )


def _function_starts(binary: Binary, image: Image) -> Iterator[int]:
    command = image.command(macho_tables.FUNCTION_STARTS)
    code = next((segment for segment in image.segments if segment.name == "__TEXT"), None)
    if not command or not code:
        return
    offset, size = command.fields("II")
    what, address = "the table of function starts", code.address
    cursor = Cursor(binary.read(offset, size, what), offset, what)
    while cursor.has_more and (step := cursor.number()):
        address += step
        yield address & ~1 if image.arch.startswith("armv") else address  # the bit means Thumb
