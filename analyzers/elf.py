"""Report on ELF files of 32 and 64 bits, in both byte orders."""

import struct
from typing import NamedTuple

from analyzers.binary import Binary, Damage
from analyzers.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Report

_ET_REL, _ET_EXEC, _ET_DYN = 1, 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_SHT_NULL, _SHT_STRTAB, _SHT_NOBITS = 0, 3, 8
_SHF_ALLOC, _SHF_EXECINSTR = 2, 4
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 14, 15, 29
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x08000000
_EXTENDED = 0xFFFF  # the real number is in the first section header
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


class _Header(NamedTuple):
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


class _Section(NamedTuple):
    name_at: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class _Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int
    memory_size: int


class Placed(NamedTuple):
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
    sections: dict[int, Placed]  # by number

    def first(self, type: int) -> Placed | None:
        return next((one for one in self.sections.values() if one.type == type), None)

    def named(self, name: str) -> Placed | None:
        return next((one for one in self.sections.values() if one.claim.name == name), None)


def image(binary: Binary) -> Image:
    header = _with_extended_numbers(binary, _header(binary))
    sections = _sections(binary, header)
    claims = iter(_section_claims(binary, header, sections))
    placed = {
        number: Placed(number, s.type, s.flags, s.address, s.link, s.info, next(claims))
        for number, s in enumerate(sections)
        if s.type != _SHT_NULL
    }
    return Image(_arch(header), header.order, header.word, header.type == _ET_REL, placed)


def read(binary: Binary) -> Report:
    header = _header(binary)
    sections: list[_Section] = []
    segments: list[_Segment] = []
    dynamic: list[tuple[int, int]] = []
    needed: list[str] = []
    paths: list[str] = []
    with binary.noting_damage():
        header = _with_extended_numbers(binary, header)
        sections = _sections(binary, header)
    claims = _header_claims(header) + _section_claims(binary, header, sections)
    if _holds_only_debug_info(sections):  # its segments describe another file
        kind = "debug_info"
    else:
        with binary.noting_damage():
            segments = _segments(binary, header)
            _check_segments(binary, segments)
        with binary.noting_damage():
            dynamic = _dynamic(binary, header, segments)
            needed, paths = _names(binary, segments, dynamic)
        kind = _kind(header, segments, dict(dynamic))
    rows = charge(
        binary.size, claims if sections else claims + _segment_claims(segments), binary.visit
    )
    return Report(
        format="elf",
        kind=kind,
        arch=_arch(header),
        size=binary.size,
        memory_size=sum(row.memory_size for row in rows),
        damaged=binary.damaged,
        dependencies=tuple(Dependency(name, "needed") for name in dict.fromkeys(needed)),
        rows=rows,
        search_paths=tuple(folder for path in paths if path for folder in path.split(":")),
    )


def _header(binary: Binary) -> _Header:
    width, byte_order = binary.record("BB", 4, "the ELF header")
    if width not in (1, 2) or byte_order not in (1, 2):
        raise Damage("the ELF header gives no valid word size and byte order")
    order, word = "<>"[byte_order - 1], "IQ"[width - 1]
    skipped = 4 + 4 * width  # the version and the entry point
    layout = f"{order}HH{skipped}x2{word}4x6H"
    return _Header(order, word, *binary.record(layout, 16, "the ELF header"))


def _with_extended_numbers(binary: Binary, header: _Header) -> _Header:
    if not header.sections_at:
        return header._replace(section_count=0)
    if header.section_count and _EXTENDED not in (header.segment_count, header.names_index):
        return header
    fields = binary.record(header.section_layout, header.sections_at, "the section table")
    first = _Section(*fields[:8])
    return header._replace(
        section_count=header.section_count or first.size,
        segment_count=first.info if header.segment_count == _EXTENDED else header.segment_count,
        names_index=first.link if header.names_index == _EXTENDED else header.names_index,
    )


def _sections(binary: Binary, header: _Header) -> list[_Section]:
    layout, count = header.section_layout, header.section_count
    if count and header.section_size != struct.calcsize(layout):
        raise Damage(f"a section header cannot have {header.section_size} bytes")
    table = binary.table(layout, header.sections_at, count, "the section table")
    return [_Section(*fields[:8]) for fields in table]


def _segments(binary: Binary, header: _Header) -> list[_Segment]:
    layout = header.order + ("I4xQQ8xQQ8x" if header.word == "Q" else "III4xII8x")
    if header.segment_count and header.segment_size != struct.calcsize(layout):
        raise Damage(f"a program header cannot have {header.segment_size} bytes")
    table = binary.table(layout, header.segments_at, header.segment_count, "the segment table")
    segments = [_Segment(*fields) for fields in table]
    if header.type in (_ET_EXEC, _ET_DYN) and all(s.type != _PT_LOAD for s in segments):
        raise Damage("it has no segment to load")
    return segments


def _check_segments(binary: Binary, segments: list[_Segment]) -> None:
    for index, segment in enumerate(segments):
        if segment.type:
            binary.require(segment.offset, segment.size, f"segment {index}")


def _header_claims(header: _Header) -> list[Claim]:
    return [
        Claim(HEADERS, 0, header.size),
        Claim(HEADERS, header.segments_at, header.segment_count * header.segment_size),
        Claim(HEADERS, header.sections_at, header.section_count * header.section_size),
    ]


def _section_claims(binary: Binary, header: _Header, sections: list[_Section]) -> list[Claim]:
    claims = []
    for index, section in enumerate(sections):
        if section.type == _SHT_NULL:
            continue
        name = f"[section {index}]"
        size = 0 if section.type == _SHT_NOBITS else section.size
        with binary.noting_damage():
            name = _section_name(binary, header, sections, section) or name
            binary.require(section.offset, size, f"section {name}")
        memory_size = section.size if section.flags & _SHF_ALLOC else 0
        claims.append(Claim(name, section.offset, size, memory_size))
    with binary.noting_damage():
        _check_no_overlap(claims)
    return claims


def _section_name(binary: Binary, header: _Header, sections: list[_Section], of: _Section) -> str:
    index = header.names_index
    if index == 0:
        return ""
    if index >= len(sections) or sections[index].type != _SHT_STRTAB:
        raise Damage("the table of section names is missing")
    names = sections[index]
    return binary.string(names.offset + of.name_at, names.offset + names.size, "a section's name")


def _check_no_overlap(claims: list[Claim]) -> None:
    end = 0
    for claim in sorted((claim for claim in claims if claim.size), key=lambda c: c.offset):
        if claim.offset < end:
            raise Damage(f"section {claim.name} overlaps another")
        end = claim.offset + claim.size


def _segment_claims(segments: list[_Segment]) -> list[Claim]:
    return [
        Claim(f"[segment {index}]", segment.offset, segment.size, segment.memory_size)
        for index, segment in enumerate(segments)
        if segment.type == _PT_LOAD
    ]


def _holds_only_debug_info(sections: list[_Section]) -> bool:
    code = [section for section in sections if section.flags & _SHF_EXECINSTR]
    return bool(code) and all(section.type == _SHT_NOBITS for section in code)


def _dynamic(binary: Binary, header: _Header, segments: list[_Segment]) -> list[tuple[int, int]]:
    segment = next((segment for segment in segments if segment.type == _PT_DYNAMIC), None)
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


def _names(
    binary: Binary, segments: list[_Segment], dynamic: list[tuple[int, int]]
) -> tuple[list[str], list[str]]:
    """Return the needed libraries, and the RPATH and RUNPATH values."""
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


def _dynamic_strings(segments: list[_Segment], tags: dict[int, int]) -> tuple[int, int]:
    address, size = tags.get(_DT_STRTAB, -1), tags.get(_DT_STRSZ, 0)
    for segment in segments:
        if segment.type == _PT_LOAD and 0 <= address - segment.address <= segment.size - size:
            return segment.offset + address - segment.address, size
    raise Damage("the dynamic string table lies in no segment")


def _kind(header: _Header, segments: list[_Segment], tags: dict[int, int]) -> str:
    has_loader = any(segment.type == _PT_INTERP for segment in segments)
    if header.type == _ET_EXEC:
        return "executable" if has_loader else "static"
    if header.type != _ET_DYN:
        return "object" if header.type == _ET_REL else "other"
    if tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE:
        return "pie" if has_loader else "static_pie"
    # Some linkers leave the flag out. A library that can also be run, such as libc, has a SONAME.
    return "pie" if has_loader and _DT_SONAME not in tags else "shared_library"


def _arch(header: _Header) -> str:
    names = _MACHINES.get(header.machine)
    name = names[header.word == "Q"] if names else f"machine_{header.machine}"
    return "ppc64le" if name == "ppc64" and header.order == "<" else name
