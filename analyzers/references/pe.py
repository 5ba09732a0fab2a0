"""Describe a PE image for the scan: its sections, base relocations, imports, roots and handlers."""

import struct
from collections.abc import Iterator

from analyzers.pe import report, tables
from analyzers.pe.tables import Image
from analyzers.reading.binary import Binary, Damage
from analyzers.references import native, unwinding
from analyzers.references.program import Pairs, Program, Scan
from analyzers.references.records import Import, Root, Unsupported
from analyzers.symbols.ownership import MappedSection, Ownership

_RELOCATIONS, _TLS, _MANAGED = 5, 9, 14  # data directories
_EXECUTE, _DISCARDABLE = 0x20000000, 0x02000000
_POINTERS = (3, 10)  # the types of base relocation that change a whole word
_NOT_DATA = (".pdata", ".xdata", ".edata", ".idata", ".rsrc", ".reloc", ".eh_fram", ".debug")
_HAS_HANDLER, _IS_CHAINED = 0x18, 0x20  # in the first byte of an unwind record


def scan(binary: Binary, ownership: Ownership, is_whole: bool) -> Scan:
    image = tables.image(binary)
    if image.header.arch not in ("x86_64", "x86", "aarch64"):
        raise Unsupported(f"Windows code for {image.header.arch} cannot be scanned")
    if _MANAGED in image.directories:
        raise Unsupported("the code of .NET cannot be scanned")
    code, data, handlers = [], [], []
    for one in image.sections:
        area = MappedSection.of(report.section_claim(one), image.base + one.address)
        if one.flags & _EXECUTE:
            code.append(area)
        elif one.name == ".xdata":
            handlers.append(area)
        elif not one.flags & _DISCARDABLE and not one.name.startswith(_NOT_DATA):
            data.append(area)
    is_fixed = _RELOCATIONS not in image.directories
    pointers = _pointers(binary, image)
    imports = dict(_imports(binary, image)) if is_whole else {}
    arch = image.header.arch
    program = Program(arch, image.word, is_fixed, code, data, pointers, imports, handlers=handlers)
    found = native.scan(binary, program, ownership, is_whole)
    # The loader's tables may share a section with constants, which must not run on over them.
    for number, (address, _) in image.directories.items():
        if number != tables.SIGNATURE:
            found.pairs.add(0, image.base + address)
    for place, target in _unwinding(binary, image, is_whole):
        found.pairs.add(place, target)
    return found._replace(roots=list(_roots(binary, image, program))) if is_whole else found


def _pointers(binary: Binary, image: Image) -> Pairs:
    pointers, what = Pairs(), "the base relocations"
    address, size = image.directories.get(_RELOCATIONS, (0, 0))
    table = binary.read(image.locate(address, what)[0], size, what) if size else b""
    step, at = struct.calcsize(image.word), 0
    while at + 8 <= len(table):
        page, length = struct.unpack_from("<II", table, at)
        if length < 8:
            break
        entries, at = table[at + 8 : at + length], at + length
        offset, end = image.locate(page, what)
        data = binary.read(offset, min(end - offset, 0x1000 + step), what)
        for (entry,) in struct.iter_unpack("<H", entries[: len(entries) & ~1]):
            if entry >> 12 in _POINTERS:
                target = int.from_bytes(data[(place := entry & 0xFFF) : place + step], "little")
                pointers.add(image.base + page + place, target)
    return pointers


def _imports(binary: Binary, image: Image) -> Iterator[tuple[int, Import]]:
    """Yield each slot of the import address tables, with what the loader puts there."""
    step, what, budget = struct.calcsize(image.word), "an import table", binary.size // 4
    listed = [
        (name, lookup or slots, slots)
        for lookup, name, slots in _list(binary, image, tables.IMPORTS, "<I8xII")
    ]
    listed += [
        (name, lookup, slots)
        for name, slots, lookup in _list(binary, image, tables.DELAY_IMPORTS, "<4xI4xII12x")
    ]
    for name_at, lookup, slots in listed:
        library = tables.string_at(binary, image, name_at, what)
        for index, (entry,) in enumerate(_until_zero(binary, image, lookup, f"<{image.word}")):
            if (budget := budget - 1) < 0:
                raise Damage("its import tables overlap")
            is_ordinal = entry >> 8 * step - 1
            name = (
                f"#{entry & 0xFFFF}"
                if is_ordinal
                else tables.string_at(binary, image, entry + 2, what)
            )
            yield image.base + slots + index * step, Import(library, name)


def _list(binary: Binary, image: Image, directory: int, layout: str) -> Iterator[tuple[int, ...]]:
    return _until_zero(binary, image, image.directories.get(directory, (0, 0))[0], layout)


def _until_zero(binary: Binary, image: Image, at: int, layout: str) -> Iterator[tuple[int, ...]]:
    what = "a table of the loader"
    for offset in range(*image.locate(at, what), struct.calcsize(layout)) if at else ():
        if not any(fields := binary.record(layout, offset, what)):
            return
        yield fields


def _roots(binary: Binary, image: Image, program: Program) -> Iterator[tuple[int, Root]]:
    (signature_at,) = binary.record("<I", 60, "the DOS header")
    if entry := binary.record("<I", signature_at + 40, "the optional header")[0]:
        yield image.base + entry, "entry point"
    table_at, table_size = image.directories.get(tables.EXPORTS, (0, 0))
    for _, address in tables.exports(binary, image):
        if not 0 <= address - table_at < table_size:  # those there lead to another library
            yield image.base + address, "export"
    if _TLS in image.directories:
        offset, _ = image.locate(image.directories[_TLS][0], "the TLS directory")
        if callbacks := binary.record(f"<4{image.word}", offset, "the TLS directory")[3]:
            for (address,) in _until_zero(binary, image, callbacks - image.base, f"<{image.word}"):
                yield address, "constructor"
    # The runtime walks the functions that the linker gathers here from end to end.
    for area in program.data:
        if area.name == ".CRT":
            count = area.size // struct.calcsize(image.word)
            words = binary.table(f"<{image.word}", area.offset, count, area.name)
            yield from ((address, "constructor") for (address,) in words if address)
    for number in (_TLS, tables.LOAD_CONFIG):
        if number in image.directories:
            yield image.base + image.directories[number][0], "kept section"


def _unwinding(binary: Binary, image: Image, is_whole: bool) -> Iterator[tuple[int, int]]:
    """Yield each function with its unwind record, its handler, and the types that it catches."""
    address, size = image.directories.get(tables.EXCEPTIONS, (0, 0))
    if image.header.arch != "x86_64" or not size:
        return
    what, base = "the exception table", image.base
    functions = list(binary.table("<3I", image.locate(address, what)[0], size // 12, what))
    yield from ((base + start, base + record) for start, _, record in functions)
    if not is_whole or not functions:
        return
    records_at = min(record for _, _, record in functions)  # linkers keep them in one section
    offset, end = image.locate(records_at, what)
    records = binary.read(offset, end - offset, what)
    for start, _, record in functions:
        at = record - records_at
        if record & 3 or at + 4 > len(records):
            continue
        after = at + 4 + 2 * (records[at + 2] + 1 & ~1)
        other = base + int.from_bytes(records[after : after + 4], "little")
        if records[at] & _IS_CHAINED:  # a further part of that function
            yield other, base + start
        elif records[at] & _HAS_HANDLER:
            yield base + start, other
            for type in unwinding.caught(records, base + records_at, after + 4, image.word):
                yield base + start, type
