"""The true edges of a program that was linked with --emit-relocs, by the linker and objdump."""

import re
import struct
from typing import NamedTuple

from analyzers import formats
from analyzers.elf.tables import read_image
from analyzers.owners import ownership_of
from analyzers.references import graph
from analyzers.symbols.ownership import owner_lookup
from tests.analyzers.binaries import run

# A line of objdump that names an address: a branch's, or that of an operand, in a comment.
_NAMED = re.compile(r"^ *(\w+):[ \t]++(?!adrp|lui|auipc)[^<\n]*[\s,](?:0x)?(\w+) <", re.MULTILINE)


class Scanned(NamedTuple):
    ownership: object
    graph: object

    def uses(self, name):
        """What a symbol refers to, directly or through anonymous data."""
        seen, waiting = set(), [self.ownership.names.index(name)]
        while waiting:
            new = set(self.graph.used_by(waiting.pop())) - seen
            seen |= new
            waiting += [node for node in new if node in self.graph.anonymous]
        return {self.name(node) for node in seen if node not in self.graph.anonymous}

    def name(self, node):
        return self.graph.imports.get(node) or self.ownership.names[node]

    @property
    def roots(self):
        return {self.name(node): kind for node, kind in self.graph.roots.items()}


def scanned(path):
    with formats.opened(str(path)) as binary:
        format = formats.read(binary).format
        ownership = ownership_of(binary, format)
        return Scanned(ownership, graph.find(binary, format, ownership))


def compared(path, objdump="objdump"):
    """Return the true edges between symbols, the missing ones and the false ones, by name.

    A branch within one section of an object has no relocation, so objdump supplies those. Edges
    that come of unwind records are not judged, nor those to imports and thread-local variables.
    """
    ownership, found = scanned(path)
    owner_at = owner_lookup(sorted(ownership.bodies))
    listing = run(objdump, "-d", "--no-show-raw-insn", path)
    pairs = [(int(at, 16), int(to, 16)) for at, to in _NAMED.findall(listing)]
    true = {(owner_at(at), owner_at(to)) for at, to in (*pairs, *_relocations(path))}
    ours = {(node, to) for node in range(found.node_count) for to in found.used_by(node)}
    ours = {edge for edge in ours if edge[1] not in found.imports}

    def judged(edges):
        names = {(ownership.names[a], ownership.names[b]) for a, b in edges if a and b and a != b}
        return {(a, b) for a, b in names if not _is_unjudged(a) and not _is_unjudged(b)}

    return judged(true), judged(true - ours), judged(ours - true)


def _is_unjudged(name):
    return name.startswith(("[", "DW.ref.", "GCC_except_table")) or "personality" in name


def _relocations(path):
    with formats.opened(str(path)) as binary:
        image = read_image(binary)
        is_wide, data = image.word == "Q", path.read_bytes()

    def records(section, layout):
        return struct.iter_unpack(layout, data[section.claim.offset :][: section.claim.size])

    layout = "<4xB3xQ8x" if is_wide else "<4xI4xB3x"
    symbols = [one if is_wide else one[::-1] for one in records(image.first(2), layout)]
    for table in image.sections.values():
        changed = image.sections.get(table.info)
        if table.type not in (4, 9) or table.flags & 2 or not changed.flags & 2:
            continue
        layout = f"<2{image.word}" + image.word.lower() * (table.type == 4)
        for place, info, *addend in records(table, layout):
            number, type = divmod(info, 1 << (32 if is_wide else 8))
            kind, value = symbols[number][0] & 15, symbols[number][1]
            if kind == 3 and not addend:  # the addend is gone, but a whole word has the sum
                if (image.arch, type) not in (("x86", 1), ("x86", 9), ("arm", 2)):
                    continue
                (value,) = struct.unpack_from(
                    "<I", data, changed.claim.offset + place - changed.address
                )
                if type == 9:  # from the GOT
                    value = value + image.named(".got.plt").address & 0xFFFFFFFF
            elif kind == 3:
                if image.arch == "x86_64" and type in (2, 4):  # objdump has the sum
                    continue
                value += addend[0]
            if number and kind != 6:
                yield place, value
