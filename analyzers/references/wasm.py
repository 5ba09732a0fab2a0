"""Find the calls, table elements and addresses of data in a Wasm module.

A pointer to a function is a small number, which data cannot be searched for. So what the table
holds counts as a root, whoever put it there.
"""

import re
from collections.abc import Iterator
from functools import cache

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.cursor import Cursor
from analyzers.references.numbers import Judge, is_round
from analyzers.references.places import Places
from analyzers.references.program import Pairs, Scan
from analyzers.references.records import Import, Root, Unsupported
from analyzers.symbols.ownership import MappedSection, Ownership, owner_lookup
from analyzers.wasm import report, tables
from analyzers.wasm.tables import FUNCTION, Section, find

# What is not in the module's memory gets an address beyond it: its offset, or its number.
_FILE, _IMPORTS = 1 << 60, 1 << 61
_RARE = 1 << 20  # a choice: few plain numbers are larger, and Rust puts its data from here on
_TEXT = re.compile(rb"\0[\t\n -~]{3}")  # the end of one string, and the start of another
_GLOBAL_GET, _CONSTANTS, _REF_NULL, _REF_FUNC, _END = 0x23, (0x41, 0x42), 0xD0, 0xD2, 0x0B
_N = r"[\x80-\xff]*+."  # a number of LEB128
_TYPE = rf"[\x63\x64]?+{_N}"
_MEMORY = rf"(?:[\x00-\x3f]|[\x40-\x7f]{_N}){_N}"
_PLAIN = (
    rf"[\x06-\x09\x0c\x0d\x14\x15\x18\x20-\x26\x3f\x40\xd0\xd5\xd6]{_N}",
    r"[\x00\x01\x05\x0a\x0b\x0f\x19-\x1b\x45-\xc4\xd1\xd3\xd4]",
    rf"[\x28-\x3e]{_MEMORY}",
    r"[\x41\x42][\x01-\x7f]|\x41\x00(?![\x28-\x35].[\x80-\xff])|\x42\x00",
    rf"[\x02-\x04]{_TYPE}|[\x11\x13]{_N}{_N}|\x1c\x01{_TYPE}|\x43....|\x44.{{8}}",
    rf"\xfc(?:[\x00-\x07\x13-\x16]|[\x09\x0b\x0d\x0f-\x11]{_N}|[\x0a\x0c\x0e]{_N}{_N})",
    rf"\xfd(?:[\x00-\x0b\x5c\x5d]{_MEMORY}|[\x0c\x0d].{{16}}|[\x15-\x22].|[\x54-\x5b]{_MEMORY}.|{_N})",
    rf"\xfe(?:\x03.|.{_MEMORY})",
)


@cache
def _pattern(is_whole: bool) -> re.Pattern[bytes]:
    """Pass over instructions up to one that holds a reference, or a list."""
    plain = "|".join(_PLAIN) + ("" if is_whole else rf"|[\x10\x12\xd2]{_N}")
    stop = (
        rf"[\x10\x12\xd2]({_N})|\x41\x00[\x28-\x35].({_N})|[\x41\x42]({_N})|\xfc\x08({_N}){_N}"
        rf"|\x0e({_N})|\x1f{_TYPE}({_N})|()\Z"
    )
    # Before Python 3.11.5, `*+` kept what a failed round had taken, unless that ended in `(?!)`.
    return re.compile(f"(?:{plain}|(?!))*+(?:{stop})".encode(), re.DOTALL)


_CALL, _LOAD, _CONSTANT, _SEGMENT, _BRANCHES, _CATCHES, _DONE = range(1, 8)  # the groups above
_NUMBER = re.compile(_N.encode(), re.DOTALL)


def scan(binary: Binary, ownership: Ownership, is_whole: bool) -> Scan:
    sections = report.sections(binary)
    if find(sections, "linking", True):
        raise Unsupported("it is not linked yet")
    if not (code := find(sections, "code")):
        raise Unsupported("it is a component, or has no code")
    if not is_whole and find(sections, "go:buildid", True):
        raise Unsupported("Go reaches most of its data by offsets")
    imported = [one for one in tables.imports(binary, sections) if one.kind == FUNCTION]
    imports = {_IMPORTS + n: Import(one.module, one.name) for n, one in enumerate(imported)}
    functions = list(_bodies(binary, code))
    addresses = [*imports, *(_FILE + start for start, _ in functions)]
    owner_at = owner_lookup(sorted(ownership.ranges))
    bodies = [(_FILE + start, _FILE + end, owner_at(start)) for start, end in functions]
    segments = []
    for address, offset, size in _segments(binary, find(sections, "data")):
        name = ownership.names[owner := owner_at(offset)] if size else "["
        if not name.startswith("["):
            bodies.append((address, address + size, owner))
        segments.append(MappedSection("data", offset, size, 0, address))
    code_area = MappedSection("code", code.offset, code.end - code.offset, 0, _FILE + code.offset)
    places = Places(bodies, [code_area, *segments])
    pairs, constants, data = Pairs(), Pairs(), binary.read(code.offset, code_area.size, "the code")
    for start, end in functions:
        for kind, number in _references(data, start - code.offset, end - code.offset, is_whole):
            if kind == _CALL and number < len(addresses):
                pairs.add(_FILE + start, addresses[number])
            elif kind == _SEGMENT and number < len(segments):
                pairs.add(_FILE + start, segments[number].address)
            elif kind in (_LOAD, _CONSTANT) and number < _FILE and places.area_at(number):
                is_sure = kind == _LOAD or (number >= _RARE and not is_round(number))
                (pairs if is_sure else constants).add(_FILE + start, number)
    _add_likely(binary, places, constants, pairs)
    listed = _roots(binary, sections) if is_whole else ()
    roots = [(addresses[number], kind) for number, kind in listed if number < len(addresses)]
    unnamed = {owner_at(one.offset) for one in segments if not places.owner_at(one.address)}
    data_at = min((one.offset for one in segments), default=0)
    beneath = [one for one in ownership.ranges if one[2] in unnamed and one[1] > data_at]
    return Scan(places, pairs, imports, roots, beneath)


def _add_likely(binary: Binary, places: Places, constants: Pairs, pairs: Pairs) -> None:
    """Low addresses look like any small number, so in data only those of strings are believed."""
    judge = Judge(binary, places)
    addresses = judge.addresses(constants.targets)
    for place, number in constants:
        if number in addresses:
            pairs.add(place, number)
    placed = [one for one in places.areas if one.address < _FILE]
    for segment in placed:
        within = range(placed[0].address, placed[-1].end)
        for place, target in judge.pointers(segment, "I", within).items():
            area = places.area_at(target)
            if (
                target >= _RARE
                or places.span_at(target)[0] == target
                or (area and judge.follows(_TEXT, area, target))
            ):
                pairs.add(place, target)


def _bodies(binary: Binary, code: Section) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each function's instructions."""
    cursor = code.open(binary)
    for _ in range(cursor.number()):
        end = cursor.number() + cursor.offset
        for _ in range(cursor.number()):  # its local variables
            cursor.number()
            tables.skip_type(cursor)
        if (start := cursor.offset) >= end:
            raise Damage("a function has no instructions")
        cursor.skip(end - start)
        yield start, end


def _references(code: bytes, at: int, end: int, is_whole: bool) -> Iterator[tuple[int, int]]:
    following = _pattern(is_whole).match
    while (match := following(code, at, end)) and (kind := match.lastindex or _DONE) != _DONE:
        at, number = match.end(), 0
        for byte in reversed(match[kind][:10]):
            number = number << 7 | byte & 0x7F
        if kind == _BRANCHES:
            at = _after_numbers(code, at, end, number + 1)
        elif kind == _CATCHES:
            for _ in range(min(number, end - at)):
                at = _after_numbers(code, at, end, 3 if code[at : at + 1] < b"\2" else 2)
        elif kind != _CONSTANT or not match[kind][-1] & 0x40:  # not below zero
            yield kind, number
    if not match:
        raise Unsupported("it has instructions that cannot be scanned, such as those of Wasm GC")


def _after_numbers(code: bytes, at: int, end: int, count: int) -> int:
    for _ in range(count):
        if not (match := _NUMBER.match(code, at, end)):
            raise Damage("an instruction runs past the end of its function")
        at = match.end()
    return at


def _segments(binary: Binary, section: Section | None) -> Iterator[tuple[int, int, int]]:
    """Yield the address, offset and size of each data segment."""
    cursor = section.open(binary) if section else Cursor(b"\0", 0, "")
    for _ in range(cursor.number()):
        if (mode := cursor.number()) == 2:
            cursor.number()  # its memory
        steps = [] if mode == 1 else _expression(cursor)
        size = cursor.number()
        is_placed = len(steps) == 1 and steps[0][0] in _CONSTANTS and steps[0][1] < 1 << 48
        yield steps[0][1] if is_placed else _FILE + cursor.offset, cursor.offset, size
        cursor.skip(size)


def _expression(cursor: Cursor) -> list[tuple[int, int]]:
    steps = []
    while (operation := cursor.byte()) != _END:
        has_number = operation in (_GLOBAL_GET, *_CONSTANTS, _REF_NULL, _REF_FUNC)
        steps.append((operation, cursor.number() if has_number else 0))
    return steps


def _roots(binary: Binary, sections: list[Section]) -> Iterator[tuple[int, Root]]:
    if section := find(sections, "start"):
        yield section.open(binary).number(), "entry point"
    if section := find(sections, "export"):
        cursor = section.open(binary)
        for _ in range(cursor.number()):
            name, kind, number = cursor.name(), cursor.byte(), cursor.number()
            if kind == FUNCTION:
                yield number, "entry point" if name == "_start" else "export"
    if section := find(sections, "element"):
        cursor = section.open(binary)
        for _ in range(cursor.number()):
            yield from ((number, "table") for number in _elements(cursor))


def _elements(cursor: Cursor) -> list[int]:
    flags = cursor.number()
    if flags & 3 == 2:
        cursor.number()  # its table
    if not flags & 1:
        _expression(cursor)
    if flags & 3:
        tables.skip_type(cursor)
    numbers = []
    for _ in range(cursor.number()):
        steps = _expression(cursor) if flags & 4 else [(_REF_FUNC, cursor.number())]
        numbers += [number for operation, number in steps if operation == _REF_FUNC]
    return [] if flags & 3 == 3 else numbers  # those only declare what `ref.func` may name
