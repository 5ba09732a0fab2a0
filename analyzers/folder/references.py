"""Find which of some places in a table of strings DWARF refers to.

A linker stores a variable's name "space" as the end of "/workspace". Only the references show
that, and a walk through all entries is too slow, at about 10 MB a second. So the bytes of each
offset are searched for first, and a unit is walked only as far as they occur in it.
"""

import struct
from array import array
from collections.abc import Callable, Iterator
from typing import NamedTuple

from analyzers.folder.mentions import chunks
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part

Sections = Callable[[str], Binary | None]  # by kind, such as "info"

# Choices. Past the first two, an offset that was not ruled out counts as referred to.
_MOST_WALKED = 16 << 20
_LARGEST_UNIT = 64 << 20
_LARGEST_ABBREVIATIONS = 1 << 18
_FIRST_ENTRY_WITHIN = 96  # the header of a unit, and its own name and folder

# A step passes a number of bytes, or is one of these.
_WANTED, _NUMBER, _STRING, _BLOCK, _BLOCK_1, _BLOCK_2, _BLOCK_4 = range(-1, -8, -1)
_BLOCK_WIDTHS = {_BLOCK_1: 1, _BLOCK_2: 2, _BLOCK_4: 4}
# The forms of DWARF 5, section 7.5.6, and GNU's.
_ADDRESS, _REF_ADDR, _IMPLICIT_CONST = 0x01, 0x10, 0x21
_STRING_FORMS = {"str": 0x0E, "line_str": 0x1F}
_OFFSET_FORMS = (0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_FORMS = {
    form: step
    for step, forms in {
        0: (0x19, 0x21),
        1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
        2: (0x05, 0x12, 0x26, 0x2A),
        3: (0x27, 0x2B),
        4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
        8: (0x07, 0x14, 0x20, 0x24),
        16: (0x1E,),
        _NUMBER: (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02),
        _STRING: (0x08,),
        _BLOCK: (0x09, 0x18),
        _BLOCK_1: (0x0A,),
        _BLOCK_2: (0x03,),
        _BLOCK_4: (0x04,),
    }.items()
    for form in forms
}
_ONLY_A_PATH = bytes((1, 1, _STRING_FORMS["line_str"]))  # one column, DW_LNCT_path, and its form
_TYPE_UNITS, _UNITS_WITH_AN_ID = (2, 6), (4, 5)


class _Unit(NamedTuple):
    offset: int  # of what follows its length
    size: int
    width: int  # of an offset


def referred_to(
    table: str, paths: set[int], names: set[int], sections: Sections, order: str
) -> set[int]:
    """Return those of the offsets into a table ("str" or "line_str") that are or may be in use.

    At `names` start strings that any entry could be called. The others hold a slash, and so only
    a unit or a table of files has a use for them.
    """
    search = _Search(table, paths | names, sections, order)
    try:
        if table == "line_str":
            search.line_tables()
        else:
            search.offset_tables()
        for kind in ("info", "types"):
            search.entries(kind, names if table == "str" else set())
    except (Damage, LookupError, ValueError):
        return paths | names
    return search.found


def compile_folders(sections: Sections, order: str) -> set[int]:
    """Return where in "line_str" each unit's folder is named, or nothing if one does not say.

    From DWARF 5 on, that is the first folder of its line table.
    """
    search = _Search("line_str", set(), sections, order)
    try:
        return set(search.first_folders())
    except (Damage, LookupError, ValueError):
        return set()


class _Search:
    def __init__(self, table: str, suspects: set[int], sections: Sections, order: str) -> None:
        self._form = _STRING_FORMS[table]
        self._suspects, self._sections, self._order = suspects, sections, order
        self._mark = struct.Struct(f"{order}I").pack
        self._as_native = set(array("I", b"".join(map(self._mark, suspects))))
        self._walk_left = _MOST_WALKED
        self.found: set[int] = set()

    def offset_tables(self) -> None:
        if section := self._sections("str_offsets"):
            for unit in self._units(section):
                code = self._order + ("I" if unit.width == 4 else "Q")
                for chunk in chunks(Part(section, unit.offset + 4, unit.size - 4)):
                    if len(chunk) % unit.width:
                        raise Damage("a table of offsets is garbled")
                    if not self._as_native.isdisjoint(array("I", chunk)):
                        offsets = (offset for (offset,) in struct.iter_unpack(code, chunk))
                        self.found |= self._suspects.intersection(offsets)

    def line_tables(self) -> None:
        for unit, address_size, data in self._line_headers():
            if self._may_refer(data):
                by_form = self._steps_by_form(unit, address_size, 5)
                self._folders_and_files(data, by_form, unit.width)

    def first_folders(self) -> Iterator[int]:
        for unit, _, data in self._line_headers():
            at = 5 + data[5]
            if not data.startswith(_ONLY_A_PATH, at):
                raise LookupError
            yield self._integer(data, _number(data, at + len(_ONLY_A_PATH))[1], unit.width)

    def _line_headers(self) -> Iterator[tuple[_Unit, int, bytes]]:
        """Give each with its size of an address. One from before DWARF 5 is given as empty."""
        if not (section := self._sections("line")):
            return
        for unit in self._units(section):
            start = section.read(unit.offset, 4 + unit.width, "a line table")
            size = self._integer(start, 4, unit.width) if self._integer(start, 0, 2) >= 5 else 0
            if size > min(unit.size, _LARGEST_UNIT):
                raise Damage("a line table is garbled")
            yield unit, start[2], section.read(unit.offset + len(start), size, "a line table")

    def _folders_and_files(self, data: bytes, by_form: dict[int, int], width: int) -> None:
        at = 5 + data[5]  # past the settings, and the lengths of the opcodes
        for _ in range(2):
            columns, at, steps = data[at], at + 1, []
            for _ in range(columns):
                form, at = _number(data, _number(data, at)[1])
                steps.append(by_form[form])
            count, at = _number(data, at)
            for _ in range(min(count, len(data))):
                at = self._pass(data, at, steps, width)

    def entries(self, kind: str, names: set[int]) -> None:
        if not (section := self._sections(kind)):
            return
        for unit in self._units(section):
            data = section.read(unit.offset, min(unit.size, _FIRST_ENTRY_WITHIN), "a unit")
            stop = 0 if self._may_refer(data) else -1
            if (open_names := names - self.found) and unit.size <= _LARGEST_UNIT:
                data = section.read(unit.offset, unit.size, "a unit")
                stop = max(stop, *(data.rfind(self._mark(name)) for name in open_names))
            if unit.size > _LARGEST_UNIT or stop > self._walk_left:
                self.found |= names
                stop = min(stop, 0)
            if stop >= 0:
                self._walk_left -= stop
                if len(data) < unit.size:
                    data = section.read(unit.offset, min(unit.size, 1 << 16), "a unit")
                self._walk(data, unit, stop, kind == "types")

    def _walk(self, data: bytes, unit: _Unit, stop: int, is_type: bool) -> None:
        """Pass the first entry, and the others that start before `stop`."""
        version, width = self._integer(data, 0, 2), unit.width
        if version >= 5:
            address_size, table_at, at = data[3], self._integer(data, 4, width), 4 + width
            is_type = data[2] in _TYPE_UNITS
            at += 8 * (data[2] in _UNITS_WITH_AN_ID)
        else:
            address_size, table_at, at = data[2 + width], self._integer(data, 2, width), 3 + width
        at += (8 + width) * is_type
        unread = self._abbreviations(table_at, self._steps_by_form(unit, address_size, version))
        known: dict[int, list[int]] = {0: []}
        stop = max(stop, at)
        while at <= stop:
            code, at = _number(data, at)
            while code not in known:
                number, steps = next(unread)
                known[number] = steps
            at = self._pass(data, at, known[code], width)

    def _abbreviations(self, at: int, by_form: dict[int, int]) -> Iterator[tuple[int, list[int]]]:
        section = self._sections("abbrev")
        if section is None or at >= section.size:
            raise Damage("a unit has no abbreviations")
        data = section.read(at, min(section.size - at, _LARGEST_ABBREVIATIONS), "abbreviations")
        code, at = _number(data, 0)
        while code:
            at = _number(data, at)[1] + 1  # past its tag, and whether it has children
            steps: list[int] = []
            while True:
                form, at = _number(data, _number(data, at)[1])
                if not form:
                    break
                if form == _IMPLICIT_CONST:
                    at = _number(data, at)[1]
                if by_form[form] >= 0 and steps and steps[-1] >= 0:
                    steps[-1] += by_form[form]
                else:
                    steps.append(by_form[form])
            yield code, steps
            code, at = _number(data, at)
        raise Damage("an entry has no abbreviation")

    def _steps_by_form(self, unit: _Unit, address_size: int, version: int) -> dict[int, int]:
        steps = _FORMS | dict.fromkeys(_OFFSET_FORMS, unit.width)
        steps[_REF_ADDR] = address_size if version == 2 else unit.width
        return steps | {_ADDRESS: address_size, self._form: _WANTED}

    def _pass(self, data: bytes, at: int, steps: list[int], width: int) -> int:
        for step in steps:
            if step >= 0:
                at += step
            elif step == _WANTED:
                if (offset := self._integer(data, at, width)) in self._suspects:
                    self.found.add(offset)
                at += width
            elif step == _NUMBER:
                at = _number(data, at)[1]
            elif step == _STRING:
                at = data.index(0, at) + 1
            elif step == _BLOCK:
                at = sum(_number(data, at))
            else:
                at += _BLOCK_WIDTHS[step] + self._integer(data, at, _BLOCK_WIDTHS[step])
        return at

    def _may_refer(self, data: bytes) -> bool:
        shifted = (data[shift:] for shift in range(4))
        words = (array("I", each[: len(each) // 4 * 4]) for each in shifted)
        return not all(map(self._as_native.isdisjoint, words))

    def _units(self, section: Binary) -> Iterator[_Unit]:
        at = 0
        while at + 4 <= section.size:
            (size,), width, at = section.record(f"{self._order}I", at, "a unit"), 4, at + 4
            if size == 0xFFFFFFFF:
                (size,), width, at = section.record(f"{self._order}Q", at, "a unit"), 8, at + 8
            section.require(at, size, "a unit")
            if size >= 4:
                yield _Unit(at, size, width)
            at += size

    def _integer(self, data: bytes, at: int, size: int) -> int:
        return int.from_bytes(data[at : at + size], "little" if self._order == "<" else "big")


def _number(data: bytes, at: int) -> tuple[int, int]:
    """Read a LEB128 number, and return its end too. A Cursor would take several times as long."""
    if (value := data[at]) < 0x80:
        return value, at + 1
    value = 0
    for place in range(19):  # 128 bits, as a constant may have
        byte = data[at + place]
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise Damage("a number has no end")
