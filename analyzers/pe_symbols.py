"""Find the symbols of PE images and COFF objects: in the COFF table, exports and unwind records."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from analyzers import pe, pe_tables
from analyzers.binary import Binary, Damage, text
from analyzers.pe_tables import Header, Image, Section
from analyzers.ranges import Claim
from analyzers.spans import name_at, spans, unnamed

_EXTERNAL, _STATIC = 2, 3
_FUNCTION = 0x20
_PER_SYMBOL_SECTIONS = (".text", ".data", ".rdata", ".bss", ".pdata", ".xdata")

Starts = defaultdict[int, dict[int, str]]  # by a section's index, the name at each place in it


class _Symbol(NamedTuple):
    name: str  # empty where it only marks the start of an object's share of a section
    rank: int  # of several at one place, the highest names it
    section: int
    value: int
    bookkeeping: tuple[Claim, ...]  # its entry in the table, and its name


class _Function(NamedTuple):
    start: int
    end: int
    record_at: int
    record_size: int


def of_image(binary: Binary, image: Image) -> list[Claim]:
    starts, claims = _from_table(binary, image.header)
    # The COFF table counts sections in the order of their headers.
    sections = pe_tables.sections(binary, image.header)
    names = {
        section.address + place: name
        for index, section in enumerate(sections)
        for place, name in starts[index].items()
    }
    ends = {}
    with binary.noting_damage():
        table_at, table_size = image.directories.get(pe_tables.EXPORTS, (0, 0))
        for name, address in pe_tables.exports(binary, image):
            if not 0 <= address - table_at < table_size:  # those there lead to another library
                names[address] = names.get(address) or name
    with binary.noting_damage():
        for function in _functions(binary, image):
            name = names[function.start] = names.get(function.start) or unnamed(function.start)
            ends[function.start] = function.end
            claims.append(Claim(name, function.record_at, *[function.record_size] * 2))
    if not image.header.symbol_count:
        _end_at_directories(image, names)
    return [*_bodies(image, names, ends), *claims]


def of_object(binary: Binary, header: Header, sections: list[Section]) -> list[Claim]:
    starts, claims = _from_table(binary, header)
    for index, section in enumerate(sections):
        bodies = list(spans(pe.object_section_claim(section), starts[index]))
        claims += bodies
        if len(bodies) == 1:
            size = section.relocation_count * pe.RELOCATION_SIZE
            claims.append(Claim(bodies[0].name, section.relocations_at, size))
    return claims


def _end_at_directories(image: Image, names: dict[int, str]) -> None:
    """Keep an exported constant from running on over the tables that share its section."""
    for number, (address, _) in image.directories.items():
        if number != pe_tables.SIGNATURE:
            names.setdefault(address, "")


def _bodies(image: Image, names: dict[int, str], ends: dict[int, int]) -> Iterator[Claim]:
    waiting = sorted(names)
    for section in reversed(image.sections):
        own = []
        while waiting and waiting[-1] >= section.address:
            own.append(waiting.pop())
        starts = {at - section.address: names[at] for at in own}
        own_ends = {at - section.address: ends[at] - section.address for at in own if at in ends}
        yield from spans(pe.section_claim(section), starts, own_ends)


def _from_table(binary: Binary, header: Header) -> tuple[Starts, list[Claim]]:
    symbols: list[_Symbol] = []
    with binary.noting_damage():
        symbols.extend(_symbols(binary, header))
    starts: Starts = defaultdict(dict)
    for symbol in sorted(symbols, key=lambda symbol: symbol.rank, reverse=True)[::-1]:
        starts[symbol.section][symbol.value] = symbol.name
    return starts, [
        claim._replace(name=starts[symbol.section][symbol.value])
        for symbol in symbols
        if symbol.name
        for claim in symbol.bookkeeping
    ]


def _symbols(binary: Binary, header: Header) -> Iterator[_Symbol]:
    if not header.symbols_at:
        return
    what, step = "the symbol table", header.symbol_size
    strings = binary.read(header.strings_at, pe_tables.strings_size(binary, header), what)
    layout = "<8sIHHBB" if step == 18 else "<8sIIHBB"
    next_index = 0
    for index, fields in enumerate(
        binary.table(layout, header.symbols_at, header.symbol_count, what)
    ):
        if index < next_index:  # an auxiliary entry
            continue
        field, value, section, type, storage, more = fields
        next_index = index + 1 + more
        if storage not in (_EXTERNAL, _STATIC) or not 0 < section <= header.section_count:
            continue
        bookkeeping = [Claim("", header.symbols_at + index * step, (1 + more) * step)]
        name = text(field.partition(b"\0")[0])
        if not any(field[:4]):
            at = int.from_bytes(field[4:], "little")
            name, size = name_at(strings, at)
            bookkeeping.append(Claim("", header.strings_at + at, size))
        name, rank = _ranked(name, type, storage)
        if header.arch == "x86":  # there, compilers put an underscore before the names of C
            name = name.removeprefix("_")
        yield _Symbol(name, rank, section - 1, value, tuple(bookkeeping))


def _ranked(name: str, type: int, storage: int) -> tuple[str, int]:
    if name.startswith(".") and storage == _STATIC:
        section, _, owner = name.partition("$")  # as in .xdata$main
        is_owned = (
            section in _PER_SYMBOL_SECTIONS and owner[:2] not in ("", "zz") and len(owner) > 2
        )
        return (owner, 1) if is_owned else ("", 0)
    if name.startswith("__") and name.endswith("__") and type != _FUNCTION:
        return "", 0  # a linker's mark, such as __data_end__
    return name, 2 + (storage == _EXTERNAL) + 2 * (type == _FUNCTION)


def _functions(binary: Binary, image: Image) -> Iterator[_Function]:
    address, size = image.directories.get(pe_tables.EXCEPTIONS, (0, 0))
    step = {"x86_64": 12, "aarch64": 8}.get(image.header.arch)
    if not size or not step:
        return
    what = "the exception table"
    offset, _ = image.locate(address, what)
    table = binary.table(f"<II{step - 8}x", offset, size // step, what)
    for index, (start, second) in enumerate(table):
        end = second if step == 12 else start + _arm_length(binary, image, second)
        if end < start:
            raise Damage(f"a function of {what} ends before it starts")
        yield _Function(start, end, offset + index * step, step)


def _arm_length(binary: Binary, image: Image, record: int) -> int:
    if record & 3:  # packed into the record itself
        return (record >> 2 & 0x7FF) * 4
    what = "an unwind record"
    word: int = binary.record("<I", image.locate(record, what)[0], what)[0]
    return (word & 0x3FFFF) * 4
