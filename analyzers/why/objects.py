"""The symbols of an object file and those that each section refers to, and how ELF states them."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from analyzers.elf.tables import SHF_ALLOC, SHF_EXECINSTR, Image, read_image
from analyzers.reading.binary import Binary, Damage, name_at

Binding = Literal["local", "strong", "weak"]
FUNCTION, FILE, TLS = 2, 4, 6
_TABLE, DYNAMIC_TABLE, _RELA, _REL = 2, 11, 4, 9
_RESERVED = 0xFF00
_VISIBILITY = 3  # a hidden symbol is global in its object, and turns local in the link
_BINDINGS: dict[int, Binding] = {0: "local", 1: "strong"}


class Symbol(NamedTuple):
    name: str
    kind: int
    binding: Binding
    section: int  # 0 if it lies in none
    value: int
    size: int


class Object(NamedTuple):
    symbols: Sequence[Symbol]
    sections: Mapping[int, str]  # their names, by number
    references: Mapping[int, set[Symbol]]  # by section

    @property
    def source(self) -> str:
        return next((one.name for one in self.symbols if one.kind == FILE), "")

    @property
    def globals(self) -> list[Symbol]:
        """Those that it defines."""
        return [one for one in self.symbols if one.section and one.binding != "local"]


def of_elf(binary: Binary, with_references: bool) -> Object:
    image = read_image(binary)
    if not image.is_object:
        raise Damage("it is not an object file")
    listed = symbols(binary, image)
    names = {number: one.claim.name for number, one in image.sections.items()}
    return Object(listed, names, _references(binary, image, listed) if with_references else {})


def symbols(binary: Binary, image: Image, type: int = _TABLE) -> list[Symbol]:
    table, what = image.first(type), "a symbol table"
    if not table or table.link not in image.sections:
        return []
    strings = binary.read(*image.sections[table.link].claim[1:3], "a table of names")
    _, offset, size, _ = table.claim
    if image.word == "Q":
        records = binary.table(f"{image.order}IBBHQQ", offset, size // 24, what)
    else:
        narrow = binary.table(f"{image.order}IIIBBH", offset, size // 16, what)
        records = ((at, *rest, value, size) for at, value, size, *rest in narrow)
    return [
        Symbol(
            name_at(strings, at)[0].partition("@")[0] if at else "",
            info & 15,
            _BINDINGS.get(info >> 4 or bool(other & _VISIBILITY), "weak"),
            index if index < _RESERVED else 0,
            value,
            size,
        )
        for at, info, other, index, value, size in records
    ]


def _references(binary: Binary, image: Image, listed: list[Symbol]) -> Mapping[int, set[Symbol]]:
    """What unwinding a function takes counts as referred to by that function."""
    found = defaultdict[int, set[Symbol]](set)
    shift, budget = 32 if image.word == "Q" else 8, binary.size
    for table in image.sections.values():
        section = image.sections.get(table.info)
        if table.type not in (_REL, _RELA) or not section or not section.flags & SHF_ALLOC:
            continue
        if (budget := budget - table.claim.size) < 0:
            raise Damage("its relocation tables overlap")
        layout = f"{image.order}{2 + (table.type == _RELA)}{image.word}"
        count = table.claim.size // struct.calcsize(layout)
        numbers = (
            r[1] >> shift for r in binary.table(layout, table.claim.offset, count, "a table")
        )
        named = [listed[number] for number in numbers if 0 < number < len(listed)]
        if section.claim.name == ".eh_frame":
            _add_unwinding(image, named, found)
        else:
            found[section.number].update(named)
    return found


def _add_unwinding(image: Image, named: list[Symbol], found: Mapping[int, set[Symbol]]) -> None:
    """A function's record names it and then its handlers. A personality has a name of its own."""
    function, personalities = 0, {symbol for symbol in named if "personality" in symbol.name}
    for symbol in named:
        section = image.sections.get(symbol.section)
        if section and section.flags & SHF_EXECINSTR:
            function = symbol.section
        elif function and symbol not in personalities:
            found[function].update((symbol, *personalities))
