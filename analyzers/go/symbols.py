"""Find a Go program's functions in pclntab, the table that its runtime needs and strip leaves."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage, name_at
from analyzers.symbols.ownership import MappedSection, Ownership

# The linker's marks at the edges of sections, which would otherwise name what follows them.
_SECTIONS = "text rodata types data noptrdata bss noptrbss pclntab symtab typelink itablink"
SECTION_MARKERS = frozenset(
    f"runtime.{name}"
    for section in _SECTIONS.split()
    for name in (section, f"e{section}", "egcdata", "egcbss", "end")
)

_WHAT = "Go's table of functions"
# The marks of Go 1.16, 1.18 and 1.20 in both byte orders, then an instruction's and a word's size.
_HEADER = re.compile(
    rb"(?:[\xfa\xf0\xf1]\xff\xff\xff|\xff\xff\xff[\xfa\xf0\xf1])\0\0[\1\2\4][\4\x08]"
)
_GO_1_16, _GO_1_20 = 0xFA, 0xF1
_CODE = (".text", "__TEXT,__text")
_WITHOUT_A_SECTION = (".rdata", ".data.rel.ro", ".rodata", "__DATA_CONST,__rodata")


class _Table(NamedTuple):
    data: bytes
    offset: int  # of `data` in the file; the other places count within `data`
    order: str
    version: int
    entry: str  # the struct code of a function's address
    text: int  # what is added to that address
    length: int  # in functions
    names_at: int
    counters_at: int  # the tables from program counters to lines, stack depths and the like
    functions_at: int


def read(binary: Binary, ownership: Ownership) -> None:
    with binary.noting_damage():
        if table := next(_candidates(binary, ownership), None):
            ownership.has_go = True
            _charge(table, ownership)


def _candidates(binary: Binary, ownership: Ownership) -> Iterator[_Table]:
    areas = {area.name: area for area in ownership.areas}
    own = [area for name, area in areas.items() if name.endswith("gopclntab")][:1]
    code = next((areas[name].address for name in _CODE if name in areas), 0)
    for area in own or [areas[name] for name in _WITHOUT_A_SECTION if name in areas]:
        data = binary.read(area.offset, area.size, _WHAT)
        for match in _HEADER.finditer(data):
            if table := _table(data, match.start(), area, code):
                yield table


def _table(data: bytes, at: int, area: MappedSection, code: int) -> _Table | None:
    """Read a header, unless its numbers show that the mark is a coincidence."""
    order, version = (">", data[at + 3]) if data[at] == 0xFF else ("<", data[at])
    word = "I" if data[at + 7] == 4 else "Q"
    layout = f"{order}8x{7 if version == _GO_1_16 else 8}{word}"
    if at + struct.calcsize(layout) > len(data):
        return None
    count, _, text, *places = struct.unpack_from(layout, data, at)
    entry = "I"
    if version == _GO_1_16:
        entry, text, places = word, 0, [text, *places]
    elif not text:  # left to a relocation
        text = code
    names_at, _, _, counters_at, functions_at = (at + place for place in places)
    end = functions_at + (2 * count + 1) * struct.calcsize(entry)
    if not count or places != sorted(places) or not places[0] or end > len(data):
        return None
    return _Table(
        data, area.offset, order, version, entry, text, count, names_at, counters_at, functions_at
    )


def _charge(table: _Table, ownership: Ownership) -> None:
    data, offset, step = table.data, table.offset, 2 * struct.calcsize(table.entry)
    index = struct.unpack_from(
        f"{table.order}{2 * table.length + 1}{table.entry}", data, table.functions_at
    )
    # After its address: its name, three tables, how many more, and how many other references.
    record = struct.Struct(f"{table.order}{step // 2}xI8x4I4x{4 * (table.version == _GO_1_20)}x3xB")
    counters: dict[int, int] = {}
    budget = len(data)
    for number, (start, end) in enumerate(pairwise(index[::2])):
        at = table.functions_at + index[2 * number + 1]
        if end < start or at + record.size > len(data):
            raise Damage(f"{_WHAT} is garbled")
        name_offset, *used, more, references = record.unpack_from(data, at)
        size = record.size + 4 * more + references * step // 2
        if at + record.size + 4 * more > len(data) or (budget := budget - size) < 0:
            raise Damage(f"{_WHAT} is garbled")
        name, length = name_at(data, table.names_at + name_offset)
        owner = ownership.symbol(name, table.text + start, end - start)
        ownership.charge(owner, offset + table.functions_at + number * step, step)
        ownership.charge(owner, offset + at, size)
        ownership.charge(owner, offset + table.names_at + name_offset, length)
        for place in (*used, *struct.unpack_from(f"{table.order}{more}I", data, at + record.size)):
            counters.setdefault(place, owner)  # equal tables are stored once
    limit = table.functions_at - table.counters_at
    for start, end in pairwise([*sorted(at for at in counters if 0 < at < limit), limit]):
        ownership.charge(counters[start], offset + table.counters_at + start, end - start)
