"""Find the symbols of PE images and COFF objects: in the COFF table, exports and unwind records."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzers.go import symbols as go_symbols
from analyzers.pe import report, tables
from analyzers.pe.tables import Header, Image
from analyzers.reading.binary import Binary, Damage, name_at, text
from analyzers.symbols import known
from analyzers.symbols.known import Known
from analyzers.symbols.ownership import MappedSection, Ownership, owner_lookup, synthetic_address

_EXTERNAL, _STATIC, _FILE = 2, 3, 103
_FUNCTION = 0x20
_EXECUTABLE = 0x20000000
_PER_SYMBOL_SECTIONS = (".text", ".data", ".rdata", ".bss", ".pdata", ".xdata")
_GO_MARK = b"\xff Go buildinf:"
# Of the start of .data, where Go's linker puts the mark. A choice, to bound what is read.
_GO_MARK_WITHIN = 64 << 10


class _Symbol(NamedTuple):
    name: str  # empty where it only marks the start of an object's share of a section
    rank: int  # of several at one place, the highest names it
    section: int
    value: int
    bookkeeping: list[tuple[int, int]]  # the offset and size of its entry, and of its name


def layout(binary: Binary) -> Ownership:
    image = tables.image(binary)
    # The COFF table counts sections in the order of their headers.
    sections = tables.sections(binary, image.header)
    areas = [
        MappedSection.of(report.section_claim(one), image.base + one.address) for one in sections
    ]
    return Ownership(areas, "<", image.word)


def defined(binary: Binary) -> Ownership:
    """Only what the symbol table of a debug file says."""
    ownership = layout(binary)
    _read_table(_symbols(binary, tables.image(binary).header)[0], ownership.sections, ownership)
    return ownership


def of_image(binary: Binary, from_debug_file: Sequence[Known] = ()) -> Ownership:
    image, ownership = tables.image(binary), layout(binary)
    areas = ownership.sections
    known.add(ownership, from_debug_file)
    with binary.noting_damage():
        _read_table(_symbols(binary, image.header)[0], areas, ownership)
    first_export = len(ownership.names)
    with binary.noting_damage():
        table_at, table_size = image.directories.get(tables.EXPORTS, (0, 0))
        for name, address in tables.exports(binary, image):
            if not 0 <= address - table_at < table_size:  # those there lead to another library
                ownership.symbol(name, image.base + address)
    only_exported = range(first_export, len(ownership.names))
    with binary.noting_damage():
        if _may_be_go(binary, areas):
            go_symbols.read(binary, ownership)
    with binary.noting_damage():
        _read_exceptions(binary, image, ownership)
    ownership.bounds = {owner for owner in only_exported if _is_bound(image, ownership, owner)}
    # Keep a constant from running on over the tables that share its section.
    for number, (address, _) in image.directories.items():
        if number != tables.SIGNATURE:
            ownership.end_symbols_at(image.base + address)
    return ownership


def _may_be_go(binary: Binary, areas: list[MappedSection]) -> bool:
    """Go's own linker always writes a .symtab. With another, only the build information tells."""
    by_name = {area.name: area for area in areas}
    if ".symtab" in by_name or not (data := by_name.get(".data")):
        return ".symtab" in by_name
    return _GO_MARK in binary.read(data.offset, min(data.size, _GO_MARK_WITHIN), ".data")


def _is_bound(image: Image, ownership: Ownership, export: int) -> bool:
    """An export has no size. Only an exception table shows where the functions after it start."""
    address = ownership.addresses[export]
    is_code = any(
        one.flags & _EXECUTABLE and 0 <= address - image.base - one.address < one.memory_size
        for one in image.sections
    )
    return address not in ownership.ends and not (is_code and _record_size(image))


def of_object(binary: Binary) -> Ownership:
    header = tables.object_header(binary)
    sections = tables.sections(binary, header)
    areas = [
        MappedSection.of(report.object_section_claim(s), synthetic_address(n))
        for n, s in enumerate(sections)
    ]
    ownership = Ownership(areas)
    ownership.has_addresses = False
    with binary.noting_damage():
        symbols, source = _symbols(binary, header)
        _read_table(symbols, areas, ownership)
        ownership.sources = dict.fromkeys(range(1, len(ownership.names)), source)
        owner_at, budget, step = ownership.charge_bodies(), binary.size, report.RELOCATION_SIZE
        for section, area in zip(sections, areas, strict=True):
            first, count = section.relocations_at, section.relocation_count
            if (budget := budget - count * step) < 0:
                raise Damage("its relocation tables overlap")
            for index, (at,) in enumerate(binary.table("<I6x", first, count, "a relocation table")):
                ownership.charge(owner_at(area.address + at), first + index * step, step)
    return ownership


def _read_table(symbols: list[_Symbol], areas: list[MappedSection], ownership: Ownership) -> None:
    for symbol in sorted(symbols, key=lambda symbol: -symbol.rank):
        area = areas[symbol.section]
        if (address := area.address + symbol.value) >= area.end:
            continue
        if not symbol.name:
            ownership.end_symbols_at(address)
            continue
        owner = ownership.symbol(symbol.name, address)
        for offset, size in symbol.bookkeeping:
            ownership.charge(owner, offset, size)


def _symbols(binary: Binary, header: Header) -> tuple[list[_Symbol], str]:
    """List the symbols, and name the last source file."""
    if not header.symbols_at:
        return [], ""
    what, step = "the symbol table", header.symbol_size
    strings = binary.read(header.strings_at, tables.strings_size(binary, header), what)
    layout = "<8sIHHBB" if step == 18 else "<8sIIHBB"
    entries = binary.table(layout, header.symbols_at, header.symbol_count, what)
    found, source, next_index = [], "", 0
    for index, (field, value, section, type, storage, more) in enumerate(entries):
        if index < next_index:  # an auxiliary entry
            continue
        next_index, offset = index + 1 + more, header.symbols_at + index * step
        if storage == _FILE and more:
            source = _name(binary.read(offset + step, more * step, what), strings)[0]
        if storage not in (_EXTERNAL, _STATIC) or not 0 < section <= header.section_count:
            continue
        name, at, size = _name(field, strings)
        if name.startswith("__fu") and name[4:5].isdigit():
            continue  # where MinGW's runtime fills in a DLL's variable, within another symbol
        name, rank = _ranked(name, type, storage)
        if header.arch == "x86":  # there, compilers put an underscore before the names of C
            name = name.removeprefix("_")
        bookkeeping = [(offset, (1 + more) * step), (header.strings_at + at, size)]
        found.append(_Symbol(name, rank, section - 1, value, bookkeeping))
    return found, source


def _name(field: bytes, strings: bytes) -> tuple[str, int, int]:
    """Return a name, and its place and size in the string table if it is too long for its field."""
    if any(field[:4]) or not (at := int.from_bytes(field[4:8], "little")):
        return text(field.partition(b"\0")[0]), 0, 0
    name, size = name_at(strings, at)
    return name, at, size


def _ranked(name: str, type: int, storage: int) -> tuple[str, int]:
    if name.startswith((".", "$")) and storage == _STATIC:
        section, _, owner = name.partition("$")  # as in .xdata$main
        is_owned = section in _PER_SYMBOL_SECTIONS and len(owner) > 2 and owner[:2] != "zz"
        return (owner, 1) if is_owned else ("", 0)
    if name.startswith("__") and name.endswith("__") and type != _FUNCTION:
        return "", 0  # a linker's mark, such as __data_end__
    if name in go_symbols.SECTION_MARKERS:
        return "", 0
    return name, 2 + (storage == _EXTERNAL) + 2 * (type == _FUNCTION)


def _read_exceptions(binary: Binary, image: Image, ownership: Ownership) -> None:
    # MSVC gives a function several records, if it saves some registers only on some paths.
    sized = [(at, end, ownership.starts[at]) for at, end in sorted(ownership.ends.items())]
    owner_at = owner_lookup(sized)
    for start, end, offset, size, unwinding in _functions(binary, image):
        owner = owner_at(image.base + start) or ownership.function(image.base + start, end - start)
        ownership.charge(owner, offset, size)
        if (
            unwinding
            and (area := ownership.area_at(image.base + unwinding))
            and area.name == ".xdata"
        ):
            ownership.attach(owner, image.base + unwinding)


def _record_size(image: Image) -> int:
    """Of the exception table, or 0 if there is none that can be read."""
    sizes = {"x86_64": 12, "aarch64": 8} if tables.EXCEPTIONS in image.directories else {}
    return sizes.get(image.header.arch, 0)


def _functions(binary: Binary, image: Image) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield each function's start and end, its record's offset and size, and its unwind codes."""
    address, size = image.directories.get(tables.EXCEPTIONS, (0, 0))
    step = _record_size(image)
    if not size or not step:
        return
    what = "the exception table"
    offset, _ = image.locate(address, what)
    for index, fields in enumerate(binary.table(f"<{step // 4}I", offset, size // step, what)):
        start, last = fields[0], fields[-1]
        end = fields[1] if step == 12 else start + _arm_length(binary, image, last)
        if end < start:
            raise Damage(f"a function of {what} ends before it starts")
        yield start, end, offset + index * step, step, 0 if last & 3 else last


def _arm_length(binary: Binary, image: Image, record: int) -> int:
    if record & 3:  # packed into the record itself
        return (record >> 2 & 0x7FF) * 4
    what = "an unwind record"
    word: int = binary.record("<I", image.locate(record, what)[0], what)[0]
    return (word & 0x3FFFF) * 4
