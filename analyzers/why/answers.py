"""Answer why a named part of a linked file is there, and how many bytes would go with it."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from analyzers.references.records import Unsupported
from analyzers.symbols import names
from analyzers.why import chains, doubts, inputs, lookup, origins, program, relinking, roots
from analyzers.why.keeping import Keeping
from analyzers.why.lookup import Target
from analyzers.why.origins import Origin
from analyzers.why.program import Program
from analyzers.why_records import Answer, Side

_LISTED_USERS, _MOST_WEIGHED = 3, 20
_OBSCURE = ("VTT for ", "typeinfo ", " for ", "~", "__gxx_", "operator delete")  # the worst first


class Linked(NamedTuple):
    """All that is known of a file."""

    program: Program
    origins: Sequence[Origin]
    keeping: Keeping

    def own_code(self) -> list[int]:
        """What `main` reaches, nearest first, and then the rest."""
        found = self.program
        order = dict.fromkeys(origins.mains(found))
        waiting = list(order)
        for node in waiting:
            for target in found.graph.used_by(node):
                if target not in order:
                    order[target] = None
                    waiting.append(target)
        return [
            node
            for node in order | dict.fromkeys(range(len(found.names)))
            if self.origins[node].is_own and found.addresses[node] >= 0
            if found.labels[node][:1] not in "["
        ]

    def short_name(self, node: int) -> str:
        """Of the function as it was written, for a part that the compiler split off."""
        return lookup.plain_name(names.short([self.program.names[node]])[0])


def analyzed(side: Side, asked: Sequence[str] = ()) -> Linked:
    """Raises Unsupported."""
    found = program.load(side.path, side.debug)
    present = inputs.symbols_of(found)
    members = inputs.members(found, present, side.inputs, asked)
    sources = origins.find(found, members, present, side.inputs)
    keeping = Keeping(found)
    roots.unlist_initializers(keeping, found)
    relinking.add(keeping, found, members, present)
    roots.add(keeping, found, sources)
    return Linked(found, sources, keeping)


def explain(side: Side, asked: Sequence[str]) -> list[Answer]:
    try:
        linked = analyzed(side, asked)
    except Unsupported as error:
        return [Answer(name, notes=(f"It cannot be explained: {error}.",)) for name in asked]
    return [_answer(linked, name) for name in asked]


def _answer(linked: Linked, name: str) -> Answer:
    found, sources, keeping = linked
    target = lookup.find(found, sources, name)
    if target is None:
        return _unknown(linked, name)
    nodes = target.nodes
    own = _outside(linked, target)
    users = [node for node in own if not nodes.isdisjoint(found.named_targets(node))]
    inlined = _without_inline_code(linked, target, users)
    gone = keeping.gone_with(nodes, inlined)
    users = chains.heaviest_first(keeping, users, keeping.edges.__getitem__, gone)
    way, note = _way(linked, target, own, users, gone)
    steps = [_step(linked, node, name) for node in way]
    if steps and target.kind == "file":
        steps.append((target.title, ""))
    notes = [*doubts.about(*linked, nodes, inlined, gone), *target.notes]
    notes += [note, _also(linked, [node for node in users if node not in way], way)]
    if target.kind != "file" and doubts.is_source_unsure(found, sources, min(nodes)):
        notes.append(
            "It may also be from a static library: this linker does not name their objects."
        )
    if inlined:
        library = sources[min(nodes)].library
        notes.append(f"Its inline code counts too: what its users take from {library} for it.")
    return Answer(
        name,
        min(keeping.size_of(gone), found.report.size),
        tuple(label for label, _ in steps),
        target.description,
        keeping.size_of(nodes),
        tuple(origin for _, origin in steps),
        tuple(filter(None, notes)),
    )


def _unknown(linked: Linked, name: str) -> Answer:
    found = linked.program
    stem = inputs.library_stem(name)
    for library in found.report.dependencies:
        if inputs.library_stem(library.name) == stem:
            note = "It is loaded, but no symbol was found that is taken from it."
            return Answer(name, found=f"the library {library.name}", notes=(note,))
    if any(one.name == posixpath.basename(name) for one in found.listing.objects):
        note = "It was linked, but the file does not tell which symbols are its. Build with -g."
        return Answer(name, notes=(note,))
    if close := lookup.similar(found, linked.origins, name):
        return Answer(name, notes=(f"Did you mean {' or '.join(close)}?",))
    named = sum(
        size for size, label in zip(found.sizes, found.labels, strict=True) if label[:1] not in "["
    )
    if not found.listing.symbols and 2 * named < sum(found.sizes):
        return Answer(name, notes=("It is stripped. Ask about a build that has its symbols.",))
    return Answer(name)


def _outside(linked: Linked, target: Target) -> list[int]:
    """The project's own code, less the target and the archive that it lies in."""
    archives = {linked.origins[node].archive for node in target.nodes} - {""}
    return [
        node
        for node in linked.own_code()
        if node not in target.nodes and linked.origins[node].archive not in archives
    ]


def _without_inline_code(linked: Linked, target: Target, users: list[int]) -> dict[int, list[int]]:
    """The edges of the functions that use a library's class, as they would be without it.

    Much of a C++ class is compiled into its user, who then refers to the class's bases and members
    in its own name. Those are the classes that the target's own code leads to.
    """
    found, sources, keeping = linked
    libraries = {sources[node].library for node in target.nodes if not sources[node].is_own}
    if target.kind != "scope" or libraries.isdisjoint(("libstdc++", "libc++")):
        return {}
    reached = keeping.reached(keeping.handles(target.nodes))
    theirs = [node for node, origin in enumerate(sources) if origin.library in libraries]
    plain = map(lookup.plain_name, names.short([found.names[node] for node in theirs]))
    scopes = {
        node: name if " for " in found.labels[node] else name.rpartition("::")[0]
        for node, name in zip(theirs, plain, strict=True)
    }
    related = {"", "std", *(scope for node, scope in scopes.items() if reached[node])}

    def is_inline_use(node: int) -> bool:
        used = [node] if found.labels[node] else list(found.named_targets(node))
        return bool(used) and all(scopes.get(each) in related for each in used)

    functions = {linked.short_name(user) for user in users}
    parts = {n for user in users for n in found.named_targets(user) if sources[n].is_own}
    return {
        user: [to for to in keeping.edges[user] if not is_inline_use(keeping.subjects[to])]
        for user in {*users, *(part for part in parts if linked.short_name(part) in functions)}
    }


def _way(
    linked: Linked, target: Target, own: list[int], users: list[int], gone: set[int]
) -> tuple[list[int], str]:
    """The nodes of the chain, and a note if it is not one of references from the project's code."""
    found, sources, keeping = linked
    nodes, labels = target.nodes, found.labels
    entries = [n for n in origins.mains(found) or found.graph.roots if sources[n].is_own]
    is_own = any(sources[node].is_own and not sources[node].archive for node in nodes)
    if is_own and (inside := nodes.intersection(entries)):
        kind = found.graph.roots.get(min(inside), "entry point")
        return [min(inside)], f"It is the project's own {kind}."
    if users and not is_own:
        used = [node for node in found.named_targets(users[0]) if node in nodes]
        first = chains.heaviest_first(keeping, used, lambda n: keeping.handles([n]), gone)[0]
        return [users[0], _most_telling(linked, used, first, gone)], ""
    starts = [*([entries] if is_own else []), own]
    for each in starts:
        if way := chains.shortest(each, nodes, found.graph.used_by, labels.__getitem__):
            return _shown(linked, way), ""
    starts_of_file = [node for node in found.graph.roots if node not in nodes]
    if way := chains.shortest(own, nodes, keeping.edges.__getitem__, keeping.subjects.__getitem__):
        note = "No reference leads all the way: the linker takes it along with its object file."
        if not is_own and any(node in keeping.titles or node in keeping.sections for node in way):
            return _shown(linked, way), note
    if way := chains.shortest(starts_of_file, nodes, found.graph.used_by, labels.__getitem__):
        note = "The project's code does not refer to it. The chain starts at the file's "
        return _shown(linked, way), f"{note}{found.graph.roots[way[0]]}."
    if inside := nodes.intersection(found.graph.roots):
        return [min(inside)], f"It is there as the file's {found.graph.roots[min(inside)]}."
    return [], "No reference to it was found. The linker may drop it with --gc-sections."


def _most_telling(linked: Linked, used: list[int], heaviest: int, gone: set[int]) -> int:
    """A function that the user would know, if it leads to about as much as any."""
    keeping, labels = linked.keeping, linked.program.labels

    def weight(node: int) -> int:
        return keeping.size_of(chains.flood(keeping, keeping.handles([node]), gone))

    least = weight(heaviest) * 0.9
    plain = sorted(used, key=lambda n: [mark in labels[n] for mark in _OBSCURE])[:_MOST_WEIGHED]
    return next((node for node in plain if weight(node) >= least), heaviest)


def _shown(linked: Linked, way: list[int]) -> list[int]:
    """Each symbol once. Where the way leads to another symbol of a member, the member too."""
    found, _, keeping = linked
    nodes: list[int] = []
    for node, following in zip(way, [*way[1:], 0], strict=True):
        if node in keeping.titles:
            nodes.append(node)
        elif node not in keeping.sections:
            nodes.append(keeping.subjects[node])
        elif nodes and (target := keeping.subjects[following]):
            users = [n for n in sorted(keeping.sections[node]) if target in found.named_targets(n)]
            if users and nodes[-1] not in users:
                nodes += (keeping.member_of.get(users[0], 0), users[0])
    return [node for node in dict.fromkeys(nodes) if node in keeping.titles or found.labels[node]]


def _step(linked: Linked, node: int, asked: str) -> tuple[str, str]:
    if node in linked.keeping.titles:
        return linked.keeping.titles[node], ""
    return lookup.best_name(linked.program, node, asked), linked.origins[node].title


def _also(linked: Linked, others: list[int], way: list[int]) -> str:
    """Nothing goes until each of the users lets go."""
    shown = {linked.short_name(node) for node in way if node < linked.keeping.count}
    found = [name for name in dict.fromkeys(map(linked.short_name, others)) if name not in shown]
    more = f" and {len(found) - _LISTED_USERS:,} more" if len(found) > _LISTED_USERS else ""
    return f"Also used by {', '.join(found[:_LISTED_USERS])}{more}." if found else ""
