"""Report on Mach-O files: programs, dylibs and objects, thin or fat."""

from collections.abc import Iterator

from analyzers import magic
from analyzers.archives import ar
from analyzers.macho import tables
from analyzers.macho.tables import Image, Slice
from analyzers.reading.binary import Binary
from analyzers.reading.parts import Part
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Kind, Report

_KINDS: dict[int, Kind] = {1: "object", 6: "shared_library", 8: "shared_library", 10: "debug_info"}
_DYLD_LINKED, _PIE, _S_ATTR_DEBUG = 0x4, 0x200000, 0x02000000
_RELOCATION_SIZE = 8

_DYLD_INFO = (("rebases", 1), ("bindings", 1), ("bindings", 1), ("bindings", 1), ("exports", 1))
# The load commands that hold a single offset and size in __LINKEDIT.
_LINKEDIT = {
    tables.CODE_SIGNATURE: "signature",
    tables.FUNCTION_STARTS: "function starts",
    0x1E: "split info",
    0x29: "data in code",
    0x2B: "signature",
    0x2E: "linker hints",
    0x80000033: "exports",
    0x80000034: "fixups",
}


def read(binary: Binary) -> Report:
    image = tables.image(binary)
    dependencies: list[Dependency] = []
    paths: list[str] = []
    rows = charge(binary.size, claims(binary, image), binary.visit)
    with binary.noting_damage():
        dependencies = [Dependency(*dylib) for dylib in tables.dylibs(image)]
        paths = tables.rpaths(image)
    return Report(
        format="macho",
        kind=_kind(image),
        arch=image.arch,
        size=binary.size,
        memory_size=sum(row.memory_size for row in rows),
        damaged=binary.damaged,
        dependencies=tuple(dict.fromkeys(dependencies)),
        rows=rows,
        search_paths=tuple(paths),
    )


def read_fat(binary: Binary) -> Report:
    slices = tables.slices(binary)
    found = [fat_header(binary, slices)]
    reports = []
    for one in slices:
        with binary.noting_damage():
            binary.require(one.offset, one.size, f"the {one.arch} slice")
        with binary.noting_damage(), Part(binary, one.offset, one.size) as part:
            is_archive = part.head().startswith(magic.ARCHIVES)
            inner = ar.claims(part) if is_archive else claims(part, tables.image(part))
            found += [part.placed(c)._replace(name=in_slice(one, c.name)) for c in inner]
            reports.append(ar.read(part) if is_archive else read(part))
    rows = charge(binary.size, found, binary.visit)
    return Report(
        format="macho",
        kind=reports[0].kind if reports else "other",
        arch="+".join(one.arch for one in slices) or None,
        size=binary.size,
        memory_size=sum(row.memory_size for row in rows),
        damaged=binary.damaged,
        dependencies=tuple(dict.fromkeys(d for report in reports for d in report.dependencies)),
        rows=rows,
        search_paths=tuple(dict.fromkeys(p for report in reports for p in report.search_paths)),
    )


def fat_header(binary: Binary, slices: list[Slice]) -> Claim:
    is_wide = binary.read(3, 1, "the Mach-O header") == b"\xbf"
    return Claim(HEADERS, 0, 8 + len(slices) * (32 if is_wide else 20))


def in_slice(one: Slice, name: str) -> str:
    """Name a row of a slice. Bytes that belong to no name stay in square brackets."""
    return f"[{one.arch}: {name[1:]}" if name.startswith("[") else f"{one.arch}: {name}"


def claims(binary: Binary, image: Image) -> list[Claim]:
    found = [Claim(HEADERS, 0, image.headers_size)]
    for section in image.sections:
        size = section.relocation_count * _RELOCATION_SIZE
        found += [section_claim(section), Claim("[relocations]", section.relocations_at, size)]
    with binary.noting_damage():
        found.extend(_tables(image))
    found += [Claim("[padding]", segment.offset, segment.size) for segment in image.segments]
    with binary.noting_damage():
        for claim in found:
            binary.require(claim.offset, claim.size, claim.name)
    return found


def section_claim(section: tables.Section) -> Claim:
    is_debug = section.flags & _S_ATTR_DEBUG or section.name.startswith("__DWARF,")
    return Claim(section.name, section.offset, section.size, 0 if is_debug else section.memory_size)


def _tables(image: Image) -> Iterator[Claim]:
    """Break __LINKEDIT down. Each command holds pairs of an offset and a count of entries."""
    symbol_size = 16 if image.word == "Q" else 12
    dynamic = (("indirect symbols", 4), *[("relocations", _RELOCATION_SIZE)] * 2)
    layouts: dict[int, tuple[int, tuple[tuple[str, int], ...]]] = {
        tables.SYMTAB: (8, (("symbols", symbol_size), ("symbol names", 1))),
        tables.DYSYMTAB: (56, dynamic),
        0x22: (8, _DYLD_INFO),
        0x80000022: (8, _DYLD_INFO),
        **{type: (8, ((name, 1),)) for type, name in _LINKEDIT.items()},
    }
    for command in image.commands:
        start, listed = layouts.get(command.type, (0, ()))
        for index, (name, entry_size) in enumerate(listed):
            offset, count = command.fields("II", start + 8 * index)
            yield Claim(f"[{name}]", offset, count * entry_size)


def _kind(image: Image) -> Kind:
    if image.type != tables.EXECUTABLE:
        return _KINDS.get(image.type, "other")
    if image.flags & _PIE:
        return "pie"
    return "executable" if image.flags & _DYLD_LINKED or tables.dylibs(image) else "static"
