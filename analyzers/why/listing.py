"""Read what a linked file's symbol table says beyond its owners: aliases, bindings and objects."""

import contextlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from analyzers import formats
from analyzers.debug_files import DebugFiles
from analyzers.elf.tables import read_image
from analyzers.pe import tables as pe_tables
from analyzers.reading.binary import Binary, Damage
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership
from analyzers.why import coff, objects
from analyzers.why.objects import Binding

_LAST_OF_OBJECT = ".rdata$zzz"  # GCC's signature


class Symbol(NamedTuple):
    name: str
    node: int
    size: int  # 0 where the format has none
    binding: Binding
    object: str = ""  # as LinkedObject names it. ELF tells it only of a local symbol


class LinkedObject(NamedTuple):
    """Some of the nodes that one object file gave."""

    name: str  # of its source file. For an object that named none, the linker gives its own or none
    nodes: Sequence[int]


class Listing(NamedTuple):
    symbols: Sequence[Symbol] = ()
    objects: Sequence[LinkedObject] = ()
    # Only GNU ld names an object that has no name for its source, as a distribution's have not.
    # After another linker, its symbols seem to be those of the object before it.
    hides_objects: bool = False


def read(binary: Binary, format: Format, ownership: Ownership, debug: DebugFiles) -> Listing:
    """A stripped file's table is in its debug file."""
    node_at = {at: node for node, at in reversed([*enumerate(ownership.addresses)]) if at >= 0}
    found = _of_file(binary, format, ownership, node_at)
    for file in debug.files:
        if file.format == format and not found.objects:
            with contextlib.suppress(OSError, Damage), formats.opened(file.stored_at) as other:
                found = _of_file(other, format, ownership, node_at)
    return found


def _of_file(
    binary: Binary, format: Format, ownership: Ownership, node_at: dict[int, int]
) -> Listing:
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
    found = [one for one in found if one.nodes or not one.name.endswith(".o")]
    is_from_gnu_ld = any(one.kind == objects.FILE and not one.name for one in listed)
    return Listing(symbols, found, bool(symbols) and not is_from_gnu_ld)


def _of_pe(binary: Binary, node_at: dict[int, int]) -> Listing:
    """GNU ld lists each object's functions and its shares of sections, and then all the rest."""
    image = pe_tables.image(binary)
    sections = pe_tables.sections(binary, image.header)
    bases = [image.base + one.address for one in sections]
    files, marks, named = [""], dict[int, int](), []
    for _, one in coff.entries(binary, image.header, sections):
        if one.kind == objects.FILE:
            files.append(one.name)
        elif one.section:
            address = bases[one.section - 1] + one.value
            if one.binding == "local" or one.kind == objects.FUNCTION:
                marks[address] = len(files) - 1  # of several, only the last can have any bytes
            if one.name == _LAST_OF_OBJECT:
                files.append("")
            elif (one.binding != "local" or one.name[:1] != ".") and address in node_at:
                named.append((one, node_at[address]))
    marks = {address: file for address, file in marks.items() if file < len(files) - 1}
    starts, file_of, nodes = sorted(marks), {}, defaultdict(list)
    for address, node in node_at.items():
        mark = bisect_right(starts, address) - 1
        if mark >= 0 and bisect_right(bases, address) == bisect_right(bases, starts[mark]):
            file_of[node] = files[marks[starts[mark]]]
            nodes[marks[starts[mark]]].append(node)
    return Listing(
        [Symbol(one.name, node, 0, one.binding, file_of.get(node, "")) for one, node in named],
        [LinkedObject(files[at], own) for at, own in sorted(nodes.items())],
    )
