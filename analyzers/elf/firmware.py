"""Recognize bare-metal firmware, and measure the flash and the RAM that it takes.

An ELF file does not record the linker's memory regions, so they are inferred. Flash holds every
section that has contents, at its load address. RAM holds what is written or copied there. The gaps
that the linker leaves between neighbours count, as they do for its --print-memory-usage.
"""

from collections.abc import Iterable
from typing import NamedTuple

from analyzers.elf import tables
from analyzers.elf.tables import Header
from analyzers.reading.binary import Binary

_WRITABLE = 1  # a section flag
_PROGBITS = 1
_PAGE = 4096  # within which the contents follow the headers in a program for an operating system
_AVR, _AVR_EEPROM = 83, 0x810000  # avr-ld puts EEPROM, fuses and lock bits from this address on


class Footprint(NamedTuple):
    flash: int
    ram: int


class _Load(NamedTuple):
    offset: int
    address: int
    load_address: int
    size: int
    memory_size: int


class _Part(NamedTuple):
    """A section that takes room on the device."""

    address: int
    load_address: int
    size: int
    alignment: int
    type: int
    flags: int
    offset: int
    load: _Load | None

    @property
    def is_stored(self) -> bool:
        return self.type != tables.SHT_NOBITS

    @property
    def is_copied(self) -> bool:
        return self.is_stored and self.address != self.load_address


def footprint(binary: Binary) -> Footprint | None:
    """For a sound static executable. None if it is one for an operating system."""
    header = tables.with_extended_numbers(binary, tables.read_header(binary))
    loads = _loads(binary, header)
    parts = _parts(binary, header, loads)
    stored = [part for part in parts if part.is_stored]
    copied = next((part for part in stored if part.is_copied), None)
    if not stored or (_maps_its_headers(loads, stored) and not copied):
        return None
    return Footprint(
        _extent((part.load_address, part) for part in stored),
        _extent((part.address, part) for part in parts if _is_in_ram(part, copied)),
    )


def _is_in_ram(part: _Part, copied: _Part | None) -> bool:
    """`copied` is any section that is copied at start-up, which shows where both memories lie."""
    if part.is_copied or not part.flags & _WRITABLE:
        return part.is_copied
    # Tables such as .init_array are marked as writable, and stay in flash.
    if part.is_stored and copied:
        return abs(part.address - copied.address) < abs(part.address - copied.load_address)
    return part.type in (_PROGBITS, tables.SHT_NOBITS)


def _maps_its_headers(loads: list[_Load], stored: list[_Part]) -> bool:
    """A C library for an operating system reads them there. Firmware has no use for them."""
    is_mapped = any(load.size and not load.offset for load in loads)
    return is_mapped and min(part.offset for part in stored) <= _PAGE


def _loads(binary: Binary, header: Header) -> list[_Load]:
    layout = header.order + ("I4x5Q8x" if header.word == "Q" else "6I8x")
    table = binary.table(layout, header.segments_at, header.segment_count, "the segment table")
    loads = [_Load(*fields) for type, *fields in table if type == tables.PT_LOAD]
    if len(loads) > 1 and not any(load.load_address for load in loads):  # they were left unset
        return [load._replace(load_address=load.address) for load in loads]
    return loads


def _parts(binary: Binary, header: Header, loads: list[_Load]) -> list[_Part]:
    where = header.section_layout, header.sections_at, header.section_count
    parts = []
    for _, type, flags, address, offset, size, _, _, alignment, _ in binary.table(
        *where, "the section table"
    ):
        is_elsewhere = header.machine == _AVR and address >= _AVR_EEPROM
        if not (type and size and flags & tables.SHF_ALLOC) or is_elsewhere:
            continue
        if type == tables.SHT_NOBITS:
            load = next((x for x in loads if 0 <= address - x.address < x.memory_size), None)
            load_address = address
        else:  # by its place in the file, since overlays share an address
            load = next((x for x in loads if 0 <= offset - x.offset < x.size), None)
            load_address = load.load_address + offset - load.offset if load else address
        parts.append(_Part(address, load_address, size, alignment, type, flags, offset, load))
    return parts


def _extent(placed: Iterable[tuple[int, _Part]]) -> int:
    """A gap counts if it lies within a segment, or is what aligns the next section."""
    total, end = 0, 0
    last: _Part | None = None
    for start, part in sorted(placed, key=lambda each: each[0]):
        is_joined = last and (
            start - end < part.alignment or (part.load and part.load is last.load)
        )
        total += max(start + part.size - (end if is_joined else max(start, end)), 0)
        end, last = max(end, start + part.size), part
    return total
