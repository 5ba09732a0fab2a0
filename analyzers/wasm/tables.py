"""Read the sections of WebAssembly files, and the lists inside them."""

from collections.abc import Iterator
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.cursor import LONGEST_NAME, LONGEST_NUMBER, Cursor

HEADER_SIZE = 8
FUNCTION, TABLE, MEMORY, GLOBAL, TAG = range(5)  # what is imported or exported

_MODULE_SECTIONS = (
    *("type", "import", "function", "table", "memory", "global", "export", "start"),
    *("element", "code", "data", "data count", "tag"),
)
_COMPONENT_SECTIONS = (
    *("core module", "core instance", "core type", "component", "instance", "alias"),
    *("component type", "canon", "component start", "component import", "component export"),
)
_TYPED_REFERENCES = (0x63, 0x64)


class Section(NamedTuple):
    name: str
    is_custom: bool
    header_at: int
    offset: int  # of its contents, which follow a custom section's name
    end: int

    def open(self, binary: Binary, most: int | None = None) -> Cursor:
        what, size = f"section {self.name}", self.end - self.offset
        return Cursor(binary.read(self.offset, min(size, most or size), what), self.offset, what)

    def length(self, binary: Binary) -> int:
        """The number of items in a section that is a list."""
        return self.open(binary, LONGEST_NUMBER).number()


class Import(NamedTuple):
    module: str
    kind: int
    is_64_bit: bool
    name: str


def sections(binary: Binary) -> Iterator[Section]:
    version, layer = binary.record("<4xHH", 0, "the Wasm header")
    if layer != 1 and (version, layer) != (1, 0):
        raise Damage("the Wasm header gives no known version")
    names = _COMPONENT_SECTIONS if layer else _MODULE_SECTIONS
    at, what = HEADER_SIZE, "a section's header"
    while at < binary.size:
        header = Cursor(binary.read(at, min(binary.size - at, LONGEST_NAME), what), at, what)
        kind, size = header.byte(), header.number()
        end = header.offset + size
        name = header.name() if kind == 0 else names[kind - 1] if kind <= len(names) else ""
        if header.offset > end:
            raise Damage(f"the name of the section at byte {at} is longer than the section")
        yield Section(name or f"[section {kind}]", kind == 0, at, header.offset, end)
        binary.require(at, end - at, f"section {name or kind}")
        at = end


def find(listed: list[Section], name: str, is_custom: bool = False) -> Section | None:
    return next((s for s in listed if (s.name, s.is_custom) == (name, is_custom)), None)


def imports(binary: Binary, listed: list[Section]) -> Iterator[Import]:
    if not (section := find(listed, "import")):
        return
    cursor = section.open(binary)
    for _ in range(cursor.number()):
        module, name, kind = cursor.name(), cursor.name(), cursor.byte()
        if kind > TAG:
            raise Damage("an import is of no known kind")
        if kind in (TABLE, GLOBAL, TAG):
            skip_type(cursor)
        if kind in (TABLE, MEMORY):
            yield Import(module, kind, limits(cursor), name)
        else:
            cursor.number()  # its type, or whether a global can change
            yield Import(module, kind, False, name)


def skip_type(cursor: Cursor) -> None:
    if cursor.byte() in _TYPED_REFERENCES:
        cursor.number()


def limits(cursor: Cursor) -> bool:
    """Pass the limits of a memory or table, and tell whether its addresses have 64 bits."""
    flags = cursor.byte()
    for _ in range(1 + bool(flags & 1) + bool(flags & 8)):  # the least, the most, a page's size
        cursor.number()
    return bool(flags & 4)
