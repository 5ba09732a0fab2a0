"""Find the edges between the owners of a linked file."""

from itertools import chain

from analyzers.reading.binary import Binary
from analyzers.references import elf, scan
from analyzers.references.places import Places
from analyzers.references.records import Graph, Import, Root, Unsupported, packed
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership, owner_lookup


def find(binary: Binary, format: Format, ownership: Ownership) -> Graph:
    """Raise Unsupported, or Damage, if there is no telling.

    `ownership` has had its bodies charged, but not its anonymous data, and is not yet regrouped by
    unit. It gains an owner for each import that had none, and for each anonymous piece, which is
    charged the piece's bytes and named like `[.rodata at 0x2004]`.
    """
    if format != "elf":
        raise Unsupported("only linked ELF, PE and Wasm files can be scanned")
    program = elf.program(binary)
    starts = elf.starts(binary, program)
    places = Places(ownership, [*program.code, *program.data])
    pairs = scan.references(binary, program, places, with_jumps=True)
    first = len(ownership.names)
    cuts = {*pairs.targets, *(at for at, _ in starts.roots), *starts.unwinding.targets}
    for start, end, area in places.pieces(sorted(cuts - program.imports.keys())):
        owner = ownership.owner(f"[{area.name} at {start:#x}]", start)
        ownership.charge_piece(owner, start, end, area)
    anonymous = range(first, len(ownership.names))
    owner_at = owner_lookup(sorted(ownership.bodies))
    nodes = _import_nodes(ownership, set(program.imports.values()))
    node_at = {at: owner_at(at) for at in cuts}
    filled = []
    for place, one in program.imports.items():
        if holder := places.owner_at(place) or owner_at(place):
            filled.append((holder, nodes[one]))
        if not places.owner_at(place):
            node_at[place] = nodes[one]
    edges = ((owner_at(at), node_at[target]) for at, target in chain(pairs, starts.unwinding))
    roots: dict[int, Root] = {}
    for address, kind in starts.roots:
        if node := node_at[address]:
            roots.setdefault(node, kind)
    imports = {node: one for one, node in nodes.items()}
    return Graph(*packed(chain(edges, filled), len(ownership.names)), roots, imports, anonymous)


def _import_nodes(ownership: Ownership, imports: set[Import]) -> dict[Import, int]:
    """An import's node is the owner of its entry in the symbol table, if it has one."""
    bodiless = {
        name: owner
        for owner, (name, at) in enumerate(zip(ownership.names, ownership.addresses, strict=True))
        if at < 0
    }
    return {one: bodiless.pop(one.name, 0) or ownership.owner(one.name) for one in sorted(imports)}
