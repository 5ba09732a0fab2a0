"""Read the id and the source's name of each unit in a .dwo file, or in a .dwp package of them.

pyelftools cannot: such a unit has no base for its strings, and DWARF 4 uses forms of GNU's own.
"""

import struct
from collections.abc import Iterator, Mapping

from analyzers.elf import symbols as elf_symbols
from analyzers.reading.binary import Binary, Damage, name_at
from analyzers.reading.cursor import Cursor
from analyzers.symbols import dwarf

_WHAT = "a split unit"
_INFO, _ABBREV, _STR_OFFSETS = 1, 3, 6  # the columns of a package's index, in both versions
_SPLIT_COMPILE, _COMPILE_UNIT = 5, 0x11
_NAME, _GNU_DWO_ID = 0x03, 0x2131
_STRING, _IMPLICIT = 0x08, 0x21
_STRING_INDEXES = (0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02)
# The forms of a unit's first entry: those of a fixed size, of an offset's, and of a LEB128 number.
_SIZES = {0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x19: 0, 0x20: 8, _IMPLICIT: 0}
_SIZES |= {first + n: n + 1 for first in (0x25, 0x29) for n in range(4)}
_OFFSETS = (0x0E, 0x17, 0x1F)
_NUMBERS = (0x0D, 0x0F, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
# A choice, far above a first entry: its longest value is the compiler's command line.
_LONGEST_ENTRY = 1 << 16


def sources(binary: Binary) -> dict[int, str]:
    """By the id of each unit."""
    layout = elf_symbols.layout(binary)
    found = dwarf.sections(layout)
    needed = ("abbrev.dwo", "str.dwo", "str_offsets.dwo", "cu_index")
    data = {name: dwarf.contents(binary, layout, found[name]) for name in needed if name in found}
    names = {}
    try:
        # gcc gives each type unit a section of its own, with the same name.
        for section in dwarf.every_section(layout, "info.dwo"):
            entries = dwarf.contents(binary, layout, section)
            for starts in _starts(entries, data.get("cu_index"), layout.order):
                names.update(_source(entries, data, starts, layout.order))
    except (struct.error, KeyError) as error:
        raise Damage(f"{_WHAT} ends too early") from error
    return names


def _starts(entries: bytes, index: bytes | None, order: str) -> Iterator[Mapping[int, int]]:
    """Yield where each unit's share of each section starts."""
    if index:
        columns, units, slots = struct.unpack_from(f"{order}4x3I", index)
        table = struct.unpack_from(f"{order}{columns * (units + 1)}I", index, 16 + 12 * slots)
        for at in range(columns, len(table), columns or 1):
            yield dict(zip(table[:columns], table[at : at + columns], strict=True))
        return
    at = 0
    while at < len(entries):
        yield {_INFO: at}
        (length,) = struct.unpack_from(f"{order}I", entries, at)
        if length == 0xFFFFFFFF:
            length = 8 + struct.unpack_from(f"{order}Q", entries, at + 4)[0]
        at += 4 + length


def _source(
    entries: bytes, data: Mapping[str, bytes], starts: Mapping[int, int], order: str
) -> dict[int, str]:
    cursor = Cursor(entries[starts[_INFO] : starts[_INFO] + _LONGEST_ENTRY], 0, _WHAT)

    def fixed(size: int) -> int:
        return int.from_bytes(cursor.take(size), "little" if order == "<" else "big")

    width = 8 if fixed(4) == 0xFFFFFFFF else 4
    cursor.skip(8 * (width == 8))
    if is_new := fixed(2) >= 5:
        if cursor.take(2)[0] != _SPLIT_COMPILE:
            return {}
        abbreviations, unit_id = fixed(width), fixed(8)
    else:
        abbreviations, unit_id = fixed(width), 0
        cursor.skip(1)
    name = ""
    at = starts.get(_ABBREV, 0) + abbreviations
    for attribute, form in _attributes(data["abbrev.dwo"], at, cursor.number()):
        if form == _STRING:
            string, length = name_at(entries, starts[_INFO] + cursor.offset)
            cursor.skip(length)
            name = string if attribute == _NAME else name
            continue
        if form not in (*_SIZES, *_OFFSETS, *_NUMBERS):
            raise Damage(f"{_WHAT} has a value of the unknown form {form:#x}")
        value = cursor.number() if form in _NUMBERS else fixed(_SIZES.get(form, width))
        if attribute == _GNU_DWO_ID:
            unit_id = value
        elif attribute == _NAME and form in _STRING_INDEXES:
            at = starts.get(_STR_OFFSETS, 0) + (value + 2 * is_new) * width  # after a header
            offset = data["str_offsets.dwo"][at : at + width]
            (place,) = struct.unpack(order + ("Q" if width == 8 else "I"), offset)
            name = name_at(data["str.dwo"], place)[0]
    return {unit_id: name} if name else {}


def _attributes(table: bytes, at: int, code: int) -> list[tuple[int, int]]:
    """List the attributes and forms of an abbreviation, if it is that of a compile unit."""
    cursor = Cursor(table[at : at + _LONGEST_ENTRY], 0, _WHAT)
    while number := cursor.number():
        tag, _, found = cursor.number(), cursor.byte(), []
        while (pair := (cursor.number(), cursor.number())) != (0, 0):
            found.append(pair)
            if pair[1] == _IMPLICIT:
                cursor.number()
        if number == code:
            return found if tag == _COMPILE_UNIT else []
    raise Damage(f"{_WHAT} has no abbreviation")
