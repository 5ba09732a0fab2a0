"""Read the symbol table of a PE image or a COFF object, and an object's relocations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzers.pe import tables
from analyzers.pe.report import RELOCATION_SIZE
from analyzers.pe.tables import Header, Section
from analyzers.reading.binary import Binary, Damage, name_at, text
from analyzers.why.objects import FILE, FUNCTION, Binding, Object, Symbol

_EXTERNAL, _FILE, _WEAK_EXTERNAL, _IS_FUNCTION, _IS_COMDAT = 2, 103, 105, 0x20, 0x1000


class Entry(NamedTuple):
    number: int
    symbol: Symbol


def entries(binary: Binary, header: Header, sections: Sequence[Section]) -> Iterator[Entry]:
    """A symbol that marks an object's share of a section has that section's name."""
    if not header.symbols_at:
        return
    what, step, following = "the symbol table", header.symbol_size, 0
    strings = binary.read(header.strings_at, tables.strings_size(binary, header), what)
    layout = "<8sIHHBB" if step == 18 else "<8sIIHBB"
    table = binary.table(layout, header.symbols_at, header.symbol_count, what)
    for number, (field, value, section, type, storage, more) in enumerate(table):
        if number < following:  # an auxiliary entry
            continue
        following, section = number + 1 + more, section if section <= len(sections) else 0
        kind = FILE if storage == _FILE else FUNCTION * (type == _IS_FUNCTION)
        if kind == FILE and more:
            field = binary.read(header.symbols_at + (number + 1) * step, more * step, what)
        name = _name(field, strings)
        if header.arch == "x86" and kind != FILE:  # there, compilers put an underscore first
            name = name.removeprefix("_")
        is_shared = section and sections[section - 1].flags & _IS_COMDAT
        binding: Binding = "local"
        if storage in (_EXTERNAL, _WEAK_EXTERNAL):
            binding = "weak" if is_shared or storage == _WEAK_EXTERNAL else "strong"
        yield Entry(number, Symbol(name, kind, binding, section, value, 0))


def of_object(binary: Binary, with_references: bool) -> Object:
    header = tables.object_header(binary)
    listed = tables.sections(binary, header)
    sections = dict(enumerate(listed, 1))
    symbols, references, budget = dict(entries(binary, header, listed)), {}, binary.size
    for number, one in sections.items():
        if with_references and not one.name.startswith(".debug"):
            if (budget := budget - one.relocation_count * RELOCATION_SIZE) < 0:
                raise Damage("its relocation tables overlap")
            table = binary.table("<4xI2x", one.relocations_at, one.relocation_count, "a table")
            references[number] = {symbols[index] for (index,) in table if index in symbols}
    named = [one for one in symbols.values() if one.binding != "local" or one.name[:1] != "."]
    return Object(named, {number: one.name for number, one in sections.items()}, references)


def _name(field: bytes, strings: bytes) -> str:
    if any(field[:4]) or not (at := int.from_bytes(field[4:8], "little")):
        return text(field.partition(b"\0")[0])
    return name_at(strings, at)[0]
