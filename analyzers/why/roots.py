"""Give Keeping its roots, and a reason for each node that neither references nor members explain.

In the end the roots reach all that the file holds, so what a removal cuts off is due to it alone.
"""

from collections.abc import Mapping, Sequence

from analyzers.why.keeping import Keeping
from analyzers.why.origins import Origin, in_address_order, mains
from analyzers.why.program import Program

# A choice. A link without --gc-sections leaves a third or more of a library unreferenced.
_UNREFERENCED_BYTES = 0.1


def unlist_initializers(keeping: Keeping, program: Program) -> None:
    """The linker makes the lists of them from what it keeps, so a list keeps nothing."""
    listed = {n for n, kind in program.graph.roots.items() if kind in ("constructor", "destructor")}
    for node, label in enumerate(program.labels):
        if (not label or "TOR_LIST" in label) and not listed.isdisjoint(keeping.edges[node]):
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
            or origins[node].is_own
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
    """For the nodes of the members that are not at hand, a node that stands for their member."""
    found: dict[int, int] = {}
    for name, nodes in program.listing.objects:
        if not nodes or not keeping.member_of.keys().isdisjoint(nodes):
            continue
        if not any(origins[node].is_own and not origins[node].archive for node in nodes):
            whole = keeping.new()
            keeping.titles[whole] = origins[nodes[0]].in_archive or name
            for node in nodes:
                found[node] = whole
                keeping.link(node, whole)
    return found


def _tied(keeping: Keeping, program: Program, initializer: int, objects: Mapping[int, int]) -> bool:
    """Make it stay while its object does, or any variable that it sets up."""
    if initializer not in objects or program.graph.roots[initializer] == "kept section":
        return False
    keeping.link(objects[initializer], initializer)
    for target in program.named_targets(initializer):
        if program.addresses[target] >= 0 and not program.graph.used_by(target):
            keeping.link(target, initializer)
    return True


def _guess_whole_objects(keeping: Keeping, program: Program, objects: Mapping[int, int]) -> None:
    used = keeping.reached([*keeping.handles(program.graph.roots), *keeping.roots])
    named = [node for node in objects if program.labels[node]]
    unused = keeping.size_of(node for node in named if not used[node])
    if unused > _UNREFERENCED_BYTES * keeping.size_of(named) and not program.has_rust:
        for node, whole in objects.items():
            keeping.link(whole, node)


def _explain_the_rest(keeping: Keeping, program: Program) -> None:
    """What nothing reaches has a weak reference, or came with its member or with its neighbour."""
    kept = keeping.reached(keeping.roots)
    for source, target in keeping.weak_edges:
        if not kept[keeping.subjects[target]]:
            keeping.link(source, target)
    if keeping.weak_edges:
        kept = keeping.reached(keeping.roots)
    before = 0
    for node in in_address_order(program):
        if not kept[node] and (carrier := keeping.member_of.get(node) or before):
            keeping.link(carrier, *keeping.handles([node]))
        before = node
    kept = keeping.reached(keeping.roots)
    keeping.roots += keeping.handles(node for node in keeping.member_of if not kept[node])
