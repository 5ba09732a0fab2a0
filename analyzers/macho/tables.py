"""Read the headers and load commands of Mach-O files, and the slices of fat ones."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from analyzers.magic import MACHO, is_fat
from analyzers.reading.binary import Binary, Damage, text
from analyzers.report import DependencyKind

OBJECT, EXECUTABLE = 1, 2  # file types
SYMTAB, DYSYMTAB, CODE_SIGNATURE, FUNCTION_STARTS = 0x2, 0xB, 0x1D, 0x26  # load commands

_SEGMENTS = {0x1: "I", 0x19: "Q"}
_RPATH = 0x8000001C
DYLIBS: dict[int, DependencyKind] = {
    0xC: "dylib",
    0x20: "lazy_dylib",
    0x80000018: "weak_dylib",
    0x8000001F: "reexported_dylib",
    0x80000023: "upward_dylib",
}
_CPUS = {
    7: "x86",
    12: "arm",
    18: "ppc",
    0x1000007: "x86_64",
    0x100000C: "aarch64",
    0x1000012: "ppc64",
    0x200000C: "arm64_32",
}
_VARIANTS = {
    (12, 9): "armv7",
    (12, 11): "armv7s",
    (0x1000007, 8): "x86_64h",
    (0x100000C, 2): "arm64e",
}
_ZERO_FILLED = (0x1, 0xC, 0x12)


class Slice(NamedTuple):
    arch: str
    offset: int
    size: int


class LoadCommand(NamedTuple):
    type: int
    order: str
    data: bytes  # all of it, type and size included

    def fields(self, layout: str, offset: int = 8) -> tuple[Any, ...]:
        if offset + struct.calcsize(self.order + layout) > len(self.data):
            raise Damage(f"load command {self.type:#x} is too short")
        return struct.unpack_from(self.order + layout, self.data, offset)

    def path(self) -> str:
        (at,) = self.fields("I")
        if at >= len(self.data):
            raise Damage(f"the path of load command {self.type:#x} lies outside it")
        return _name(self.data[at:])


class Section(NamedTuple):
    name: str  # with its segment's: __TEXT,__text
    address: int
    memory_size: int
    offset: int
    relocations_at: int
    relocation_count: int
    flags: int

    @property
    def size(self) -> int:
        """Its bytes in the file. A dSYM lists the program's sections too, at offset 0."""
        return 0 if self.flags & 0xFF in _ZERO_FILLED or not self.offset else self.memory_size


class Segment(NamedTuple):
    name: str
    address: int
    offset: int
    size: int
    sections: tuple[Section, ...]


class Image(NamedTuple):
    """A thin file. Its offsets count from its own start."""

    arch: str
    order: str
    word: str
    type: int
    flags: int
    headers_size: int
    commands: tuple[LoadCommand, ...]
    segments: tuple[Segment, ...]

    @property
    def sections(self) -> list[Section]:
        return [section for segment in self.segments for section in segment.sections]

    def command(self, type: int) -> LoadCommand | None:
        return next((command for command in self.commands if command.type == type), None)


def slices(binary: Binary) -> list[Slice]:
    """List the slices of a fat file; a thin one has none."""
    head = binary.read(0, 8, "the Mach-O header")
    if not is_fat(head):
        return []
    layout = ">IIII4x" if head[3] == 0xBE else ">IIQQ8x"
    table = binary.table(layout, 8, head[7], "the table of slices")
    return [Slice(_arch(cpu, variant), offset, size) for cpu, variant, offset, size in table]


def image(binary: Binary) -> Image:
    """Read a thin file, or one slice of a fat one."""
    what = "the Mach-O header"
    magic = binary.read(0, 4, what)
    if magic not in MACHO:
        raise Damage(f"{what} is missing")
    order = ">" if magic[0] == 0xFE else "<"
    word, start = ("Q", 32) if 0xCF in magic else ("I", 28)
    cpu, variant, type, count, size, flags = binary.record(f"{order}6I", 4, what)
    commands = tuple(_commands(binary.read(start, size, "the list of load commands"), order, count))
    segments = tuple(_segment(command) for command in commands if command.type in _SEGMENTS)
    return Image(_arch(cpu, variant), order, word, type, flags, start + size, commands, segments)


def dylibs(image: Image) -> list[tuple[str, DependencyKind]]:
    """List the name and kind of each library, for the summary of every build.

    That cannot wait the 0.5 s that lief takes to load.
    """
    return [(c.path(), DYLIBS[c.type]) for c in image.commands if c.type in DYLIBS]


def rpaths(image: Image) -> list[str]:
    return [command.path() for command in image.commands if command.type == _RPATH]


def _commands(data: bytes, order: str, count: int) -> Iterator[LoadCommand]:
    at = 0
    for number in range(count):
        type, size = struct.unpack(f"{order}II", data[at : at + 8].ljust(8, b"\0"))
        if not 8 <= size <= len(data) - at:
            raise Damage(f"load command {number} does not fit in its list")
        yield LoadCommand(type, order, data[at : at + size])
        at += size


def _segment(command: LoadCommand) -> Segment:
    word = _SEGMENTS[command.type]
    head, entry = f"16s4{word}8xI4x", f"16s16s2{word}I4x3I8x" + ("4x" if word == "Q" else "")
    name, address, _, offset, size, count = command.fields(head)
    start, step = 8 + struct.calcsize(f"<{head}"), struct.calcsize(f"<{entry}")
    entries = (command.fields(entry, start + index * step) for index in range(count))
    sections = tuple(Section(f"{_name(of)},{_name(own)}", *rest) for own, of, *rest in entries)
    return Segment(_name(name), address, offset, size, sections)


def _arch(cpu: int, variant: int) -> str:
    return _VARIANTS.get((cpu, variant & 0xFFFFFF)) or _CPUS.get(cpu, f"machine_{cpu}")


def _name(field: bytes) -> str:
    return text(field.partition(b"\0")[0])
