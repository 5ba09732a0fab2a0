"""Read the layout of an ELF file and its bulk tables by segments, with no need for sections.

This checks the bounds that lief does not. It also reads relocations and the full symbol table,
where `struct` is 5 to 8 times as fast as lief's objects.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from analyzers import magic
from analyzers.reading.binary import Binary, Damage, c_string, text

LOAD, DYNAMIC, INTERP = 1, 2, 3  # segment types
RELRO = 0x6474E552
PROGBITS, SYMTAB, RELA, NOBITS, REL, DYNSYM = 1, 2, 4, 8, 9, 11  # section types
ALLOCATED = 2  # a section flag
DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_REL, DT_RELRSZ, DT_RELR = 4, 5, 6, 7, 17, 35, 36
DT_STRSZ, DT_SONAME, DT_GNU_HASH, DT_VERSYM = 10, 14, 0x6FFFFEF5, 0x6FFFFFF0


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    alignment: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int
    memory_size: int
    alignment: int

    @property
    def end(self) -> int:
        return self.offset + self.size


class Target(NamedTuple):
    """What a library must have in common with a program to be loaded into it."""

    order: str
    word: str
    machine: int

    @property
    def word_size(self) -> int:
        return 8 if self.word == "Q" else 4


class LoaderImage(NamedTuple):
    target: Target
    segments: list[Segment]
    sections: list[Section]
    dynamic: list[tuple[int, int]]

    @property
    def loads(self) -> list[Segment]:
        """The segments that are loaded from the file, in its order."""
        found = (each for each in self.segments if each.type == LOAD and each.size)
        return sorted(found, key=lambda each: each.offset)

    def segment(self, type: int) -> Segment | None:
        return next((each for each in self.segments if each.type == type), None)

    def section(self, name: str) -> Section | None:
        return next((each for each in self.sections if each.name == name), None)

    def tag(self, tag: int) -> int:
        return next((value for each, value in self.dynamic if each == tag), 0)

    def offset_of(self, tag: int) -> int:
        """Where in the file the table lies that an entry of the dynamic table points to."""
        address = self.tag(tag)
        for each in self.segments:
            if each.type == LOAD and 0 <= address - each.address < each.size:
                return each.offset + address - each.address
        raise Damage("a table of the loader lies in no segment")


def image(binary: Binary) -> LoaderImage:
    what = "the ELF header"
    mark, width, byte_order = binary.record("4sBB", 0, what)
    if mark != magic.ELF or width not in (1, 2) or byte_order not in (1, 2):
        raise Damage(f"{what} is missing")
    order, word = "<>"[byte_order - 1], "IQ"[width - 1]
    layout = f"{order}18xH{4 + 4 * width}x2{word}8xH2xHH"
    machine, segments_at, sections_at, segment_count, *counts = binary.record(layout, 0, what)
    target = Target(order, word, machine)
    segments = list(_segments(binary, target, segments_at, segment_count))
    sections = _sections(binary, target, sections_at, *counts) if sections_at else []
    found = LoaderImage(target, segments, sections, [])
    if table := found.segment(DYNAMIC):
        count = table.size // (2 * target.word_size)
        for tag, value in binary.table(f"{order}2{word}", table.offset, count, "the dynamic table"):
            if not tag:
                break
            found.dynamic.append((tag, value))
    return found


def symbols(
    binary: Binary, target: Target, offset: int, count: int
) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield the place of each symbol's name, its type and binding, section, value and size."""
    what = "a symbol table"
    if target.word == "Q":
        return binary.table(f"{target.order}IBxHQQ", offset, count, what)
    table = binary.table(f"{target.order}IIIBxH", offset, count, what)
    return ((name, info, section, value, size) for name, value, size, info, section in table)


def symbol_size(target: Target) -> int:
    return 8 + 2 * target.word_size


def relocations(binary: Binary, image: LoaderImage) -> Iterator[tuple[int, int, int]]:
    """Yield the address, symbol and type of each relocation but those of the PLT."""
    order, word, _ = image.target
    shift = 32 if word == "Q" else 8
    mask = (1 << shift) - 1
    for tag, addend in ((DT_RELA, image.target.word_size), (DT_REL, 0)):
        if size := image.tag(tag + 1):
            layout = f"{order}2{word}{addend}x"
            count = size // struct.calcsize(layout)
            for address, info in binary.table(layout, image.offset_of(tag), count, "a relocation"):
                yield address, info >> shift, info & mask


def packed_relocations(binary: Binary, image: LoaderImage) -> Iterator[int]:
    """Yield the first address that each word of the RELR table relocates."""
    (order, word, _), size = image.target, image.target.word_size
    count, following = image.tag(DT_RELRSZ) // size, 0
    if not count:
        return
    for (entry,) in binary.table(order + word, image.offset_of(DT_RELR), count, "a relocation"):
        if not entry & 1:
            yield entry
            following = entry + size
            continue
        if bits := entry >> 1:
            yield following + ((bits & -bits).bit_length() - 1) * size
        following += (8 * size - 1) * size


def _segments(binary: Binary, target: Target, offset: int, count: int) -> Iterator[Segment]:
    what = "the segment table"
    if target.word == "Q":
        return map(Segment._make, binary.table(f"{target.order}IIQQ8xQQQ", offset, count, what))
    table = binary.table(f"{target.order}III4x4I", offset, count, what)
    return (Segment._make((type, flags, *rest, step)) for type, *rest, flags, step in table)


def _sections(binary: Binary, target: Target, at: int, count: int, names_in: int) -> list[Section]:
    layout = f"{target.order}II4{target.word}I4x{target.word}{target.word_size}x"
    table = list(binary.table(layout, at, count, "the section table"))
    if not 0 < names_in < count:
        return []
    offset, size = table[names_in][4:6]
    names = binary.read(offset, size, "the section names")
    table[0] = (0,) * len(table[0])  # which describes no section, whatever it holds
    return [Section(text(c_string(names, name)), *fields) for name, *fields in table]
