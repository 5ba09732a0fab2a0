"""Give Keeping its roots, and a reason for each node that neither references nor members explain.

In the end the roots reach all that the file holds, so what a removal cuts off is due to it alone.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from analyzers.why.keeping import Keeping
from analyzers.why.origins import START_UP, Origin, in_address_order, mains
from analyzers.why.program import Program

# A choice. A link without --gc-sections leaves a third or more of a library unreferenced.
_UNREFERENCED_BYTES = 0.1


def unlist_initializers(keeping: Keeping, program: Program) -> None:
    """The linker makes the lists of them from what it keeps, so a list keeps nothing."""
    listed = {n for n, kind in program.graph.roots.items() if kind in ("constructor", "destructor")}
    for node, label in enumerate(program.labels):
        if not label and not listed.isdisjoint(keeping.edges[node]):
            keeping.edges[node] = [to for to in keeping.edges[node] if to not in listed]


def add(keeping: Keeping, program: Program, origins: Sequence[Origin]) -> None:
    """A library's initializers and exports are no roots: they are there for their objects' sake."""
    objects = _objects(keeping, program, origins)
    keeping.roots += keeping.handles(mains(program))
    for node, kind in program.graph.roots.items():
        if kind != "entry point" and node in keeping.member_of:
            keeping.link(keeping.member_of[node], keeping.handle_of[node])
        elif (
            kind == "entry point"
            or (origins[node].is_own and program.labels[node][:1] not in "[")
            or not _tied(keeping, program, node, objects)
        ):
            keeping.roots += keeping.handles([node])
    _guess_whole_objects(keeping, program, objects)
    kept = keeping.reached(keeping.roots)
    keeping.roots += [
        node
        for node in range(keeping.count)
        if not kept[node] and origins[node].is_own and program.labels[node][:1] not in "["
        if node not in keeping.member_of and node not in objects and program.addresses[node] >= 0
    ]
    _explain_the_rest(keeping, program)
    # A unit's debug information stays as long as any of its symbols.
    units = {unit: keeping.new(size=size) for unit, size in program.debug_sizes.items()}
    for node, unit in enumerate(program.units):
        if unit in units:
            keeping.link(node, units[unit])


def _objects(keeping: Keeping, program: Program, origins: Sequence[Origin]) -> dict[int, int]:
    """The member of each node that only the symbol table puts in one.

    A member that is not at hand gets a node here, which its symbols take unless they are copies.
    """
    found: dict[int, int] = {}
    copies = {symbol.node for symbol in program.listing.symbols if symbol.binding == "weak"}
    for name, nodes in program.listing.objects:
        if START_UP.match(name):  # which every link has
            continue
        if not nodes or any(origins[node].is_own and not origins[node].archive for node in nodes):
            continue
        known = Counter(keeping.member_of[node] for node in nodes if node in keeping.member_of)
        whole = known.most_common(1)[0][0] if known else keeping.new()
        found |= {node: whole for node in nodes if node not in keeping.member_of}
        if not known:
            keeping.titles[whole] = origins[nodes[0]].in_archive or name
            named = [node for node in nodes if program.labels[node]]
            for node in [node for node in named if node not in copies] or named:
                keeping.link(node, whole)
    return found


def _tied(keeping: Keeping, program: Program, initializer: int, objects: Mapping[int, int]) -> bool:
    """Make it stay while its object does, or any C++ variable that it sets up."""
    holders = [
        target
        for target in program.named_targets(initializer)
        if program.names[target].startswith("_Z") and program.addresses[target] >= 0
        if not program.graph.used_by(target)
    ]
    holders += [objects[initializer]] if initializer in objects else []
    for holder in holders:
        keeping.link(holder, initializer)
    return bool(holders)


def _guess_whole_objects(keeping: Keeping, program: Program, objects: Mapping[int, int]) -> None:
    used = keeping.reached([*keeping.handles(program.graph.roots), *keeping.roots])
    named = [node for node in objects if program.labels[node][:1] not in "["]
    unused = keeping.size_of(node for node in named if not used[node])
    if unused > _UNREFERENCED_BYTES * keeping.size_of(named) and not program.has_rust:
        for node, whole in objects.items():
            keeping.link(whole, node)


def _explain_the_rest(keeping: Keeping, program: Program) -> None:
    """What nothing reaches has a spare edge, or came with its member or with its neighbour."""
    kept = keeping.reached(keeping.roots)
    for source, target in keeping.spare_edges:
        if not kept[keeping.subjects[target] or target]:
            keeping.link(source, target)
    if keeping.spare_edges:
        kept = keeping.reached(keeping.roots)
    before = 0
    for node in in_address_order(program):
        if not kept[node] and (carrier := keeping.member_of.get(node) or before):
            keeping.link(carrier, *keeping.handles([node]))
        before = node
    kept = keeping.reached(keeping.roots)
    keeping.roots += keeping.handles(node for node in keeping.member_of if not kept[node])
