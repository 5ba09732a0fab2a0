"""Describe a PE image for the scan: its sections, base relocations, imports, roots and handlers."""

import struct
from collections.abc import Iterator
from itertools import takewhile

from analyzers.pe import report, tables
from analyzers.pe.tables import Image
from analyzers.reading.binary import Binary, text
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
    imports, exports = _links(binary, image) if is_whole else ({}, [])
    arch = image.header.arch
    program = Program(arch, image.word, is_fixed, code, data, pointers, imports, handlers=handlers)
    found = native.scan(binary, program, ownership, is_whole)
    # The loader's tables may share a section with constants, which must not run on over them.
    for number, (address, _) in image.directories.items():
        if number != tables.SIGNATURE:
            found.pairs.add(0, image.base + address)
    for place, target in _unwinding(binary, image, is_whole):
        found.pairs.add(place, target)
    if not is_whole:
        return found
    roots = list(_roots(binary, image, program))
    roots += [(address, "export") for address in exports]
    return found._replace(roots=roots)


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


def _links(binary: Binary, image: Image) -> tuple[dict[int, Import], list[int]]:
    """Each slot of the import address tables with what the loader puts there, and the exports."""
    from lief import PE  # which is slow to load, and which the views do without

    from analyzers.pe.links import links_in
    from analyzers.reading import parsed

    file, step = parsed.pe(binary, links=True), struct.calcsize(image.word)
    listed: list[PE.Import | PE.DelayImport] = [*file.imports, *file.delay_imports]
    slots: dict[int, Import] = {}
    for one in listed:
        first = image.base + (
            one.import_address_table_rva if isinstance(one, PE.Import) else one.iat
        )
        names = (f"#{e.ordinal}" if e.is_ordinal else text(e.name) for e in one.entries)
        slots |= {first + n * step: Import(text(one.name), name) for n, name in enumerate(names)}
    exports = links_in(file, image).exports
    return slots, [image.base + one.address for one in exports if one.address]


def _roots(binary: Binary, image: Image, program: Program) -> Iterator[tuple[int, Root]]:
    step = struct.calcsize(image.word)
    (signature_at,) = binary.record("<I", 60, "the DOS header")
    if entry := binary.record("<I", signature_at + 40, "the optional header")[0]:
        yield image.base + entry, "entry point"
    if _TLS in image.directories:
        offset, _ = image.locate(image.directories[_TLS][0], "the TLS directory")
        if callbacks := binary.record(f"<4{image.word}", offset, "the TLS directory")[3]:
            offset, end = image.locate(callbacks - image.base, "the TLS directory")
            listed = binary.table(f"<{image.word}", offset, (end - offset) // step, "a callback")
            yield from ((address, "constructor") for (address,) in takewhile(any, listed))
    # The runtime walks the functions that the linker gathers here from end to end.
    for area in program.data:
        if area.name == ".CRT":
            words = binary.table(f"<{image.word}", area.offset, area.size // step, area.name)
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
