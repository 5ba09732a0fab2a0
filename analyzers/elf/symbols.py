"""Charge the symbols of an ELF file their bodies, table entries, names and relocations."""

import struct
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from analyzers.elf import eh_frame
from analyzers.elf.tables import Image, Section, read_image
from analyzers.go import symbols as go_symbols
from analyzers.reading.binary import Binary, Damage, name_at
from analyzers.symbols import known
from analyzers.symbols.known import Known
from analyzers.symbols.ownership import (
    NO_OWNER,
    MappedSection,
    Ownership,
    TableEntries,
    synthetic_address,
)

_SHT_SYMTAB, _SHT_RELA, _SHT_REL, _SHT_DYNSYM, _SHT_SYMTAB_SHNDX = 2, 4, 9, 11, 18
_SHT_GNU_HASH, _SHT_VERSYM, _SHT_ARM_EXIDX = 0x6FFFFFF6, 0x6FFFFFFF, 0x70000001
_SHF_ALLOC, _SHF_EXECINSTR, _SHF_TLS, _SHF_COMPRESSED = 2, 4, 0x400, 0x800
_NOTYPE, _OBJECT, _FUNC, _SECTION, _FILE, _TLS = 0, 1, 2, 3, 4, 6
_SHN_RESERVED, _SHN_XINDEX = 0xFF00, 0xFFFF
_BINDING_RANKS = {1: 0, 2: 1}  # global, then weak, then local
_LABELS = ("$", ".L")  # the assembler's own

_Entry = tuple[int, int, int, int, int]  # its name's place, its kind, section, value and size


class _SymbolTable(NamedTuple):
    """The owner and the address of each symbol, for relocations to refer to."""

    owners: list[int]
    addresses: list[int]


class _Relocation(NamedTuple):
    offset: int
    size: int
    place: int  # the address that it changes
    symbol: int  # the owner of the symbol that it names
    target: int


def layout(binary: Binary) -> Ownership:
    image = read_image(binary)
    return _layout(image, _addresses(image))


def defined(binary: Binary) -> Ownership:
    """Only what the symbol table of a debug file says of the loaded sections."""
    image = read_image(binary)
    bases = _addresses(image)
    ownership = _layout(image, bases)
    if table := image.first(_SHT_SYMTAB):
        _read_table(binary, image, table, bases, ownership, {})
    ownership.starts = {
        at: owner
        for at, owner in ownership.starts.items()
        if (area := ownership.area_at(at)) and area.memory_size
    }
    return ownership


def _layout(image: Image, bases: dict[int, int]) -> Ownership:
    areas = (MappedSection.of(image.sections[index].claim, at) for index, at in bases.items())
    ownership = Ownership(areas, image.order, image.word)
    ownership.compressed = {
        s.claim.name for s in image.sections.values() if s.flags & _SHF_COMPRESSED
    }
    ownership.has_addresses = not image.is_object
    return ownership


def read(binary: Binary, from_debug_file: Sequence[Known] = ()) -> Ownership:
    image = read_image(binary)
    bases = _addresses(image)
    ownership = _layout(image, bases)
    known.add(ownership, from_debug_file)
    without_body: dict[str, int] = {}  # imports and marks
    tables: dict[int, _SymbolTable] = {}
    for kind in (_SHT_SYMTAB, _SHT_DYNSYM):
        if table := image.first(kind):
            with binary.noting_damage():
                tables[table.number] = _read_table(
                    binary, image, table, bases, ownership, without_body
                )
                _charge_versions_and_hashes(
                    binary, image, table, tables[table.number].owners, ownership
                )
    if image.named(".go.buildinfo") or image.named(".gopclntab"):
        go_symbols.read(binary, ownership)
    relocations: list[_Relocation] = []
    with binary.noting_damage():
        relocations.extend(_relocations(binary, image, bases, tables))
    with binary.noting_damage():
        _charge_unwinding(binary, image, bases, relocations, ownership)
    owner_at = ownership.charge_bodies()
    for offset, size, place, symbol, _ in relocations:
        ownership.charge(owner_at(place) or (NO_OWNER if image.is_object else symbol), offset, size)
    return ownership


def _addresses(image: Image) -> dict[int, int]:
    """Place each section. Those of an object, .tbss and overlays would lie on top of others."""
    bases, reached = {}, 0
    for one in sorted(image.sections.values(), key=lambda one: one.address):
        is_empty_tls = one.flags & _SHF_TLS and not one.claim.size
        if image.is_object or not one.flags & _SHF_ALLOC or is_empty_tls or one.address < reached:
            bases[one.number] = synthetic_address(one.number)
        else:
            bases[one.number], reached = one.address, one.address + one.claim.memory_size
    return bases


def _entries(binary: Binary, image: Image, table: Section) -> list[_Entry]:
    what, step = "a symbol table", 24 if image.word == "Q" else 16
    layout = image.order + ("IBxHQQ" if image.word == "Q" else "IIIBxH")
    records = binary.table(layout, table.claim.offset, table.claim.size // step, what)
    if image.word == "Q":
        return list(records)
    return [(at, info, index, value, size) for at, value, size, info, index in records]


def _read_table(
    binary: Binary,
    image: Image,
    table: Section,
    bases: dict[int, int],
    ownership: Ownership,
    without_body: dict[str, int],
) -> _SymbolTable:
    if table.link not in image.sections:
        raise Damage("a symbol table has no table of names")
    _, strings_at, strings_size, _ = image.sections[table.link].claim
    strings = binary.read(strings_at, strings_size, "a table of names")
    entries = _entries(binary, image, table)
    addresses, sections = _locate(binary, image, bases, entries)
    owners, starts = [NO_OWNER] * len(entries), ownership.starts
    # Of several names for one place, one with a size comes first, then the most widely visible.
    ranks = [_BINDING_RANKS.get(info >> 4, 2) + 3 * (not size) for _, info, _, _, size in entries]
    for number in sorted(range(1, len(entries)), key=ranks.__getitem__):
        at, info, _, _, size = entries[number]
        section, address = sections[number], addresses[number]
        if not at or (kind := info & 15) in (_SECTION, _FILE):
            continue
        if not (owner := starts.get(address, NO_OWNER) if section else NO_OWNER):
            name = name_at(strings, at)[0]
            if "@" in name and not name.startswith("?"):
                name = name.partition("@")[0] or name  # less its version
            if section and (size or _extends_to_next_symbol(name, kind, section)):
                owner = ownership.symbol(name, address, size)
            elif not name.startswith(_LABELS):
                owner = without_body[name] = without_body.get(name) or ownership.owner(name)
                if section:
                    ownership.end_symbols_at(address)
        owners[number] = owner
    ownership.charge_entries(owners, table.claim.offset, 24 if image.word == "Q" else 16)
    ownership.charge_table(_names(strings, strings_at, [entry[0] for entry in entries], owners))
    sources = (
        [at for at, info, _, _, _ in entries if info == _FILE and at] if image.is_object else []
    )
    if len(sources) == 1:
        ownership.sources = dict.fromkeys(filter(None, owners), name_at(strings, sources[0])[0])
    return _SymbolTable(owners, addresses)


def _names(strings: bytes, offset: int, places: list[int], owners: list[int]) -> TableEntries:
    """A name that is stored as the end of a longer one is charged nothing."""
    owner_at = dict(compress(zip(places, owners, strict=True), owners))
    offsets, sizes, kept, end = [], [], [], 0
    for at in sorted(owner_at):
        if at >= end:
            if not (end := strings.find(0, at) + 1):
                break
            offsets.append(offset + at)
            sizes.append(end - at)
            kept.append(owner_at[at])
    return TableEntries(offsets, sizes, kept)


def _locate(
    binary: Binary, image: Image, bases: dict[int, int], entries: list[_Entry]
) -> tuple[list[int], list[Section | None]]:
    """List each symbol's address, and its section if it lies within one."""
    listed, is_arm = image.sections, image.arch == "arm"
    tls = min((one.address for one in listed.values() if one.flags & _SHF_TLS), default=0)
    places = {
        number: (one, one.address, one.claim.size or one.claim.memory_size, bases[number])
        for number, one in listed.items()
        if number
    }
    wide: list[int] = []
    if more := image.first(_SHT_SYMTAB_SHNDX):
        _, offset, size, _ = more.claim
        wide = [n for (n,) in binary.table(f"{image.order}I", offset, size // 4, "a symbol table")]
    addresses, is_linked = [0] * len(entries), not image.is_object
    sections: list[Section | None] = [None] * len(entries)
    for number, (_, info, index, value, _) in enumerate(entries):
        if index >= _SHN_RESERVED:
            index = wide[number] if index == _SHN_XINDEX and number < len(wide) else 0
        if index in places:
            section, start, size, base = places[index]
            if is_arm and info & 15 == _FUNC:
                value &= ~1  # the bit means Thumb
            if is_linked:
                value -= start - tls if info & 15 == _TLS else start
            addresses[number] = base + value
            if 0 <= value < size:
                sections[number] = section
    return addresses, sections


def _extends_to_next_symbol(name: str, kind: int, section: Section) -> bool:
    """Tell whether a symbol with no size is code or data from an assembler, not a linker's mark."""
    if name.startswith(_LABELS) or name in go_symbols.SECTION_MARKERS:
        return False
    if section.flags & _SHF_EXECINSTR:
        return kind != _NOTYPE or not name.startswith(("__start_", "__stop_"))
    if name.startswith("_binary_"):  # as objcopy embeds a file
        return name.endswith("_start")
    return kind == _OBJECT and not name.startswith("_")


def _charge_versions_and_hashes(
    binary: Binary, image: Image, table: Section, owners: list[int], ownership: Ownership
) -> None:
    """Charge the tables that have an entry for each dynamic symbol: its version and its hash."""
    for kind, step in ((_SHT_VERSYM, 2), (_SHT_GNU_HASH, 4)):
        if (found := image.first(kind)) and found.link == table.number:
            _, offset, size, _ = found.claim
            own = owners
            if kind == _SHT_GNU_HASH:
                buckets, skipped, words = binary.record(f"{image.order}3I", offset, "a hash table")
                head = 16 + words * struct.calcsize(image.word) + 4 * buckets
                own, offset, size = owners[skipped:], offset + head, size - head
            ownership.charge_entries(own[: max(size, 0) // step], offset, step)


def _relocations(
    binary: Binary, image: Image, bases: dict[int, int], tables: dict[int, _SymbolTable]
) -> Iterator[_Relocation]:
    shift = 32 if image.word == "Q" else 8
    budget = binary.size
    for one in image.sections.values():
        if one.type not in (_SHT_REL, _SHT_RELA):
            continue
        if (budget := budget - one.claim.size) < 0:
            raise Damage("its relocation tables overlap")
        layout = f"{image.order}2{image.word}" + image.word.lower() * (one.type == _SHT_RELA)
        step = struct.calcsize(layout)
        base = bases.get(one.info, 0) if image.is_object else 0
        owners, addresses = tables.get(one.link) or _SymbolTable([], [])
        offset = one.claim.offset
        for place, info, *addend in binary.table(layout, offset, one.claim.size // step, "a table"):
            # MIPS64 keeps the symbol in the first four bytes, whatever the byte order.
            is_swapped = image.arch == "mips64" and image.order == "<"
            number = info & 0xFFFFFFFF if is_swapped else info >> shift
            owner, at = (
                (owners[number], addresses[number]) if number < len(owners) else (NO_OWNER, 0)
            )
            yield _Relocation(offset, step, base + place, owner, at + sum(addend))
            offset += step


def _charge_unwinding(
    binary: Binary,
    image: Image,
    bases: dict[int, int],
    relocations: list[_Relocation],
    ownership: Ownership,
) -> None:
    targets = {one.place: one.target for one in relocations} if image.is_object else None
    if frames := image.named(".eh_frame"):
        area = MappedSection.of(frames.claim, bases[frames.number])
        eh_frame.charge(binary, ownership, area, targets)
    if index := image.named(".eh_frame_hdr"):
        eh_frame.charge_index(binary, ownership, MappedSection.of(index.claim, index.address))
    if image.arch == "arm" and not image.is_object and (index := image.first(_SHT_ARM_EXIDX)):
        eh_frame.charge_arm_index(binary, ownership, MappedSection.of(index.claim, index.address))
