"""Read the headers and tables of ELF files of 32 and 64 bits, in both byte orders."""

import struct
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.ranges import Claim

ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
SHT_NULL, SHT_STRTAB, SHT_NOBITS = 0, 3, 8
SHF_ALLOC, SHF_EXECINSTR = 2, 4
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 15, 29
_EXTENDED = 0xFFFF  # the real number is in the first section header
# A choice: a search path lists many folders, so the limit for a name would cut real ones.
_LONGEST_SEARCH_PATH = 1 << 20

# The names for 32 and for 64 bits.
_MACHINES = {
    2: ("sparc", "sparc64"),
    3: ("x86", "x86"),
    8: ("mips", "mips64"),
    20: ("ppc", "ppc"),
    21: ("ppc64", "ppc64"),
    22: ("s390", "s390x"),
    40: ("arm", "arm"),
    43: ("sparc64", "sparc64"),
    62: ("x32", "x86_64"),
    83: ("avr", "avr"),
    94: ("xtensa", "xtensa"),
    183: ("aarch64", "aarch64"),
    243: ("riscv32", "riscv64"),
    247: ("bpf", "bpf"),
    258: ("loongarch32", "loongarch64"),
}


class Header(NamedTuple):
    order: str
    word: str
    type: int
    machine: int
    segments_at: int
    sections_at: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int

    @property
    def section_layout(self) -> str:
        return f"{self.order}II4{self.word}II2{self.word}"


class SectionHeader(NamedTuple):
    name_at: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int
    memory_size: int


class Section(NamedTuple):
    """A section, with its name and bytes as the Report has them."""

    number: int
    type: int
    flags: int
    address: int
    link: int
    info: int
    claim: Claim


class Image(NamedTuple):
    """What the deeper views need of the headers."""

    arch: str
    order: str
    word: str
    is_object: bool
    sections: dict[int, Section]  # by number

    def first(self, type: int) -> Section | None:
        return next((one for one in self.sections.values() if one.type == type), None)

    def named(self, name: str) -> Section | None:
        return next((one for one in self.sections.values() if one.claim.name == name), None)


def read_image(binary: Binary) -> Image:
    header = with_extended_numbers(binary, read_header(binary))
    sections = read_sections(binary, header)
    claims = iter(section_claims(binary, header, sections))
    placed = {
        number: Section(number, s.type, s.flags, s.address, s.link, s.info, next(claims))
        for number, s in enumerate(sections)
        if s.type != SHT_NULL
    }
    return Image(arch_name(header), header.order, header.word, header.type == ET_REL, placed)


def read_header(binary: Binary) -> Header:
    width, byte_order = binary.record("BB", 4, "the ELF header")
    if width not in (1, 2) or byte_order not in (1, 2):
        raise Damage("the ELF header gives no valid word size and byte order")
    order, word = "<>"[byte_order - 1], "IQ"[width - 1]
    skipped = 4 + 4 * width  # the version and the entry point
    layout = f"{order}HH{skipped}x2{word}4x6H"
    return Header(order, word, *binary.record(layout, 16, "the ELF header"))


def with_extended_numbers(binary: Binary, header: Header) -> Header:
    if not header.sections_at:
        return header._replace(section_count=0)
    if header.section_count and _EXTENDED not in (header.segment_count, header.names_index):
        return header
    fields = binary.record(header.section_layout, header.sections_at, "the section table")
    first = SectionHeader(*fields[:8])
    return header._replace(
        section_count=header.section_count or first.size,
        segment_count=first.info if header.segment_count == _EXTENDED else header.segment_count,
        names_index=first.link if header.names_index == _EXTENDED else header.names_index,
    )


def read_sections(binary: Binary, header: Header) -> list[SectionHeader]:
    layout, count = header.section_layout, header.section_count
    if count and header.section_size != struct.calcsize(layout):
        raise Damage(f"a section header cannot have {header.section_size} bytes")
    table = binary.table(layout, header.sections_at, count, "the section table")
    sections = [SectionHeader(*fields[:8]) for fields in table]
    # The first header describes no section, whatever it holds.
    return [SectionHeader(*[0] * 8), *sections[1:]] if sections else []


def has_junk_in_first_section(binary: Binary) -> bool:
    """Its size, link and info may hold numbers that the ELF header has no room for."""
    header = read_header(binary)
    if not header.sections_at:
        return False
    name, type, flags, address, offset, size, link, info, *rest = binary.record(
        header.section_layout, header.sections_at, "the section table"
    )
    spare = (
        size and header.section_count,
        link and header.names_index != _EXTENDED,
        info and header.segment_count != _EXTENDED,
    )
    return any((name, type, flags, address, offset, *spare, *rest))


def read_segments(binary: Binary, header: Header) -> list[Segment]:
    layout = header.order + ("I4xQQ8xQQ8x" if header.word == "Q" else "III4xII8x")
    if header.segment_count and header.segment_size != struct.calcsize(layout):
        raise Damage(f"a program header cannot have {header.segment_size} bytes")
    table = binary.table(layout, header.segments_at, header.segment_count, "the segment table")
    segments = [Segment(*fields) for fields in table]
    if header.type in (ET_EXEC, ET_DYN) and all(s.type != PT_LOAD for s in segments):
        raise Damage("it has no segment to load")
    return segments


def section_claims(binary: Binary, header: Header, sections: list[SectionHeader]) -> list[Claim]:
    claims = []
    for index, section in enumerate(sections):
        if section.type == SHT_NULL:
            continue
        name = f"[section {index}]"
        size = 0 if section.type == SHT_NOBITS else section.size
        with binary.noting_damage():
            name = _section_name(binary, header, sections, section) or name
            binary.require(section.offset, size, f"section {name}")
        memory_size = section.size if section.flags & SHF_ALLOC else 0
        claims.append(Claim(name, section.offset, size, memory_size))
    with binary.noting_damage():
        _check_no_overlap(claims)
    return claims


def _section_name(
    binary: Binary, header: Header, sections: list[SectionHeader], of: SectionHeader
) -> str:
    index = header.names_index
    if index == 0:
        return ""
    if index >= len(sections) or sections[index].type != SHT_STRTAB:
        raise Damage("the table of section names is missing")
    names = sections[index]
    return binary.string(names.offset + of.name_at, names.offset + names.size, "a section's name")


def _check_no_overlap(claims: list[Claim]) -> None:
    end = 0
    for claim in sorted((claim for claim in claims if claim.size), key=lambda c: c.offset):
        if claim.offset < end:
            raise Damage(f"section {claim.name} overlaps another")
        end = claim.offset + claim.size


def read_dynamic(binary: Binary, header: Header, segments: list[Segment]) -> list[tuple[int, int]]:
    segment = next((segment for segment in segments if segment.type == PT_DYNAMIC), None)
    if segment is None:
        return []
    layout = f"{header.order}2{header.word}"
    count = segment.size // struct.calcsize(layout)
    entries: list[tuple[int, int]] = []
    for tag, value in binary.table(layout, segment.offset, count, "the dynamic table"):
        if tag == 0:
            return entries
        entries.append((tag, value))
    raise Damage("the dynamic table has no end")


def needed_and_search_paths(
    binary: Binary, segments: list[Segment], dynamic: list[tuple[int, int]]
) -> tuple[list[str], list[str]]:
    """Return the needed libraries, and the RPATH and RUNPATH values.

    They are in the summary of every build, which cannot wait the 0.5 s that lief takes to load.
    """
    needed = [value for tag, value in dynamic if tag == _DT_NEEDED]
    paths = [value for tag, value in dynamic if tag in (_DT_RPATH, _DT_RUNPATH)]
    if not needed and not paths:
        return [], []
    start, size = _dynamic_strings(segments, dict(dynamic))
    what = "a name in the dynamic table"
    if max(needed + paths) >= size:
        raise Damage(f"{what} lies outside its table")
    return (
        [binary.string(start + at, start + size, what) for at in needed],
        [binary.string(start + at, start + size, what, _LONGEST_SEARCH_PATH) for at in paths],
    )


def _dynamic_strings(segments: list[Segment], tags: dict[int, int]) -> tuple[int, int]:
    address, size = tags.get(_DT_STRTAB, -1), tags.get(_DT_STRSZ, 0)
    for segment in segments:
        if segment.type == PT_LOAD and 0 <= address - segment.address <= segment.size - size:
            return segment.offset + address - segment.address, size
    raise Damage("the dynamic string table lies in no segment")


def arch_name(header: Header) -> str:
    names = _MACHINES.get(header.machine)
    name = names[header.word == "Q"] if names else f"machine_{header.machine}"
    return "ppc64le" if name == "ppc64" and header.order == "<" else name
