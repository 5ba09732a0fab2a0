"""List the compile units that DWARF describes, with the code and variables of each."""

import inspect
import io
import posixpath
import re
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from analyzers.reading.binary import Binary, Damage, text
from analyzers.symbols.ownership import MappedSection, Ownership
from analyzers.symbols.unit import Split, Unit, source_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SECTION = re.compile(r"(?:\.|__DWARF,__)(z?)debug_(\w+(?:\.dwo)?)")
_TRUNCATED_IN_MACHO = {"str_offs": "str_offsets", "str_off": "str_offsets", "line_st": "line_str"}
_NEEDED = ("info", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists")
# Of one section. A choice: a quarter of the worker's memory limit, since several are held at once.
_LARGEST_UNPACKED = 512 << 20
_ZLIB, _ZSTD = 1, 2
_MADE_AT_LINK_TIME = "<artificial>"
_MOST_CLONES = 8  # a choice: gcc refers from a clone to the abstract function, and on to its source
_OLD_ADDRESSES = "DW_AT_GNU_addr_base"
_DW_OP_ADDR = 3

# How a section is compressed: not at all, as a .zdebug section, or under ELF's own flag.
Packing = Literal["", "gnu", "elf"]


class Section(NamedTuple):
    area: MappedSection
    packing: Packing


def sections(ownership: Ownership) -> dict[str, Section]:
    """Find the debug sections, by names such as "info"."""
    return dict(_sections(ownership))


def every_section(ownership: Ownership, name: str) -> list[Section]:
    return [section for its_name, section in _sections(ownership) if its_name == name]


def _sections(ownership: Ownership) -> Iterator[tuple[str, Section]]:
    for area in ownership.sections:
        if area.size and (match := _SECTION.fullmatch(area.name)):
            is_flagged = area.name in ownership.compressed
            packing: Packing = "gnu" if match[1] else "elf" if is_flagged else ""
            yield _TRUNCATED_IN_MACHO.get(match[2], match[2]), Section(area, packing)


def units(binary: Binary, ownership: Ownership, shared: bytes | None = None) -> Iterator[Unit]:
    """Read only the first entry of each unit: a walk through all would take twenty times longer.

    `shared` has the strings that dwz moved to another file.
    """
    found = sections(ownership)
    if "info" not in found:
        return
    data = {name: contents(binary, ownership, found[name]) for name in _NEEDED if name in found}
    if "line" in found and _names_dwo(data.get(name, b"") for name in ("str", "info")):
        data["line"] = contents(binary, ownership, found["line"])
    budget = sum(map(len, data.values()))
    # pyelftools trusts its input, so garbled bytes raise every kind of exception there.
    try:
        info = _parser(data, ownership)
        if shared is not None:
            info.supplementary_dwarfinfo = _parser({"str": shared}, ownership)
        for unit in _units(info, data, ownership.order):
            if (budget := budget - len(unit.code) - len(unit.variables)) < 0:
                raise Damage("its units overlap")
            yield unit
    except MemoryError:
        raise
    except Exception as error:
        raise Damage(f"its debug information cannot be read: {error}") from error


def may_be_split(binary: Binary, ownership: Ownership) -> bool:
    """A quick look, with no parsing. Every split unit has addresses, and names its file."""
    found = sections(ownership)
    naming = (contents(binary, ownership, found[name]) for name in ("str", "info") if name in found)
    return "addr" in found and _names_dwo(naming)


def _names_dwo(data: Iterable[bytes]) -> bool:
    return any(b".dwo\0" in each for each in data)


def contents(binary: Binary, ownership: Ownership, section: Section) -> bytes:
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
    if method not in (_ZLIB, _ZSTD) or not 0 < size <= _LARGEST_UNPACKED:
        raise Damage(f"{what} cannot be unpacked")
    try:
        return _unpacked(method, data[struct.calcsize(layout) :], size)
    except (zlib.error, zstd.ZstdError, EOFError) as error:
        raise Damage(f"{what} cannot be unpacked") from error


def _unpacked(method: int, data: bytes, size: int) -> bytes:
    if method == _ZLIB:
        return zlib.decompressobj().decompress(data, size)
    with zstd.ZstdFile(io.BytesIO(data)) as frames:  # linkers pack pieces in parallel
        return frames.read(size)


def _parser(data: Mapping[str, bytes], ownership: Ownership) -> Any:
    # It requires an argument for every section that it knows, and each release knows more.
    arguments: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    arguments["config"] = DwarfConfig(ownership.order == "<", "", struct.calcsize(ownership.word))
    for name, section in data.items():
        stream = io.BytesIO(section)
        arguments[f"debug_{name}_sec"] = DebugSectionDescriptor(stream, name, 0, len(section), 0)
    return DWARFInfo(**arguments)


def _units(info: Any, data: Mapping[str, bytes], order: str) -> Iterator[Unit]:
    @cache
    def old_address_tables() -> dict[int, bytes]:
        """Before DWARF 5 they have no header, and each ends where the next one starts."""
        bases = {_values(unit.get_top_DIE()).get(_OLD_ADDRESSES, 0) for unit in info.iter_CUs()}
        return {
            at: data["addr"][at:end] for at, end in pairwise([*sorted(bases), len(data["addr"])])
        }

    for unit in info.iter_CUs():
        entry = unit.get_top_DIE()
        values = _values(entry)
        starts = {"info": unit.cu_offset, "abbrev": unit["debug_abbrev_offset"]}
        if "DW_AT_stmt_list" in values:
            starts["line"] = int(values["DW_AT_stmt_list"])
        pointer = struct.Struct(order + {2: "H", 4: "I", 8: "Q"}[unit["address_size"]])
        name, split = _text(values, "DW_AT_name"), None
        if name == _MADE_AT_LINK_TIME:
            yield from _by_origin(info, unit, data["info"], pointer)
            yield Unit("", "", [], [], starts)
            continue
        if file := _text(values, "DW_AT_dwo_name", "DW_AT_GNU_dwo_name"):
            split = Split(unit.header.get("dwo_id") or values.get("DW_AT_GNU_dwo_id", 0), file)
            name = name or source_of(file, _line_files(info, unit)) or file
        own = data["info"][unit.cu_offset : unit.cu_offset + unit.size]
        table = _address_table(data, values, order, unit.structs.dwarf_format)
        if _OLD_ADDRESSES in values and "addr" in data:
            table = old_address_tables()[values[_OLD_ADDRESSES]]
        indexed = pointer.iter_unpack(table[: len(table) - len(table) % pointer.size])
        yield Unit(
            name,
            _text(values, "DW_AT_comp_dir"),
            list(_code(info, unit, entry.attributes)),
            [*_inline_addresses(own, pointer), *(at for (at,) in indexed)],
            starts,
            split,
        )


def _line_files(info: Any, unit: Any) -> Iterator[str]:
    """The files of a unit's line table, which stays in the program when the unit is split."""
    try:
        program = info.debug_line_sec and info.line_program_for_CU(unit)
    except (ELFError, KeyError):  # it takes the table's offsets to be as wide as the unit's
        return
    if not program:
        return
    folders = [b"", *program["include_directory"][program["version"] >= 5 :]]  # less the unit's own
    for file in program["file_entry"]:
        yield posixpath.join(text(folders[file.dir_index or 0]), text(file.name))


def _by_origin(info: Any, unit: Any, entries: bytes, pointer: struct.Struct) -> Iterator[Unit]:
    """Part what gcc compiled at link time. Each function and variable refers to its source."""
    found: dict[int, Unit] = {}
    at, end = unit.cu_die_offset, unit.cu_offset + unit.size
    while at < end:
        entry = DIE(unit, info.debug_info_sec.stream, at)
        at += entry.size
        if entry.tag not in ("DW_TAG_subprogram", "DW_TAG_variable"):
            continue
        if sibling := entry.attributes.get("DW_AT_sibling"):
            at = max(at, unit.cu_offset + sibling.value)
        code = list(_code(info, unit, entry.attributes))
        own = entries[entry.offset : at]
        variables = list(_inline_addresses(own, pointer))  # with a function's static ones
        if (code or variables) and (origin := _origin(info, unit, entry)):
            if origin.cu_offset not in found:
                values = _values(origin.get_top_DIE())
                name, folder = _text(values, "DW_AT_name"), _text(values, "DW_AT_comp_dir")
                found[origin.cu_offset] = Unit(name, folder, [], [], {})
            found[origin.cu_offset].code.extend(code)
            found[origin.cu_offset].variables.extend(variables)
    yield from (each for each in found.values() if each.name != _MADE_AT_LINK_TIME)


def _origin(info: Any, unit: Any, entry: Any) -> Any:
    for _ in range(_MOST_CLONES):
        reference = entry.attributes.get("DW_AT_abstract_origin")
        if reference is None or reference.form in ("DW_FORM_GNU_ref_alt", "DW_FORM_ref_sup4"):
            return None
        if reference.form == "DW_FORM_ref_addr":
            return info.get_CU_containing(reference.value)
        entry = DIE(unit, info.debug_info_sec.stream, unit.cu_offset + reference.value)
    return None


def _values(entry: Any) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in entry.attributes.items()}


def _text(values: Mapping[str, Any], *attributes: str) -> str:
    return next((text(v) for name in attributes if isinstance(v := values.get(name), bytes)), "")


def _code(info: Any, unit: Any, attributes: Mapping[str, Any]) -> Iterator[tuple[int, int]]:
    base = int(low.value) if (low := attributes.get("DW_AT_low_pc")) else 0
    if ranges := attributes.get("DW_AT_ranges"):
        base = int(_values(unit.get_top_DIE()).get("DW_AT_low_pc", 0))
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


def _address_table(
    data: Mapping[str, bytes], values: Mapping[str, Any], order: str, bits: int
) -> bytes:
    """The unit's share of .debug_addr, where clang and split units keep addresses in DWARF 5."""
    start = values.get("DW_AT_addr_base", 0)
    if start < 4 + bits // 8 or "addr" not in data:
        return b""
    layout = order + ("Q" if bits == 64 else "I")
    (length,) = struct.unpack_from(layout, data["addr"], start - 4 - bits // 8)
    return data["addr"][start : start - 4 + length]
