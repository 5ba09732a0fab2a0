"""Charge unwind records to their functions, which finds the functions of a stripped file too."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.cursor import Cursor
from analyzers.symbols.ownership import NO_OWNER, MappedSection, Ownership, TableEntries

_WHAT = "an unwind record"
_CODES = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}  # by the low bits of an encoding
_RELATIVE, _OMITTED = 0x10, 0xFF
_USUAL_INDEX = bytes((1, 0x1B, 0x03, 0x3B))  # a version, and encodings of four bytes each
# A choice: only the few short fields before a CIE's instructions are read.
_LONGEST_CIE = 256


class _Cie(NamedTuple):
    """A Common Information Entry: how the records that refer to it are encoded."""

    fields: struct.Struct  # the function's start and size; a length and its exception table
    is_relative: bool
    table_at: int  # the last field's place among them, or 0 if there is none
    table_is_relative: bool
    routine: tuple[int, int] | None  # the personality's address, and its place if relative to that


def charge(
    binary: Binary,
    ownership: Ownership,
    area: MappedSection,
    relocated: Mapping[int, int] | None = None,
) -> None:
    """Read .eh_frame. In an object, `relocated` holds what is added to the field at an address."""
    data = binary.read(area.offset, area.size, _WHAT)
    order, word = ownership.order, ownership.word
    head = struct.Struct(f"{order}II")
    cies: dict[int, _Cie | None] = {}

    def address(value: int, place: int, is_relative: bool) -> int:
        if relocated is not None:
            return relocated.get(area.address + place, 0) + value
        return value + area.address + place if is_relative else value

    offsets: list[int] = []
    sizes: list[int] = []
    owners: list[int] = []
    end = 0
    while (at := end) + head.size <= len(data):
        length, back = head.unpack_from(data, at)
        if (end := at + 4 + length) > len(data):
            raise Damage(f"{_WHAT} does not fit in its section")
        if not length:
            continue
        if not back:
            cies[at] = _read_cie(data[at + 8 : min(end, at + _LONGEST_CIE)], order, word)
        elif (cie := cies.get(at + 4 - back)) and at + 8 + cie.fields.size <= end:
            start, size, *table = cie.fields.unpack_from(data, at + 8)
            start = address(start, at + 8, cie.is_relative)
            if size <= 0 or (relocated is not None and start not in ownership.starts):
                continue
            owner = ownership.function(start, size)
            if relocated is None:
                offsets.append(area.offset + at)
                sizes.append(end - at)
                owners.append(owner)
            else:  # as a body, so that the record's relocations find their owner
                ownership.starts[area.address + at] = owner
                ownership.ends[area.address + at] = area.address + end
            if table and (table[0] or relocated):
                place = address(table[0], at + 8 + cie.table_at, cie.table_is_relative)
                ownership.attach(owner, place)
    ownership.charge_table(TableEntries(offsets, sizes, owners))


def _read_cie(data: bytes, order: str, word: str) -> _Cie | None:
    cursor = Cursor(data, 0, _WHAT)
    version, letters = cursor.byte(), data[1:].partition(b"\0")[0]
    cursor.skip(len(letters) + 1)
    codes = {0: word, **_CODES}
    start, table, routine = 0, _OMITTED, None
    if letters.startswith(b"z"):
        cursor.skip(2 if version >= 4 else 0)
        for _ in range(4):  # two alignments, a register, and the length of what follows
            cursor.number()
        for letter in letters[1:].decode("latin-1"):
            if letter == "R":
                start = cursor.byte()
            elif letter == "L":
                table = cursor.byte()
            elif letter == "P":
                if not (code := codes.get((encoding := cursor.byte()) & 15)):
                    return None
                place = cursor.offset if encoding & 0x70 == _RELATIVE else 0
                routine = struct.unpack(order + code, cursor.take(struct.calcsize(code)))[0], place
    if start & 15 not in codes:
        return None
    layout, table_at = f"{order}2{codes[start & 15]}", 0
    if table & 15 in codes:
        table_at = struct.calcsize(layout) + 1
        layout += f"x{codes[table & 15]}"
    is_relative, table_is_relative = start & 0x70 == _RELATIVE, table & 0x70 == _RELATIVE
    return _Cie(struct.Struct(layout), is_relative, table_at, table_is_relative, routine)


def handlers(
    binary: Binary, area: MappedSection, order: str, word: str
) -> Iterator[tuple[int, int, int]]:
    """Yield each function that has a personality routine, that routine, and its table or 0."""
    data, head = binary.read(area.offset, area.size, _WHAT), struct.Struct(f"{order}II")
    cies: dict[int, _Cie | None] = {}
    end = 0
    while (at := end) + head.size <= len(data):
        length, back = head.unpack_from(data, at)
        end, fields = min(at + 4 + length, len(data)), area.address + at + 8
        if length and not back:
            cies[at] = _read_cie(data[at + 8 : min(end, at + _LONGEST_CIE)], order, word)
        elif (cie := cies.get(at + 4 - back)) and cie.routine and at + 8 + cie.fields.size <= end:
            start, _, table, *_ = *cie.fields.unpack_from(data, at + 8), 0
            routine, place = cie.routine
            yield (
                start + fields * cie.is_relative,
                routine + (place and fields + 4 - back + place),
                table and table + (fields + cie.table_at) * cie.table_is_relative,
            )


def charge_index(binary: Binary, ownership: Ownership, area: MappedSection) -> None:
    """Read .eh_frame_hdr, which has an entry for each record."""
    if area.size < 12 or binary.read(area.offset, 4, _WHAT) != _USUAL_INDEX:
        return
    first, owners, base = area.offset + 12, ownership.starts, area.address
    entries = binary.table(f"{ownership.order}i4x", first, (area.size - 12) // 8, _WHAT)
    ownership.charge_entries([owners.get(base + start, NO_OWNER) for (start,) in entries], first, 8)


def charge_arm_index(binary: Binary, ownership: Ownership, area: MappedSection) -> None:
    """Read .ARM.exidx. Linkers merge equal neighbours, so it does not tell where functions end."""
    for index, (field,) in enumerate(
        binary.table(f"{ownership.order}I4x", area.offset, area.size // 8, _WHAT)
    ):
        distance = (field & 0x3FFFFFFF) - (field & 0x40000000)  # of 31 bits, with a sign
        owner = ownership.starts.get((area.address + 8 * index + distance) & ~1, NO_OWNER)
        ownership.charge(owner, area.offset + 8 * index, 8)
