"""Report on PE images, from MinGW or MSVC, and on COFF objects."""

from collections.abc import Iterator

from analyzers.pe import tables
from analyzers.pe.tables import Header, Image, Section
from analyzers.reading.binary import Binary
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Format, Kind, Report

RELOCATION_SIZE = 10
_FILE_DLL = 0x2000
_SCN_LINKER_ONLY, _SCN_MANY_RELOCATIONS, _SCN_DISCARDABLE = 0xA00, 0x01000000, 0x02000000


def read_image(binary: Binary) -> Report:
    image = tables.image(binary)
    claims = image_claims(binary, image)
    dependencies: list[Dependency] = []
    with binary.noting_damage():
        dependencies = tables.libraries(binary, image)
    kind: Kind = "shared_library" if image.header.flags & _FILE_DLL else "executable"
    report = _report(binary, image.header, "pe", kind, claims)
    return report._replace(dependencies=tuple(dependencies))


def read_object(binary: Binary) -> Report:
    header = tables.object_header(binary)
    claims = object_claims(binary, header, tables.sections(binary, header))
    return _report(binary, header, "coff", "object", claims)


def image_claims(binary: Binary, image: Image) -> list[Claim]:
    claims = []
    for section in image.sections:
        used = section_claim(section)
        stored = section.size if section.offset else 0  # rounded up to the file's alignment
        claims += [used, Claim("[padding]", used.offset + used.size, stored - used.size)]
    if tables.SIGNATURE in image.directories:  # the one directory placed by file offset
        claims.append(Claim("[signature]", *image.directories[tables.SIGNATURE]))
    return _checked(binary, image.header, [*claims, Claim("[padding]", 0, image.headers_size)])


def object_claims(binary: Binary, header: Header, sections: list[Section]) -> list[Claim]:
    return _checked(binary, header, [c for s in sections for c in _with_relocations(binary, s)])


def section_claim(section: Section) -> Claim:
    """The claim of an image's section, less its padding."""
    memory_size = section.memory_size or section.size
    is_debug = section.flags & _SCN_DISCARDABLE and section.name.startswith((".debug", ".zdebug"))
    used = min(section.size, memory_size) if section.offset else 0
    return Claim(section.name, section.offset, used, 0 if is_debug else memory_size)


def object_section_claim(section: Section) -> Claim:
    memory_size = 0 if section.flags & (_SCN_DISCARDABLE | _SCN_LINKER_ONLY) else section.size
    return Claim(section.name, section.offset, section.size if section.offset else 0, memory_size)


def _with_relocations(binary: Binary, section: Section) -> Iterator[Claim]:
    yield object_section_claim(section)
    relocations = section.relocation_count
    if section.flags & _SCN_MANY_RELOCATIONS:  # the first relocation holds their real number
        with binary.noting_damage():
            (relocations,) = binary.record("<I", section.relocations_at, "a relocation table")
    yield Claim("[relocations]", section.relocations_at, relocations * RELOCATION_SIZE)


def _checked(binary: Binary, header: Header, claims: list[Claim]) -> list[Claim]:
    """Add the headers and the symbol table to `claims`, and check that all lie in the file."""
    headers_end = header.sections_at + header.section_count * tables.SECTION_HEADER_SIZE
    claims = [Claim(HEADERS, 0, headers_end), *claims]
    if header.symbols_at:
        size = header.strings_at - header.symbols_at
        with binary.noting_damage():
            size += tables.strings_size(binary, header)
        claims.append(Claim("[symbols]", header.symbols_at, size))
    with binary.noting_damage():
        for claim in claims:
            binary.require(claim.offset, claim.size, claim.name)
    return claims


def _report(
    binary: Binary, header: Header, form: Format, kind: Kind, claims: list[Claim]
) -> Report:
    rows = charge(binary.size, claims, binary.visit)
    memory_size = sum(row.memory_size for row in rows)
    return Report(form, kind, header.arch, binary.size, memory_size, binary.damaged, (), rows)
