"""Find the edges between the owners of a linked file."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from analyzers.reading.binary import Binary
from analyzers.references import scans
from analyzers.references.places import Places
from analyzers.references.records import Graph, Import, Root, packed
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership


def find(binary: Binary, format: Format, ownership: Ownership) -> Graph:
    """Raise Unsupported, or Damage, if there is no telling.

    `ownership` has had its bodies charged, but not its anonymous data, and is not yet regrouped by
    unit. It gains an owner for each import that had none, and for each anonymous piece, which is
    charged the piece's bytes and named like `[.rodata at 0x2004]`.
    """
    scan = scans.scan(binary, format, ownership, is_whole=True)
    named, pairs, imports, root_places, _ = scan
    cuts = {*pairs.targets, *(at for at, _ in root_places)}
    first, pieces = len(ownership.names), []
    for start, end, area in named.pieces(sorted(cuts - imports.keys())):
        owner = ownership.owner(f"[{area.name} at {start:#x}]", -1 if format == "wasm" else start)
        pieces.append((owner, (start, end, area)))
    scan.charge(ownership, pieces)
    anonymous = range(first, len(ownership.names))
    places = Places(named.bodies + [(*piece[:2], owner) for owner, piece in pieces], named.areas)
    nodes = _import_nodes(ownership, set(imports.values()))
    node_at = {at: places.owner_at(at) for at in cuts}
    node_at |= {at: nodes[one] for at, one in imports.items() if not named.owner_at(at)}
    starts, owners = places.starts, places.owners
    edges = chain(
        ((owners[bisect_right(starts, at) - 1], node_at[target]) for at, target in pairs),
        ((places.owner_at(at), nodes[one]) for at, one in imports.items()),
        _cold_parts(ownership.names),
    )
    roots: dict[int, Root] = {}
    for address, kind in root_places:
        if node := node_at[address]:
            roots.setdefault(node, kind)
    imported = {node: one for one, node in nodes.items()}
    return Graph(*packed(edges, len(ownership.names)), roots, imported, anonymous)


def _import_nodes(ownership: Ownership, imports: set[Import]) -> dict[Import, int]:
    """An import's node is the owner of its entry in the symbol table, if it has one."""
    bodiless = {
        name: owner
        for owner, (name, at) in enumerate(zip(ownership.names, ownership.addresses, strict=True))
        if at < 0
    }
    return {one: bodiless.pop(one.name, 0) or ownership.owner(one.name) for one in sorted(imports)}


def _cold_parts(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The rare paths that a compiler moves out of a function may be reached by a table alone."""
    cold = {name.partition(".cold")[0]: n for n, name in enumerate(names) if ".cold" in name}
    hot = [(owner, name) for owner, name in enumerate(names) if name in cold]
    counts = Counter(name for _, name in hot)
    return ((owner, cold[name]) for owner, name in hot if counts[name] == 1)
