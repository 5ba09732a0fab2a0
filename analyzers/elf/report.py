"""Report on ELF files: by section, or by segment where there is no section table."""

from analyzers.elf import firmware, tables
from analyzers.elf.tables import Header, SectionHeader, Segment
from analyzers.reading.binary import Binary
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Kind, Report

_DT_SONAME, _DT_FLAGS_1, _DF_1_PIE = 14, 0x6FFFFFFB, 0x08000000


def read(binary: Binary) -> Report:
    header = tables.read_header(binary)
    sections: list[SectionHeader] = []
    segments: list[Segment] = []
    dynamic: list[tuple[int, int]] = []
    needed: list[str] = []
    paths: list[str] = []
    with binary.noting_damage():
        header = tables.with_extended_numbers(binary, header)
        sections = tables.read_sections(binary, header)
    claims = _header_claims(header) + tables.section_claims(binary, header, sections)
    if _holds_only_debug_info(sections):  # its segments describe another file
        kind: Kind = "debug_info"
    else:
        with binary.noting_damage():
            segments = tables.read_segments(binary, header)
            _check_segments(binary, segments)
        with binary.noting_damage():
            dynamic = tables.read_dynamic(binary, header, segments)
            needed, paths = tables.needed_and_search_paths(binary, segments, dynamic)
        kind = _kind(header, segments, dict(dynamic))
    rows = charge(
        binary.size, claims if sections else claims + _segment_claims(segments), binary.visit
    )
    is_static = kind == "static" and not binary.damaged
    flash, ram = (firmware.footprint(binary) if is_static else None) or (None, None)
    return Report(
        format="elf",
        kind=kind,
        arch=tables.arch_name(header),
        size=binary.size,
        memory_size=sum(row.memory_size for row in rows),
        damaged=binary.damaged,
        dependencies=tuple(Dependency(name, "needed") for name in dict.fromkeys(needed)),
        rows=rows,
        search_paths=tuple(folder for path in paths if path for folder in path.split(":")),
        flash_size=flash,
        ram_size=ram,
    )


def _check_segments(binary: Binary, segments: list[Segment]) -> None:
    for index, segment in enumerate(segments):
        if segment.type:
            binary.require(segment.offset, segment.size, f"segment {index}")


def _header_claims(header: Header) -> list[Claim]:
    return [
        Claim(HEADERS, 0, header.size),
        Claim(HEADERS, header.segments_at, header.segment_count * header.segment_size),
        Claim(HEADERS, header.sections_at, header.section_count * header.section_size),
    ]


def _segment_claims(segments: list[Segment]) -> list[Claim]:
    return [
        Claim(f"[segment {index}]", segment.offset, segment.size, segment.memory_size)
        for index, segment in enumerate(segments)
        if segment.type == tables.PT_LOAD
    ]


def _holds_only_debug_info(sections: list[SectionHeader]) -> bool:
    code = [section for section in sections if section.flags & tables.SHF_EXECINSTR]
    return bool(code) and all(section.type == tables.SHT_NOBITS for section in code)


def _kind(header: Header, segments: list[Segment], tags: dict[int, int]) -> Kind:
    has_loader = any(segment.type == tables.PT_INTERP for segment in segments)
    if header.type == tables.ET_EXEC:
        return "executable" if has_loader else "static"
    if header.type != tables.ET_DYN:
        return "object" if header.type == tables.ET_REL else "other"
    if tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE:
        return "pie" if has_loader else "static_pie"
    # Some linkers leave the flag out. A library that can also be run, such as libc, has a SONAME.
    return "pie" if has_loader and _DT_SONAME not in tags else "shared_library"
