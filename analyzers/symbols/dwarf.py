"""List the compile units that DWARF describes, with the code and variables of each."""

import inspect
import io
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from analyzers.reading.binary import Binary, Damage, text
from analyzers.symbols.ownership import MappedSection, Ownership

_SECTION = re.compile(r"(?:\.|__DWARF,__)(z?)debug_(\w+)")
_TRUNCATED_IN_MACHO = {"str_offs": "str_offsets", "str_off": "str_offsets", "line_st": "line_str"}
_NEEDED = ("info", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists")
# Of one section. A choice: a quarter of the worker's memory limit, since several are held at once.
_LARGEST_UNPACKED = 512 << 20
_ZLIB = 1
_DW_OP_ADDR = 3

# How a section is compressed: not at all, as a .zdebug section, or under ELF's own flag.
Packing = Literal["", "gnu", "elf"]


class Unit(NamedTuple):
    name: str
    folder: str
    code: list[tuple[int, int]]  # the first and last addresses
    variables: list[int]  # their addresses, among numbers that only look like one
    starts: dict[str, int]  # where its share of some debug sections starts


class Section(NamedTuple):
    area: MappedSection
    packing: Packing


def sections(ownership: Ownership) -> dict[str, Section]:
    """Find the debug sections, by names such as "info"."""
    found = {}
    for area in ownership.sections:
        if area.size and (match := _SECTION.fullmatch(area.name)):
            is_flagged = area.name in ownership.compressed
            packing: Packing = "gnu" if match[1] else "elf" if is_flagged else ""
            found[_TRUNCATED_IN_MACHO.get(match[2], match[2])] = Section(area, packing)
    return found


def units(binary: Binary, ownership: Ownership) -> Iterator[Unit]:
    """Read only the first entry of each unit: a walk through all would take twenty times longer."""
    found = sections(ownership)
    if "info" not in found:
        return
    data = {name: _contents(binary, ownership, found[name]) for name in _NEEDED if name in found}
    budget = sum(map(len, data.values()))
    # pyelftools trusts its input, so garbled bytes raise every kind of exception there.
    try:
        for unit in _units(data, ownership.order, ownership.word):
            if (budget := budget - len(unit.code) - len(unit.variables)) < 0:
                raise Damage("its units overlap")
            yield unit
    except MemoryError:
        raise
    except Exception as error:
        raise Damage(f"its debug information cannot be read: {error}") from error


def _contents(binary: Binary, ownership: Ownership, section: Section) -> bytes:
    area, what = section.area, f"section {section.area.name}"
    data = binary.read(area.offset, area.size, what)
    if section.packing == "elf":
        layout = ownership.order + ("I4xQ8x" if ownership.word == "Q" else "II4x")
        method, size = binary.record(layout, area.offset, what)
    elif section.packing and data.startswith(b"ZLIB"):
        layout = ">4xQ"
        method, size = _ZLIB, binary.record(layout, area.offset, what)[0]
    else:
        return data
    if method != _ZLIB or not 0 < size <= _LARGEST_UNPACKED:
        raise Damage(f"{what} cannot be unpacked")
    try:
        return zlib.decompressobj().decompress(data[struct.calcsize(layout) :], size)
    except zlib.error as error:
        raise Damage(f"{what} cannot be unpacked") from error


def _units(data: Mapping[str, bytes], order: str, word: str) -> Iterator[Unit]:
    # It requires an argument for every section that it knows, and each release knows more.
    arguments: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    arguments["config"] = DwarfConfig(order == "<", "", struct.calcsize(word))
    for name, contents in data.items():
        stream = io.BytesIO(contents)
        arguments[f"debug_{name}_sec"] = DebugSectionDescriptor(stream, name, 0, len(contents), 0)
    info = DWARFInfo(**arguments)
    for unit in info.iter_CUs():
        entry = unit.get_top_DIE()
        values = {name: attribute.value for name, attribute in entry.attributes.items()}
        starts = {"info": unit.cu_offset, "abbrev": unit["debug_abbrev_offset"]}
        if "DW_AT_stmt_list" in values:
            starts["line"] = int(values["DW_AT_stmt_list"])
        own = data["info"][unit.cu_offset : unit.cu_offset + unit.size]
        pointer = struct.Struct(order + {2: "H", 4: "I", 8: "Q"}[unit["address_size"]])
        yield Unit(
            _text(values, "DW_AT_name", "DW_AT_dwo_name", "DW_AT_GNU_dwo_name"),
            _text(values, "DW_AT_comp_dir"),
            list(_code(info, unit, entry.attributes)),
            [
                *_inline_addresses(own, pointer),
                *_indexed_addresses(data, values, pointer, unit.structs.dwarf_format),
            ],
            starts,
        )


def _text(values: Mapping[str, Any], *attributes: str) -> str:
    return next((text(v) for name in attributes if isinstance(v := values.get(name), bytes)), "")


def _code(info: Any, unit: Any, attributes: Mapping[str, Any]) -> Iterator[tuple[int, int]]:
    base = int(low.value) if (low := attributes.get("DW_AT_low_pc")) else 0
    if ranges := attributes.get("DW_AT_ranges"):
        for one in info.range_lists().get_range_list_at_offset(ranges.value, unit):
            if isinstance(one, BaseAddressEntry):
                base = one.base_address
            else:
                shift = 0 if one.is_absolute else base
                yield shift + one.begin_offset, shift + one.end_offset
    elif high := attributes.get("DW_AT_high_pc"):
        yield base, high.value + (0 if high.form.startswith("DW_FORM_addr") else base)


def _inline_addresses(entries: bytes, pointer: struct.Struct) -> Iterator[int]:
    """Find the locations that are a plain address: a length, DW_OP_addr, and the address."""
    mark = re.escape(bytes((1 + pointer.size, _DW_OP_ADDR)))
    for field in re.findall(b"%s(?=(.{%d}))" % (mark, pointer.size), entries, re.DOTALL):
        yield pointer.unpack(field)[0]


def _indexed_addresses(
    data: Mapping[str, bytes], values: Mapping[str, Any], pointer: struct.Struct, bits: int
) -> list[int]:
    """Read the unit's share of .debug_addr, where clang keeps the addresses in DWARF 5."""
    start = values.get("DW_AT_addr_base", 0)
    if start < 4 + bits // 8 or "addr" not in data:
        return []
    layout = pointer.format[0] + ("Q" if bits == 64 else "I")
    (length,) = struct.unpack_from(layout, data["addr"], start - 4 - bits // 8)
    table = data["addr"][start : start - 4 + length]
    return [at for (at,) in pointer.iter_unpack(table[: len(table) - len(table) % pointer.size])]
