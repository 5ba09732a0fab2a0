"""Divide a compiled file into regions, by what a mention of the folder means in each."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from analyzers import magic
from analyzers.elf import tables as elf
from analyzers.folder.mentions import Needed, places
from analyzers.folder.packing import UNREADABLE, Method
from analyzers.macho import tables as macho
from analyzers.pe import tables as pe
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part
from analyzers.wasm import tables as wasm

Role = Literal[
    "data",  # the program may read it
    "loader",  # the loader's libraries and search paths
    "debug",
    "symbol_names",  # of ELF, among which are those of files
    "inert",  # only a compiler or a person reads it, or it holds nothing but names of sources
    "coverage",
    "debug_link",
]

_DEBUG = re.compile(
    r"(?:\.gnu\.debuglto_)?(?:\.|__DWARF,__)z?debug[_$](?!sup$)(?P<kind>\w+)(?:\.dwo)?"
    r"|\.gdb_index|\.stab(?P<stabs>str)"
)
_INERT = re.compile(
    r"\.gnu\.lto_.*|\.llvm(bc|cmd|\.lto)|__LLVM,.*|(.*,)?\.(rustc|rmeta)|.*gopclntab"
    r"|\.comment|\.GCC\.command\.line"
)
_COVERAGE = re.compile(r".*__llvm_covmap|\.lcovmap.*")
# Sections that matter though the folder's name does not show in the file.
_TELLING_NAMES = (b".zdebug", b"__llvm_covmap", b".gnu_debuglink")
_SHF_COMPRESSED, _SHT_SYMTAB = 0x800, 2
_ELF_METHODS: dict[int, Method] = {1: "zlib", 2: "zstd"}
_GNU_HEADER = ">4sQ"


class Packing(NamedTuple):
    method: Method
    header_size: int
    unpacked_size: int
    size_field: tuple[int, str] | None = None  # its place and layout, if a section can shrink


class Region(NamedTuple):
    name: str
    offset: int
    size: int
    role: Role = "data"
    kind: str = ""  # of DWARF, such as "info"
    packing: Packing | None = None

    def of(self, binary: Binary) -> Part:
        return Part(binary, self.offset, self.size)


class Layout(NamedTuple):
    """The regions come in order, and cover the file."""

    format: Literal["elf", "pe", "coff", "macho", "wasm", "other"]
    regions: list[Region]
    order: str = "<"
    merges_tails: bool = False  # a linker may have stored one string as the end of another
    is_debug_only: bool = False
    is_signed: bool = False  # in a way that cannot be repaired
    symbols: tuple[Region, int] | None = None  # ELF's table, and the size of an entry


def may_hide(binary: Binary, head: bytes) -> bool:
    """Tell, from the headers alone, whether a search of the bytes is not enough."""
    try:
        if head.startswith(magic.ELF):
            return _elf_may_hide(binary)
    except Damage:
        return False
    regions = read(binary, head).regions
    return any(each.packing or each.role in ("coverage", "debug_link") for each in regions)


def read(binary: Binary, head: bytes) -> Layout:
    """A file that is damaged, or of no known format, is all data."""
    try:
        layout = _read(binary, head)
        if not binary.damaged:
            return layout._replace(regions=list(covering(binary, layout.regions)))
    except Damage:
        pass
    return Layout("other", [Region("", 0, binary.size)])


def covering(binary: Binary, regions: list[Region]) -> Iterator[Region]:
    """Put the regions in order, with data between them."""
    listed = sorted((each for each in regions if each.size), key=lambda each: each.offset)
    for one, following in pairwise([Region("", 0, 0), *listed, Region("", binary.size, 0)]):
        end = one.offset + one.size
        if end > following.offset:
            raise Damage(f"{one.name} overlaps what follows it")
        if one.size:
            yield one
        if end < following.offset:
            yield Region("", end, following.offset - end)


def _read(binary: Binary, head: bytes) -> Layout:
    if head.startswith(magic.ELF):
        return _elf(binary)
    if head.startswith(magic.MACHO):
        return _macho(binary)
    if head.startswith(magic.WASM):
        return _wasm(binary)
    if magic.is_pe(head):
        return _pe(binary)
    if magic.is_coff(head) or magic.is_big_coff(head):
        header = pe.object_header(binary)
        return Layout("coff", _coff_regions(binary, header, pe.sections(binary, header)))
    return Layout("other", [])


def _section(binary: Binary, name: str, offset: int, size: int) -> Region:
    region = Region(name, offset, size)
    if match := _DEBUG.fullmatch(name):
        region = region._replace(role="debug", kind=match["kind"] or match["stabs"] or "")
        if "zdebug" in name and size >= (header_size := struct.calcsize(_GNU_HEADER)):
            mark, unpacked_size = binary.record(_GNU_HEADER, offset, f"section {name}")
            if mark == b"ZLIB":
                return region._replace(packing=Packing("zlib", header_size, unpacked_size))
        return region
    if _INERT.fullmatch(name):
        return region._replace(role="inert")
    if _COVERAGE.fullmatch(name):
        return region._replace(role="coverage")
    return region._replace(role="debug_link") if name == ".gnu_debuglink" else region


def _elf_may_hide(binary: Binary) -> bool:
    header = elf.with_extended_numbers(binary, elf.read_header(binary))
    sections = elf.read_sections(binary, header)
    if any(section.flags & _SHF_COMPRESSED for section in sections):
        return True
    if header.names_index >= len(sections):
        return False
    names = Part(binary, sections[header.names_index].offset, sections[header.names_index].size)
    return any(True for name in _TELLING_NAMES for _ in places(names, name))


def _elf(binary: Binary) -> Layout:
    header = elf.with_extended_numbers(binary, elf.read_header(binary))
    image = elf.read_image(binary)
    table = image.first(_SHT_SYMTAB)
    regions, symbols = [], None
    for section in image.sections.values():
        name, offset, size, _ = section.claim
        region = _section(binary, name, offset, size)
        if name in (".dynstr", ".interp"):
            region = region._replace(role="loader")
        elif region.role == "debug" and section.flags & elf.SHF_ALLOC:
            region = Region(name, offset, size)  # the program can read it as it runs
        elif table and section.number == table.link and not section.flags & elf.SHF_ALLOC:
            region = region._replace(role="symbol_names")
        elif section is table:
            symbols = region, 24 if header.word == "Q" else 16
        if section.flags & _SHF_COMPRESSED and size:
            region = region._replace(packing=_elf_packing(binary, header, offset))
        if region.packing:
            size_at = 8 + 3 * struct.calcsize(header.word)
            at = header.sections_at + section.number * header.section_size + size_at
            packing = region.packing._replace(size_field=(at, header.order + header.word))
            region = region._replace(packing=packing)
        regions.append(region)
    code = [each for each in image.sections.values() if each.flags & elf.SHF_EXECINSTR]
    is_debug_only = bool(code) and all(each.type == elf.SHT_NOBITS for each in code)
    table_end = header.sections_at + header.section_count * header.section_size
    end = max([table_end, *(each.offset + each.size for each in regions if each.size)])
    # A kernel module's signature follows the ELF file, and so may any other check of it.
    has_trailer = binary.size - end >= 8
    is_linked = not image.is_object
    return Layout("elf", regions, header.order, is_linked, is_debug_only, has_trailer, symbols)


def _elf_packing(binary: Binary, header: elf.Header, offset: int) -> Packing:
    layout = header.order + ("I4xQ8x" if header.word == "Q" else "II4x")
    method, size = binary.record(layout, offset, "a compressed section")
    if method not in _ELF_METHODS:
        raise Needed(UNREADABLE)
    return Packing(_ELF_METHODS[method], struct.calcsize(layout), size)


def _pe(binary: Binary) -> Layout:
    image = pe.image(binary)
    # The rest of a section's room is padding.
    sections = [s._replace(size=min(s.size, s.memory_size or s.size)) for s in image.sections]
    return Layout(
        "pe",
        _coff_regions(binary, image.header, sections),
        merges_tails=True,
        is_debug_only=any(each.name == ".text" and not each.size for each in sections),
        is_signed=pe.SIGNATURE in image.directories,
    )


def _coff_regions(binary: Binary, header: pe.Header, sections: list[pe.Section]) -> list[Region]:
    # Go's linker also lists the symbol table as a section.
    stored = (each for each in sections if each.offset not in (0, header.symbols_at))
    regions = [_section(binary, each.name, each.offset, each.size) for each in stored]
    if header.symbols_at:
        size = header.strings_at + pe.strings_size(binary, header) - header.symbols_at
        regions.append(Region("the symbol table", header.symbols_at, size, "inert"))
    return regions


def _macho(binary: Binary) -> Layout:
    image = macho.image(binary)
    regions = [Region("the load commands", 0, image.headers_size, "loader")]
    regions += [_section(binary, each.name, each.offset, each.size) for each in image.sections]
    if command := image.command(macho.SYMTAB):
        _, _, offset, size = command.fields("4I")
        regions.append(Region("the names of stabs", offset, size, "debug", "str"))
    return Layout("macho", regions, image.order)


def _wasm(binary: Binary) -> Layout:
    regions = [
        _section(binary, each.name, each.offset, each.end - each.offset)
        for each in wasm.sections(binary)
    ]
    is_signed = any(each.name == "signature" for each in regions)
    return Layout("wasm", regions, merges_tails=True, is_signed=is_signed)
