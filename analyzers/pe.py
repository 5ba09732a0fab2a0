"""Report on PE images, and on the COFF objects whose tables they share."""

import struct
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from analyzers import lief_parser
from analyzers.binary import Binary, Damage, text
from analyzers.magic import COFF_MACHINES
from analyzers.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Report

_COFF_HEADER_SIZE, _SECTION_SIZE, _SYMBOL_SIZE, _RELOCATION_SIZE = 20, 40, 18, 10
_DIRECTORY_COUNT_AT = {0x10B: 92, 0x20B: 108}  # by the optional header's magic: PE32, PE32+
_IMPORTS, _SIGNATURE, _DELAY_IMPORTS = 1, 4, 13
_FILE_DLL = 0x2000
_SCN_LINKER_ONLY, _SCN_MANY_RELOCATIONS, _SCN_DISCARDABLE = 0xA00, 0x01000000, 0x02000000

# The kind of Dependency, its directory, and where a descriptor has the library's name.
_DESCRIPTORS = (("import", _IMPORTS, "<12xI4x"), ("delay_import", _DELAY_IMPORTS, "<4xI24x"))


class _Header(NamedTuple):
    optional_at: int
    machine: int
    section_count: int
    symbols_at: int
    symbol_count: int
    optional_size: int
    flags: int

    @property
    def sections_at(self) -> int:
        return self.optional_at + self.optional_size

    @property
    def strings_at(self) -> int:
        return self.symbols_at + self.symbol_count * _SYMBOL_SIZE


class _Section(NamedTuple):
    name: str
    memory_size: int
    address: int
    size: int
    offset: int
    relocations_at: int
    relocation_count: int
    flags: int


def read_image(binary: Binary) -> Report:
    (signature_at,) = binary.record("<I", 60, "the DOS header")
    if binary.read(signature_at, 4, "the PE signature") != b"PE\0\0":
        raise Damage("the PE signature is missing")
    header = _header(binary, signature_at + 4)
    directories = _directories(binary, header)
    sections = _sections(binary, header)
    claims = [claim for section in sections for claim in _image_claims(section)]
    if _SIGNATURE in directories:  # the one directory that is placed by file offset
        claims.append(Claim("[signature]", *directories[_SIGNATURE]))
    (headers_size,) = binary.record("<I", header.optional_at + 60, "the optional header")
    claims = _checked_claims(binary, header, [*claims, Claim("[padding]", 0, headers_size)])
    dependencies: list[Dependency] = []
    with binary.noting_damage():
        dependencies = _imports(binary, sections, directories)
    kind = "shared_library" if header.flags & _FILE_DLL else "executable"
    report = _report(binary, header, "pe", kind, claims)
    return report._replace(dependencies=tuple(dict.fromkeys(dependencies)))


def read_object(binary: Binary) -> Report:
    header = _header(binary, 0)
    sections = _sections(binary, header)
    claims = [claim for section in sections for claim in _object_claims(binary, section)]
    return _report(binary, header, "coff", "object", _checked_claims(binary, header, claims))


def _report(binary: Binary, header: _Header, form: str, kind: str, claims: list[Claim]) -> Report:
    rows = charge(binary.size, claims, binary.visit)
    arch = COFF_MACHINES.get(header.machine, f"machine_{header.machine}")
    memory_size = sum(row.memory_size for row in rows)
    return Report(form, kind, arch, binary.size, memory_size, binary.damaged, (), rows)


def _header(binary: Binary, offset: int) -> _Header:
    fields = binary.record("<HH4xIIHH", offset, "the COFF header")
    return _Header(offset + _COFF_HEADER_SIZE, *fields)


def _directories(binary: Binary, header: _Header) -> dict[int, tuple[int, int]]:
    """Return the address and size of each data directory in use, by its number."""
    what = "the optional header"
    (magic,) = binary.record("<H", header.optional_at, what)
    if magic not in _DIRECTORY_COUNT_AT:
        raise Damage(f"{what} is neither PE32 nor PE32+")
    count_at = header.optional_at + _DIRECTORY_COUNT_AT[magic]
    (total,) = binary.record("<I", count_at, what)
    table = binary.table("<II", count_at + 4, min(total, 16), what)
    return {number: (address, size) for number, (address, size) in enumerate(table) if address}


def _sections(binary: Binary, header: _Header) -> list[_Section]:
    table = binary.table(
        "<8s5I4xH2xI", header.sections_at, header.section_count, "a section header"
    )
    return [
        _Section(_section_name(binary, header, name) or f"[section {index}]", *fields)
        for index, (name, *fields) in enumerate(table, 1)
    ]


def _section_name(binary: Binary, header: _Header, field: bytes) -> str:
    name = field.partition(b"\0")[0]
    if not (name.startswith(b"/") and name[1:].isdigit()):
        return text(name)
    if header.symbols_at:  # "/4" points into the string table, which follows the symbols
        with binary.noting_damage():
            end = header.strings_at + _strings_size(binary, header)
            return binary.string(header.strings_at + int(name[1:]), end, "a section's name")
    return ""


def _strings_size(binary: Binary, header: _Header) -> int:
    size: int = binary.record("<I", header.strings_at, "the symbol table")[0]
    return max(size, 4)


def _image_claims(section: _Section) -> Iterator[Claim]:
    stored = section.size if section.offset else 0
    memory_size = section.memory_size or section.size
    is_debug = section.flags & _SCN_DISCARDABLE and section.name.startswith((".debug", ".zdebug"))
    used = min(stored, memory_size)  # the stored size is rounded up to the file's alignment
    yield Claim(section.name, section.offset, used, 0 if is_debug else memory_size)
    yield Claim("[padding]", section.offset + used, stored - used)


def _object_claims(binary: Binary, section: _Section) -> Iterator[Claim]:
    memory_size = 0 if section.flags & (_SCN_DISCARDABLE | _SCN_LINKER_ONLY) else section.size
    yield Claim(section.name, section.offset, section.size if section.offset else 0, memory_size)
    relocations = section.relocation_count
    if section.flags & _SCN_MANY_RELOCATIONS:  # the first relocation holds their real number
        with binary.noting_damage():
            (relocations,) = binary.record("<I", section.relocations_at, "a relocation table")
    yield Claim("[relocations]", section.relocations_at, relocations * _RELOCATION_SIZE)


def _checked_claims(binary: Binary, header: _Header, claims: list[Claim]) -> list[Claim]:
    """Add the headers and the symbol table to `claims`, and check that all lie in the file."""
    claims = [Claim(HEADERS, 0, header.sections_at + header.section_count * _SECTION_SIZE), *claims]
    if header.symbols_at:
        size = header.symbol_count * _SYMBOL_SIZE
        with binary.noting_damage():
            size += _strings_size(binary, header)
        claims.append(Claim("[symbols]", header.symbols_at, size))
    with binary.noting_damage():
        for claim in claims:
            binary.require(claim.offset, claim.size, claim.name)
    return claims


def _imports(
    binary: Binary, sections: list[_Section], directories: dict[int, tuple[int, int]]
) -> list[Dependency]:
    names = [
        (kind, place)
        for kind, number, layout in _DESCRIPTORS
        if number in directories
        for place in _name_places(binary, sections, directories[number][0], layout)
    ]
    if names and lief_parser.suits(binary):
        return lief_parser.pe_imports(binary)
    return [Dependency(binary.string(*place, "a library's name"), kind) for kind, place in names]


def _name_places(
    binary: Binary, sections: list[_Section], address: int, layout: str
) -> Iterator[tuple[int, int]]:
    start, end = _locate(sections, address)
    for offset in count(start, struct.calcsize(layout)):
        if offset >= end:
            raise Damage("an import table has no end")
        (name_address,) = binary.record(layout, offset, "an import table")
        if not name_address:
            return
        yield _locate(sections, name_address)


def _locate(sections: list[_Section], address: int) -> tuple[int, int]:
    """Return the file offset of an address, and that of the end of its section."""
    for section in sections:
        if 0 <= address - section.address < section.size:
            return section.offset + address - section.address, section.offset + section.size
    raise Damage("an import table points outside every section")
