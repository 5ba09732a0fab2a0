"""Read what a linked file's symbol table says beyond its owners: aliases, bindings and objects."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from analyzers.elf.tables import read_image
from analyzers.pe import tables as pe_tables
from analyzers.reading.binary import Binary, name_at, text
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership
from analyzers.why import objects
from analyzers.why.objects import Binding

_EXTERNAL, _STATIC, _COFF_FILE, _FUNCTION = 2, 3, 103, 0x20
_LAST_OF_OBJECT = ".rdata$zzz"  # GCC's signature


class Symbol(NamedTuple):
    name: str
    node: int
    size: int  # 0 where the format has none
    binding: Binding
    object: str = ""  # of a local symbol


class LinkedObject(NamedTuple):
    """Some of the nodes that one object file gave."""

    name: str  # of its source file. For an object that named none, the linker gives its own or none
    nodes: Sequence[int]


class Listing(NamedTuple):
    symbols: Sequence[Symbol] = ()
    objects: Sequence[LinkedObject] = ()


def read(binary: Binary, format: Format, ownership: Ownership) -> Listing:
    node_at = {at: node for node, at in reversed([*enumerate(ownership.addresses)]) if at >= 0}
    if format == "elf":
        return _of_elf(binary, node_at, ownership.names)
    return _of_pe(binary, node_at) if format == "pe" else Listing()


def _of_elf(binary: Binary, node_at: dict[int, int], names: Sequence[str]) -> Listing:
    """The local symbols of an object follow its STT_FILE. The others come after all of those."""
    image = read_image(binary)
    symbols: list[Symbol] = []
    found: list[LinkedObject] = []
    name, nodes = "", list[int]()
    listed = objects.symbols(binary, image)
    # The value of a thread's variable is no address.
    places = {one.name: one.value for one in listed if one.kind == objects.TLS}
    per_thread = {places[name]: node for node, name in enumerate(names) if name in places}
    for one in listed:
        if one.kind == objects.FILE:
            name, nodes = one.name, []
            found += [LinkedObject(name, nodes)] if name else []
        elif one.section and one.name:
            is_thumb = image.arch == "arm" and one.kind == objects.FUNCTION
            if node := (per_thread if one.kind == objects.TLS else node_at).get(
                one.value & ~is_thumb
            ):
                place = name if one.binding == "local" else ""
                symbols.append(Symbol(one.name, node, one.size, one.binding, place))
                nodes += [node] if place else []
    return Listing(symbols, [one for one in found if one.nodes or not one.name.endswith(".o")])


def _of_pe(binary: Binary, node_at: dict[int, int]) -> Listing:
    """GNU ld lists each object's functions and its shares of sections, and then all the rest."""
    image, what = pe_tables.image(binary), "the symbol table"
    header = image.header
    if not header.symbols_at:
        return Listing()
    bases = [image.base + one.address for one in pe_tables.sections(binary, header)]
    strings = binary.read(header.strings_at, pe_tables.strings_size(binary, header), what)
    table = binary.table("<8sIHHBB", header.symbols_at, header.symbol_count, what)
    symbols: list[Symbol] = []
    files, marks, following = [""], dict[int, int](), 0
    for index, (field, value, section, type, storage, more) in enumerate(table):
        if index < following:
            continue
        following = index + 1 + more
        if storage == _COFF_FILE and more:
            field = binary.read(header.symbols_at + (index + 1) * 18, more * 18, what)
            files.append(_name(field, strings))
        elif storage in (_EXTERNAL, _STATIC) and 0 < section <= len(bases):
            name, address = _name(field, strings), bases[section - 1] + value
            if storage == _STATIC or type == _FUNCTION:
                marks[address] = len(files) - 1  # of several, only the last can have any bytes
            if name == _LAST_OF_OBJECT:
                files.append("")
            elif not name.startswith(".") and (node := node_at.get(address)):
                name = name.removeprefix("_") if header.arch == "x86" else name
                symbols.append(Symbol(name, node, 0, "local" if storage == _STATIC else "strong"))
    starts, nodes = sorted(marks), defaultdict(list)
    for address, node in node_at.items():
        mark = bisect_right(starts, address) - 1
        if mark >= 0 and bisect_right(bases, address) == bisect_right(bases, starts[mark]):
            nodes[marks[starts[mark]]].append(node)
    nodes.pop(len(files) - 1, None)
    return Listing(symbols, [LinkedObject(files[at], own) for at, own in sorted(nodes.items())])


def _name(field: bytes, strings: bytes) -> str:
    if any(field[:4]) or not (at := int.from_bytes(field[4:8], "little")):
        return text(field.partition(b"\0")[0])
    return name_at(strings, at)[0]
