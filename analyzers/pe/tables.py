"""Read the tables of PE images, and of the COFF objects that share some of them."""

import struct
from base64 import b64decode
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from analyzers.magic import COFF_MACHINES, is_big_coff
from analyzers.reading.binary import Binary, Damage, text
from analyzers.report import Dependency, DependencyKind

# The numbers of data directories.
EXPORTS, IMPORTS, EXCEPTIONS, SIGNATURE, LOAD_CONFIG, DELAY_IMPORTS = 0, 1, 3, 4, 10, 13
SECTION_HEADER_SIZE = 40

_PE32, _PE32_PLUS = 0x10B, 0x20B
_API_SETS = ("api-ms-", "ext-ms-")
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


class Header(NamedTuple):
    """The COFF header."""

    machine: int
    section_count: int
    symbols_at: int
    symbol_count: int
    flags: int
    sections_at: int
    symbol_size: int = 18

    @property
    def arch(self) -> str:
        return COFF_MACHINES.get(self.machine, f"machine_{self.machine}")

    @property
    def strings_at(self) -> int:
        return self.symbols_at + self.symbol_count * self.symbol_size


class Section(NamedTuple):
    name: str
    memory_size: int
    address: int  # relative to the image's base, like every address in this module
    size: int
    offset: int
    relocations_at: int
    relocation_count: int
    flags: int


class Image(NamedTuple):
    """The headers of a program or a DLL."""

    header: Header
    word: str  # the struct code of a pointer
    base: int
    headers_size: int
    dll_flags: int  # DllCharacteristics: ASLR, NX, control flow guard
    directories: dict[int, tuple[int, int]]  # the address and size of those in use, by number
    sections: list[Section]  # in the order of their addresses

    def locate(self, address: int, what: str) -> tuple[int, int]:
        """Return the file offset of an address, and that of the end of its section."""
        index = bisect_right(self.sections, address, key=lambda section: section.address)
        if index and address - (found := self.sections[index - 1]).address < found.size:
            return found.offset + address - found.address, found.offset + found.size
        raise Damage(f"{what} points outside every section")


def kind(library: str, is_delayed: bool, has_ordinals: bool) -> DependencyKind:
    if is_delayed:
        return "delay_import"
    if is_api_set(library):
        return "api_set"
    return "ordinal_import" if has_ordinals else "import"


def is_api_set(library: str) -> bool:
    """Tell whether Windows maps this name to a library of its own, so that no file has it."""
    return library.lower().startswith(_API_SETS)


def image(binary: Binary) -> Image:
    (signature_at,) = binary.record("<I", 60, "the DOS header")
    if binary.read(signature_at, 4, "the PE signature") != b"PE\0\0":
        raise Damage("the PE signature is missing")
    header = _header(binary, signature_at + 4)
    optional_at, what = signature_at + 24, "the optional header"
    magic, headers_size, dll_flags = binary.record("<H58xI6xH", optional_at, what)
    if magic not in (_PE32, _PE32_PLUS):
        raise Damage(f"{what} is neither PE32 nor PE32+")
    word, layout = ("I", "<28xI60xI") if magic == _PE32 else ("Q", "<24xQ76xI")
    base, total = binary.record(layout, optional_at, what)
    table = binary.table("<II", optional_at + struct.calcsize(layout), min(total, 16), what)
    directories = {number: (at, size) for number, (at, size) in enumerate(table) if at}
    listed = sorted(sections(binary, header), key=lambda section: section.address)
    return Image(header, word, base, headers_size, dll_flags, directories, listed)


def object_header(binary: Binary) -> Header:
    if not is_big_coff(binary.read(0, 28, "the COFF header")):
        return _header(binary, 0)
    machine, count, symbols_at, symbols = binary.record("<6xH36xIII", 0, "the COFF header")
    return Header(machine, count, symbols_at, symbols, 0, 56, 20)


def _header(binary: Binary, offset: int) -> Header:
    machine, count, symbols_at, symbols, optional_size, flags = binary.record(
        "<HH4xIIHH", offset, "the COFF header"
    )
    return Header(machine, count, symbols_at, symbols, flags, offset + 20 + optional_size)


def sections(binary: Binary, header: Header) -> list[Section]:
    table = binary.table(
        "<8s5I4xH2xI", header.sections_at, header.section_count, "a section header"
    )
    return [
        Section(_section_name(binary, header, name) or f"[section {index}]", *fields)
        for index, (name, *fields) in enumerate(table, 1)
    ]


def _section_name(binary: Binary, header: Header, field: bytes) -> str:
    name = field.partition(b"\0")[0]
    if name.startswith(b"/") and name[1:].isdigit():  # it points into the string table
        at = int(name[1:])
    elif name.startswith(b"//") and not name.strip(_BASE64):  # and does so past seven digits
        at = int.from_bytes(b64decode(name[2:].rjust(8, b"A")), "big")
    else:
        return text(name)
    if header.symbols_at:
        with binary.noting_damage():
            end = header.strings_at + strings_size(binary, header)
            return binary.string(header.strings_at + at, end, "a section's name")
    return ""


def strings_size(binary: Binary, header: Header) -> int:
    size: int = binary.record("<I", header.strings_at, "the symbol table")[0]
    return max(size, 4)


def string_at(binary: Binary, image: Image, address: int, what: str) -> str:
    return binary.string(*image.locate(address, what), what)


def libraries(binary: Binary, image: Image) -> list[Dependency]:
    """List the libraries that are loaded with the image, then those loaded on first use.

    They are in the summary of every build, which cannot wait the 0.5 s that lief takes to load.
    """
    # GNU linkers may give one library several descriptors, and one with ordinals decides.
    has_ordinals: dict[tuple[str, bool], bool] = {}
    by_ordinal = 1 << 8 * struct.calcsize(image.word) - 1
    budget = binary.size // 4
    for delayed, name_at, entries_at in _descriptors(binary, image):
        entries = [e for (e,) in _records(binary, image, entries_at, f"<{image.word}", 0)]
        if (budget := budget - len(entries)) < 0:
            raise Damage("its import tables overlap")
        key = string_at(binary, image, name_at, "an import table"), delayed
        has_ordinals[key] = has_ordinals.get(key) or any(entry & by_ordinal for entry in entries)
    return [Dependency(key[0], kind(*key, ordinals)) for key, ordinals in has_ordinals.items()]


def _descriptors(binary: Binary, image: Image) -> Iterator[tuple[bool, int, int]]:
    """Yield whether each library is delayed, and the addresses of its name and its entries."""
    address, _ = image.directories.get(IMPORTS, (0, 0))
    for lookup_at, name_at, slots_at in _records(binary, image, address, "<I8xII", 1):
        yield False, name_at, lookup_at or slots_at
    address, _ = image.directories.get(DELAY_IMPORTS, (0, 0))
    for name_at, lookup_at in _records(binary, image, address, "<4xI8xI12x", 0):
        yield True, name_at, lookup_at


def _records(
    binary: Binary, image: Image, address: int, layout: str, last_if_zero: int
) -> Iterator[tuple[Any, ...]]:
    """Yield the records of an import table, which ends where one of its fields is zero."""
    if not address:
        return
    what = "an import table"
    for offset in range(*image.locate(address, what), struct.calcsize(layout)):
        fields = binary.record(layout, offset, what)
        if not fields[last_if_zero]:
            return
        yield fields
    raise Damage(f"{what} has no end")


def exports(binary: Binary, image: Image) -> list[tuple[str, int]]:
    """List the name and address of each export. One that has only an ordinal is named "#7".

    The summary of a build names the symbol that grew most, so this does without lief too.
    """
    if EXPORTS not in image.directories:
        return []
    what = "the export table"

    def column(code: str, address: int, count: int) -> list[int]:
        at = image.locate(address, what)[0] if count else 0
        return [value for (value,) in binary.table(f"<{code}", at, count, what)]

    start, _ = image.locate(image.directories[EXPORTS][0], what)
    first, count, named, addresses_at, names_at, slots_at = binary.record("<16x6I", start, what)
    names = dict(zip(column("H", slots_at, named), column("I", names_at, named), strict=True))
    return [
        (string_at(binary, image, names[slot], what) if slot in names else f"#{first + slot}", at)
        for slot, at in enumerate(column("I", addresses_at, count))
        if at
    ]
