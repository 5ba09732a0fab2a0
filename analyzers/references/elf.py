"""Read what the scan needs of an ELF file: its kinds of section, relocations and roots."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from analyzers.elf.tables import (
    ET_EXEC,
    SHF_ALLOC,
    SHF_EXECINSTR,
    Image,
    Section,
    read_header,
    read_image,
)
from analyzers.reading.binary import Binary, Damage, name_at
from analyzers.references.program import Pairs, Program, Starts
from analyzers.references.records import Import, Root, Unsupported
from analyzers.symbols.ownership import MappedSection

_PROGBITS, _RELA, _NOBITS, _REL, _DYNSYM, _RELR = 1, 4, 8, 9, 11, 19
_VERNEED, _VERSYM = 0x6FFFFFFE, 0x6FFFFFFF
_ARRAYS: dict[int, Root] = {14: "constructor", 15: "destructor", 16: "constructor"}  # by type
_CALLED: dict[str, Root] = {".init": "constructor", ".fini": "destructor"}
_LISTS: dict[str, Root] = {".ctors": "constructor", ".dtors": "destructor"}
_SHF_TLS, _STT_TLS = 0x400, 6
_STUBS = (".plt", ".iplt")
_GOTS = (".got", ".igot")
_NOT_DATA = (".eh_frame", ".interp", ".gcc_except_table", ".ARM.extab", ".sframe", *_GOTS)
_MOST_VERSIONS = 1 << 15  # a symbol has 15 bits for the number of its version
# The types of relocation that add the load address (the second, then calls it), and that of a copy.
_TYPES = {
    "x86_64": (8, 37, 5),
    "x86": (8, 42, 5),
    "aarch64": (1027, 1032, 1024),
    "arm": (23, 160, 20),
    "riscv32": (3, 58, 4),
    "riscv64": (3, 58, 4),
}


class _Symbol(NamedTuple):
    name_at: int
    info: int
    section: int
    value: int


def program(binary: Binary) -> Program:
    image = read_image(binary)
    if image.is_object:
        raise Unsupported("it is not linked yet")
    if image.arch not in _TYPES or image.order != "<":
        order = "" if image.order == "<" else "big-endian "
        raise Unsupported(f"code for {order}{image.arch} cannot be scanned")
    loaded = [one for one in image.sections.values() if one.flags & SHF_ALLOC]
    code = [one for one in loaded if one.flags & SHF_EXECINSTR and one.claim.size]
    if not code:
        raise Unsupported("it has no section of code")
    data = [
        one
        for one in loaded
        if one.type in (_PROGBITS, _NOBITS, *_ARRAYS)
        and not one.flags & SHF_EXECINSTR
        and not one.claim.name.startswith(_NOT_DATA)
        and (one.claim.size or not one.flags & _SHF_TLS)
    ]
    is_fixed = read_header(binary).type == ET_EXEC
    gots = [one for one in loaded if one.claim.name.startswith(_GOTS)]
    slots = {at: value for got in gots for at, value in _words(binary, image, got)}
    pointers, imports = Pairs(), {}
    for place, target in _relocated(binary, image, loaded):
        if isinstance(target, Import):
            imports[place] = target
            slots.pop(place, None)
        elif place in slots:
            slots[place] = target
        else:
            pointers.add(place, target)
    got = image.named(".got.plt") or image.named(".got")
    return Program(
        image.arch,
        is_fixed,
        [_area(one) for one in code if not one.claim.name.startswith(_STUBS)],
        [_area(one) for one in data],
        [_area(one) for one in code if one.claim.name.startswith(_STUBS)],
        pointers,
        slots,
        imports,
        got.address if got else 0,
    )


def starts(binary: Binary, program: Program) -> Starts:
    image = read_image(binary)
    (entry,) = binary.record(f"<{image.word}", 24, "the ELF header")
    roots: list[tuple[int, Root]] = [(entry, "entry point")] if entry else []
    relocated = dict(program.pointers)
    for one in image.sections.values():
        name = one.claim.name
        if kind := _ARRAYS.get(one.type) or _LISTS.get(name):
            roots += [(relocated.get(at, value), kind) for at, value in _words(binary, image, one)]
        elif name in _CALLED:
            roots.append((one.address, _CALLED[name]))
    roots += [
        (one.value, "export")
        for one in _dynamic_symbols(binary, image)
        if one.section and one.info >> 4 and one.info & 15 != _STT_TLS
        if one.value not in program.imports  # a copy of a library's variable
    ]
    return Starts(roots, Pairs())


def _area(section: Section) -> MappedSection:
    return MappedSection.of(section.claim, section.address)


def _words(binary: Binary, image: Image, section: Section) -> Iterator[tuple[int, int]]:
    """Yield the address and value of each word."""
    step, (name, offset, size, _) = struct.calcsize(image.word), section.claim
    for index, (value,) in enumerate(binary.table(f"<{image.word}", offset, size // step, name)):
        yield section.address + index * step, value


def _dynamic_symbols(binary: Binary, image: Image) -> Iterator[_Symbol]:
    if not (table := image.first(_DYNSYM)):
        return iter(())
    name, offset, size, _ = table.claim
    if image.word == "Q":
        return map(_Symbol._make, binary.table("<IBxHQ8x", offset, size // 24, name))
    records = binary.table("<II4xBxH", offset, size // 16, name)
    return (_Symbol(at, info, section, value) for at, value, info, section in records)


def _relocated(
    binary: Binary, image: Image, loaded: list[Section]
) -> Iterator[tuple[int, int | Import]]:
    """Yield each place that the loader fills in, and what with."""
    word, step = image.word, struct.calcsize(image.word)
    *relative, copy = _TYPES[image.arch]
    symbols = _Imports(binary, image)
    stored = _Stored(binary, loaded, step)
    shift, budget = 32 if word == "Q" else 8, binary.size
    for table in loaded:
        name, offset, size, _ = table.claim
        if table.type in (_REL, _RELA, _RELR) and (budget := budget - size) < 0:
            raise Damage("its relocation tables overlap")
        if table.type == _RELR:
            yield from ((at, stored.at(at)) for at in _unpacked(binary, image, table))
        elif table.type in (_REL, _RELA):
            layout = f"<{2 + (table.type == _RELA)}{word}"
            count = size // struct.calcsize(layout)
            for place, info, *addend in binary.table(layout, offset, count, name):
                if info in relative:
                    yield place, addend[0] if addend else stored.at(place)
                elif symbol := symbols.get(number := info >> shift):
                    if not symbol.section or info - (number << shift) == copy:
                        yield place, symbols.imported(number, symbol)
                    elif symbol.info & 15 != _STT_TLS:
                        yield place, symbol.value


def _unpacked(binary: Binary, image: Image, table: Section) -> Iterator[int]:
    """A RELR table holds an address, then bitmaps for the words that follow it."""
    step, following = struct.calcsize(image.word), 0
    for _, entry in _words(binary, image, table):
        if entry & 1:
            bits = range(1, entry.bit_length())
            yield from (following + (bit - 1) * step for bit in bits if entry >> bit & 1)
            following += (8 * step - 1) * step
        else:
            yield entry
            following = entry + step


class _Stored:
    """The words that the file holds at addresses. They are asked for section by section."""

    def __init__(self, binary: Binary, sections: list[Section], step: int) -> None:
        self._binary, self._sections, self._step = binary, sections, step
        self._base, self._data = 0, b""
        self._read: dict[int, bytes] = {}

    def at(self, address: int) -> int:
        if not 0 <= address - self._base < len(self._data):
            holds = (one for one in self._sections if 0 <= address - one.address < one.claim.size)
            if not (one := next(holds, None)):
                return 0
            if one.number not in self._read:
                name, offset, size, _ = one.claim
                self._read[one.number] = self._binary.read(offset, size, name)
            self._base, self._data = one.address, self._read[one.number]
        at = address - self._base
        return int.from_bytes(self._data[at : at + self._step], "little")


class _Imports:
    """The dynamic symbols, each read when it is asked for: few of a large table are."""

    def __init__(self, binary: Binary, image: Image) -> None:
        def contents(section: Section | None) -> bytes:
            return binary.read(*section.claim[1:3], section.claim.name) if section else b""

        table = image.first(_DYNSYM)
        self._is_wide, self._table = image.word == "Q", contents(table)
        self._names = contents(image.sections.get(table.link) if table else None)
        self._versions = contents(image.first(_VERSYM))
        self._libraries = _libraries(contents(image.first(_VERNEED)), self._names)

    def get(self, number: int) -> _Symbol | None:
        at = number * (24 if self._is_wide else 16)
        if not number or at + 16 > len(self._table):
            return None
        if self._is_wide:
            return _Symbol._make(struct.unpack_from("<IBxHQ", self._table, at))
        name, value, info, section = struct.unpack_from("<II4xBxH", self._table, at)
        return _Symbol(name, info, section, value)

    def imported(self, number: int, symbol: _Symbol) -> Import:
        version = int.from_bytes(self._versions[2 * number : 2 * number + 2], "little") & 0x7FFF
        return Import(self._libraries.get(version, ""), name_at(self._names, symbol.name_at)[0])


def _libraries(needs: bytes, names: bytes) -> dict[int, str]:
    """The library of each needed version, by the number that symbols use for it."""
    found, at, budget = {}, 0, _MOST_VERSIONS
    while at + 16 <= len(needs):
        count, library, step, following = struct.unpack_from("<2xHIII", needs, at)
        if (budget := budget - count - 1) < 0:
            raise Damage("the list of needed versions has no end")
        entry = at
        for _ in range(count):
            if (entry := entry + step) + 16 <= len(needs):
                number, step = struct.unpack_from("<6xH4xI", needs, entry)
                found[number & 0x7FFF] = name_at(names, library)[0]
        at += following or len(needs)
    return found
