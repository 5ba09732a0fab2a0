"""Find the functions and data segments of a Wasm module, and their names."""

from collections.abc import Iterator

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.cursor import Cursor
from analyzers.reading.ranges import Claim
from analyzers.symbols.ownership import NO_OWNER, MappedSection, Ownership
from analyzers.wasm import report, tables
from analyzers.wasm.tables import FUNCTION, Section, find

_DATA = -1
_NAMED_IN_SUBSECTION = {1: FUNCTION, 9: _DATA}
_LINKER_SEGMENTS, _LINKER_SYMBOLS = 5, 8
_LINKER_DATA, _LINKER_SECTION = 1, 3
_UNDEFINED, _EXPLICIT_NAME = 0x10, 0x40
_END = 0x0B
_WITH_OPERAND = (0x23, 0x41, 0x42)  # global.get and the constants; arithmetic has none

# The kind and index of what is named, and the claim of that name to the bytes that state it.
Names = Iterator[tuple[int, int, Claim]]


def read(binary: Binary) -> Ownership:
    sections = report.sections(binary)
    # Wasm's DWARF counts addresses from the start of the code, and no other section has any.
    code = find(sections, "code")
    areas = (
        MappedSection(s.name, s.offset, s.end - s.offset, 0, 0 if s is code else -1)
        for s in sections
    )
    ownership = Ownership(areas)
    owners = _read_names(binary, sections, ownership)
    with binary.noting_damage():
        imported = sum(one.kind == FUNCTION for one in tables.imports(binary, sections))
        for index, start, size in _items(binary, code, imported):
            owner = owners.get((FUNCTION, index)) or ownership.owner(f"[function {index}]")
            ownership.addresses[owner] = start + size - 1 - (code.offset if code else 0)
            ownership.charge(owner, start, size)
            ownership.own_sizes[owner] = size
        for index, start, size in _items(binary, find(sections, "data"), 0):
            owner = owners.get((_DATA, index)) or ownership.owner(f"[data segment {index}]")
            ownership.charge(owner, start, size)
            ownership.own_sizes[owner] = size
    return ownership


def _read_names(
    binary: Binary, sections: list[Section], ownership: Ownership
) -> dict[tuple[int, int], int]:
    """Return the owner of each function and data segment that has a name, by kind and index."""
    owners: dict[tuple[int, int], int] = {}
    for title, is_custom, names in (
        ("name", True, _debug_names),
        ("linking", True, _linker_names),
        ("export", False, _exports),
    ):
        if section := find(sections, title, is_custom):
            with binary.noting_damage():
                for kind, index, (name, offset, size, _) in names(section.open(binary)):
                    if kind == _DATA and name.startswith("."):
                        # Linked, it is named like .rodata; in an object, like .rodata.table.
                        name = name[1:].partition(".")[2] or f"[{name}]"
                    if name and (kind, index) not in owners:
                        owners[kind, index] = ownership.owner(name)
                    ownership.charge(owners.get((kind, index), NO_OWNER), offset, size)
    return owners


def _items(binary: Binary, section: Section | None, first: int) -> Iterator[tuple[int, int, int]]:
    """Yield the index, offset and size of each function's body or each data segment."""
    if not section:
        return
    cursor = section.open(binary)
    for index in range(first, first + cursor.number()):
        start = cursor.offset
        if section.name == "data":
            _skip_placement(cursor)
        cursor.skip(cursor.number())
        yield index, start, cursor.offset - start


def _skip_placement(cursor: Cursor) -> None:
    mode = cursor.number()
    if mode > 2:
        raise Damage("a data segment is of no known kind")
    if mode == 2:
        cursor.number()  # its memory
    while mode != 1 and (operation := cursor.byte()) != _END:
        if operation in _WITH_OPERAND:
            cursor.number()


def _debug_names(section: Cursor) -> Names:
    for number, cursor in section.subsections():
        if number in _NAMED_IN_SUBSECTION:
            for _ in range(cursor.number()):
                start, index, name = cursor.offset, cursor.number(), cursor.name()
                yield _NAMED_IN_SUBSECTION[number], index, Claim(name, start, cursor.offset - start)


def _exports(cursor: Cursor) -> Names:
    for _ in range(cursor.number()):
        start, name, kind, index = cursor.offset, cursor.name(), cursor.byte(), cursor.number()
        if kind == FUNCTION:
            yield kind, index, Claim(name, start, cursor.offset - start)


def _linker_names(section: Cursor) -> Names:
    section.number()  # the version
    for number, cursor in section.subsections():
        if number == _LINKER_SYMBOLS:
            yield from _linker_functions(cursor)
        elif number == _LINKER_SEGMENTS:
            for index in range(cursor.number()):
                start, name, _, _ = cursor.offset, cursor.name(), cursor.number(), cursor.number()
                yield _DATA, index, Claim(name, start, cursor.offset - start)


def _linker_functions(cursor: Cursor) -> Names:
    for _ in range(cursor.number()):
        start, kind, flags = cursor.offset, cursor.byte(), cursor.number()
        is_defined = not flags & _UNDEFINED
        if kind == _LINKER_DATA:
            cursor.name()
            for _ in range(3 * is_defined):  # its segment, offset and size
                cursor.number()
            continue
        index = cursor.number()
        if kind != _LINKER_SECTION and (is_defined or flags & _EXPLICIT_NAME):
            name = cursor.name()
            if kind == FUNCTION:
                yield kind, index, Claim(name, start, cursor.offset - start)
