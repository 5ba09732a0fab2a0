"""Describe an ELF file for the scan: its sections, relocations, imports, roots and handlers."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from analyzers.elf import eh_frame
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
from analyzers.references import native, unwinding
from analyzers.references.processors.registers import signed
from analyzers.references.program import Pairs, Program, Scan
from analyzers.references.records import Import, Root, Unsupported
from analyzers.symbols.ownership import MappedSection, Ownership

_PROGBITS, _SYMTAB, _RELA, _NOBITS, _REL, _DYNSYM, _RELR = 1, 2, 4, 8, 9, 11, 19
_VERNEED, _VERSYM = 0x6FFFFFFE, 0x6FFFFFFF
_ARRAYS: dict[int, Root] = {14: "constructor", 15: "destructor", 16: "constructor"}  # by type
_CALLED: dict[str, Root] = {".init": "constructor", ".fini": "destructor"}
_LISTS: dict[str, Root] = {".ctors": "constructor", ".dtors": "destructor"}
_SHF_TLS, _STT_OBJECT, _STT_FUNC, _STT_TLS = 0x400, 1, 2, 6
_HANDLERS = ".gcc_except_table"
_STUBS = (".plt", ".iplt")
_GOTS = (".got", ".igot")
_NOT_DATA = (".eh_frame", ".interp", _HANDLERS, ".ARM.extab", ".sframe", *_GOTS)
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


def scan(binary: Binary, ownership: Ownership, is_whole: bool) -> Scan:
    image = read_image(binary)
    if image.is_object:
        raise Unsupported("it is not linked yet")
    native.require(image.arch if image.order == "<" else f"big-endian {image.arch}")
    (entry,) = binary.record(f"<{image.word}", 24, "the ELF header")
    program = _program(binary, image, entry)
    found = native.scan(binary, program, ownership, is_whole)
    if not is_whole:
        return found
    for function, address in _unwinding(binary, image, program):
        found.pairs.add(function, program.slots.get(address, address))
    roots = list(_roots(binary, image, program, entry))
    for area in program.data:
        # Code finds a section with such a name by the linker's __start_ and __stop_, and walks it.
        if area.name.isidentifier():
            roots += [(area.address + at, "kept section") for at, _ in found.places.spans(area)]
    return found._replace(roots=roots)


def _program(binary: Binary, image: Image, entry: int) -> Program:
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
    base = got.address if got else 0
    if image.arch.startswith("riscv"):
        base = next((s.value for n, s in _marks(binary, image, b"__global_pointer$\0")), 0)
    return Program(
        image.arch,
        image.word,
        is_fixed,
        [_area(one) for one in code if not one.claim.name.startswith(_STUBS)],
        [_area(one) for one in data],
        pointers,
        imports,
        [_area(one) for one in code if one.claim.name.startswith(_STUBS)],
        slots,
        base,
        [_area(one) for one in loaded if one.claim.name == _HANDLERS],
        _modes(binary, image, entry) if image.arch == "arm" else (),
    )


def _marks(binary: Binary, image: Image, prefix: bytes) -> Iterator[tuple[bytes, _Symbol]]:
    """Yield the symbols whose names start so, each with the byte of its name after that."""
    table = image.first(_SYMTAB)
    names = _contents(binary, image.sections.get(table.link) if table else None)
    for symbol in _symbols(binary, image, _SYMTAB):
        if symbol.section and names.startswith(prefix, symbol.name_at):
            yield names[(at := symbol.name_at + len(prefix)) : at + 1], symbol


def _modes(binary: Binary, image: Image, entry: int) -> list[tuple[int, str]]:
    """The assembler marks each change. In a stripped file, the addresses of functions tell."""
    loaded = {one.number for one in image.sections.values() if one.flags & SHF_ALLOC}
    marks = {
        symbol.value: letter.decode()
        for letter, symbol in _marks(binary, image, b"$")
        if letter in (b"a", b"t", b"d") and symbol.section in loaded
    }
    symbols = [*_symbols(binary, image, _SYMTAB), *_symbols(binary, image, _DYNSYM)]
    if marks:  # a section that has only data gets no mark
        variables = (
            one for one in symbols if one.section in loaded and one.info & 15 == _STT_OBJECT
        )
        return sorted(({one.value: "d" for one in variables} | marks).items())
    functions = [one.value for one in symbols if one.section and one.info & 15 == _STT_FUNC]
    functions += [entry] if entry or not functions else []
    marks = {address & ~1: "at"[address & 1] for address in functions}
    return [(0, marks[min(marks)]), *sorted(marks.items())]


def _roots(
    binary: Binary, image: Image, program: Program, entry: int
) -> Iterator[tuple[int, Root]]:
    if entry:
        yield entry, "entry point"
    relocated = dict(program.pointers)
    for one in image.sections.values():
        name = one.claim.name
        if kind := _ARRAYS.get(one.type) or _LISTS.get(name):
            yield from ((relocated.get(at, word), kind) for at, word in _words(binary, image, one))
        elif name in _CALLED:
            yield one.address, _CALLED[name]
    for symbol in _symbols(binary, image, _DYNSYM):
        is_copy = symbol.value in program.imports  # of a library's variable
        if symbol.section and symbol.info >> 4 and symbol.info & 15 != _STT_TLS and not is_copy:
            yield symbol.value, "export"
    for area in (*program.code, *program.data) if image.arch == "arm" else ():
        # A microcontroller starts from a table that holds its stack, then its entry point.
        if area.size >= 8 and entry and binary.record("<4xI", area.offset, area.name)[0] == entry:
            yield area.address, "kept section"


def _unwinding(binary: Binary, image: Image, program: Program) -> Iterator[tuple[int, int]]:
    """Yield each function with its personality routine, its table, and the types it catches."""
    section = image.named(_HANDLERS)
    table, base = _contents(binary, section), section.address if section else 0
    if frames := image.named(".eh_frame"):
        for function, routine, at in eh_frame.handlers(binary, _area(frames), "<", image.word):
            yield from ((function, address) for address in (routine, at) if address)
            for address in unwinding.caught(table, base, at - base, image.word):
                yield function, address
    if (index := image.named(".ARM.exidx")) and (more := image.named(".ARM.extab")):
        records, words = dict(_words(binary, image, more)), list(_words(binary, image, index))
        for (at, start), (_, record) in zip(words[::2], words[1::2], strict=False):
            place = at + 4 + signed(record, 31)
            if not record >> 31 and not records.get(place, -1) >> 31:
                yield at + signed(start, 31), place + signed(records[place], 31)


def _contents(binary: Binary, section: Section | None) -> bytes:
    return binary.read(*section.claim[1:3], section.claim.name) if section else b""


def _area(section: Section) -> MappedSection:
    return MappedSection.of(section.claim, section.address)


def _words(binary: Binary, image: Image, section: Section) -> Iterator[tuple[int, int]]:
    """Yield the address and value of each word."""
    step, (name, offset, size, _) = struct.calcsize(image.word), section.claim
    for index, (value,) in enumerate(binary.table(f"<{image.word}", offset, size // step, name)):
        yield section.address + index * step, value


def _symbols(binary: Binary, image: Image, type: int) -> Iterator[_Symbol]:
    if not (table := image.first(type)):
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
        table = image.first(_DYNSYM)
        self._is_wide, self._table = image.word == "Q", _contents(binary, table)
        self._names = _contents(binary, image.sections.get(table.link) if table else None)
        self._versions = _contents(binary, image.first(_VERSYM))
        self._libraries = _libraries(_contents(binary, image.first(_VERNEED)), self._names)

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
