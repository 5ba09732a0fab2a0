"""Model what makes a linker keep each node, so that what would go with a part can be counted.

References are only half of it. A linker takes an archive's member whole, with all that the member
refers to and with its initializers. With --gc-sections it then drops the sections that nothing
reaches, but never an initializer. So beside the program's nodes this graph has one for each member,
for each of its sections, and for each of its symbols as something to be referred to.

Where a member is at hand, its relocations give the edges. For the rest the symbol table must do.
Whatever the file holds is reached from the roots, so that removing nothing frees nothing.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from analyzers.why.inputs import Member, Present
from analyzers.why.listing import Symbol
from analyzers.why.origins import Origin, in_address_order, mains
from analyzers.why.program import Program

# Choices. A link that collects garbage drops a symbol from about half of the members that it takes,
# and one that does not leaves a third or more of a library unreferenced.
_CUT_MEMBERS, _UNREFERENCED_BYTES = 0.05, 0.15
_LIST_OF_INITIALIZERS = re.compile(r"\[\.(\w+_array|[cd]tors) |_*[CD]TOR_LIST|\[?\.[cd]tors")
_NO_EDGES: Sequence[int] = ()


class Keeping:
    def __init__(
        self, program: Program, members: Sequence[Member], origins: Sequence[Origin]
    ) -> None:
        self._program, self._origins = program, origins
        self.count = len(program.names)  # the nodes that are the program's own
        self.edges = [program.graph.used_by(node) for node in range(self.count)]
        for node, name in enumerate(program.names):
            if _LIST_OF_INITIALIZERS.match(name):  # the linker makes it of whatever it keeps
                self.edges[node] = _NO_EDGES
        self.sizes = list(program.sizes)
        self.subjects = list(range(self.count))  # the program's node that each stands for, or 0
        self.titles: dict[int, str] = {}  # of the members
        self.roots: list[int] = []
        self.takes_whole_members = False
        self._handles: dict[int, int] = {}  # by the node of a member's symbol
        self._member_of: dict[int, int] = {}
        self._sections: dict[int, set[int]] = {}  # the program's nodes in each
        self._add_members([one for one in members if one.archive and one.object], members)
        self._add_roots()
        self._add_debug_information()
        self.kept = self.reached(self.roots)

    def reached(
        self,
        starts: Iterable[int],
        blocked: Iterable[int] = (),
        instead: Mapping[int, Sequence[int]] = {},
    ) -> bytearray:
        """A flag for each node. `instead` replaces the edges of some."""
        seen, edges, blocked = bytearray(len(self.edges)), self.edges, list(blocked)
        for node in blocked:
            seen[node] = 1
        waiting = [node for node in set(starts) if not seen[node]]
        for node in waiting:
            seen[node] = 1
        for node in waiting:
            for target in instead[node] if node in instead else edges[node]:
                if not seen[target]:
                    seen[target] = 1
                    waiting.append(target)
        for node in blocked:
            seen[node] = 0
        return seen

    def gone_with(self, nodes: set[int], instead: Mapping[int, Sequence[int]] = {}) -> set[int]:
        """What the linker would leave out if these were not there."""
        whole = (section for section, held in self._sections.items() if held and held <= nodes)
        left = self.reached(self.roots, [*nodes, *self.handles(nodes), *whole], instead)
        return {n for n, was in enumerate(self.kept) if was and not left[n]} | nodes

    def handles(self, nodes: Iterable[int]) -> list[int]:
        """What a reference to each of these leads to."""
        return [self._handles.get(node, node) for node in nodes]

    def size_of(self, nodes: Iterable[int]) -> int:
        return sum(map(self.sizes.__getitem__, nodes))

    def _new(self, subject: int = 0, size: int = 0) -> int:
        self.edges.append(_NO_EDGES)
        self.sizes.append(size)
        self.subjects.append(subject)
        return len(self.edges) - 1

    def _link(self, node: int, *targets: int) -> None:
        edges = self.edges[node]
        if not isinstance(edges, list):
            edges = self.edges[node] = list(edges)
        edges.extend(targets)

    def _add_members(self, members: list[Member], every: Sequence[Member]) -> None:
        present: defaultdict[str, list[Symbol]] = defaultdict(list)
        for symbol in self._program.listing.symbols:
            present[symbol.name].append(symbol)
        is_cut = {id(one): _is_cut(one, present) for one in members}
        certain = [is_cut[id(one)] for one in members if one.has_strong]
        self.takes_whole_members = bool(certain) and sum(certain) <= _CUT_MEMBERS * len(certain)
        if self.takes_whole_members:  # the others only have some template in common with the file
            members = [o for o in members if not is_cut[id(o)] or o.has_strong]
        archived = {one.name for one in members}
        loose = {n for o in every if not o.archive and o.name not in archived for n in o.defined}
        defined: dict[str, int] = {}
        placed = [self._place(one, present, defined, loose) for one in members]
        others = self._outside_members()
        for node in range(self.count):
            edges = self.edges[node]
            if node not in others:  # relocations tell the rest
                self.edges[node] = [to for to in edges if to not in self._member_of]
            elif self._handles:
                self.edges[node] = self.handles(edges)
        outside = {name: self.handles([found[-1].node])[0] for name, found in present.items()}
        outside |= {one.name: node for node, one in self._program.graph.imports.items()}
        for member, (node, sections) in zip(members, placed, strict=True):
            self._relocate(member, node, sections, outside, defined)

    def _outside_members(self) -> Container[int]:
        """The symbols that no member gave, and the anonymous data that they lead to."""
        labels = self._program.labels
        if not self._handles:
            return range(self.count)
        waiting = [n for n in range(self.count) if labels[n] and n not in self._handles]
        found = set(waiting)
        for node in waiting:
            new = [to for to in self.edges[node] if not labels[to] and to not in found]
            found.update(new)
            waiting += new
        return found

    def _place(
        self,
        member: Member,
        present: Present,
        defined: dict[str, int],
        loose: set[str],
    ) -> tuple[int, dict[int, int]]:
        """Add the nodes of a member and of its sections, and return them."""
        assert member.object
        whole, source = self._new(), member.object.source
        self.titles[whole] = f"{member.archive}({member.name})"
        sections: defaultdict[int, int] = defaultdict(self._new)
        dropped = set()
        for symbol in member.object.symbols:
            if not symbol.section or not symbol.name or symbol.name.startswith((".L", "$")):
                continue
            section, alike = sections[symbol.section], present.get(symbol.name, ())
            if symbol.binding == "local":
                alike = [one for one in alike if one.size == symbol.size]
                if len(alike) > 1:
                    alike = [one for one in alike if one.object == (source or member.name)]
            elif not alike and symbol.size:
                dropped.add(symbol.section)
            elif symbol.name not in loose:
                defined.setdefault(symbol.name, section)
            if not alike:
                continue
            node = next((one for one in alike if one.size == symbol.size), alike[-1]).node
            self._sections.setdefault(section, set()).add(node)
            self.subjects[section] = self.subjects[section] or node
            self._link(section, node)
            is_this = any(one.size == symbol.size for one in alike) and symbol.name not in loose
            if is_this and node not in self._handles:
                self._handles[node], self._member_of[node] = self._new(node), whole
                self._link(self._handles[node], section)
        for number in member.references.keys() | sections.keys():
            self._link(sections[number], whole)
            found = member.object.image.sections.get(number)
            is_listed = found and not found.claim.name.startswith(".")  # for __start_ and __stop_
            if self.takes_whole_members or is_listed:
                self._link(whole, sections[number])
        return whole, {n: s for n, s in sections.items() if n not in dropped or s in self._sections}

    def _relocate(
        self,
        member: Member,
        whole: int,
        sections: Mapping[int, int],
        outside: Mapping[str, int],
        defined: Mapping[str, int],
    ) -> None:
        for number, symbols in member.references.items():
            targets = set()
            for name, _, binding, section, _, _ in symbols:
                if section:
                    targets.add(sections.get(section, 0))
                elif binding != "weak":  # which takes nothing from an archive
                    targets.add(outside.get(name) or defined.get(name, 0))
                    if name in defined:  # even a section that is dropped later takes its member
                        self._link(
                            whole, *(n for n in self.edges[defined[name]] if n in self.titles)
                        )
            if number in sections:
                self._link(sections[number], *(targets - {0}))

    def _add_roots(self) -> None:
        """A library's initializers and exports are there because of their objects."""
        program, origins = self._program, self._origins
        objects = self._objects()
        self.roots += self.handles(mains(program))
        for node, kind in program.graph.roots.items():
            if kind == "entry point" or (origins[node].is_own and node not in self._member_of):
                self.roots += self.handles([node])
            elif node in self._member_of:
                self._link(self._member_of[node], self._handles[node])
            else:
                self._tie(node, objects)
        if not self._member_of:
            self._guess_whole_objects(objects)
        kept = self.reached(self.roots)
        self.roots += [
            node
            for node in range(1, self.count)
            if not kept[node] and origins[node].is_own and program.labels[node]
            if node not in self._member_of and program.addresses[node] >= 0
        ]
        self._explain_the_rest()

    def _objects(self) -> dict[int, int]:
        """For the nodes of libraries that are not at hand, a node that stands for their object."""
        found: dict[int, int] = {}
        for name, nodes in self._program.listing.objects:
            nodes = [node for node in nodes if node not in self._member_of]
            if nodes and not any(
                self._origins[n].is_own and not self._origins[n].archive for n in nodes
            ):
                whole = self._new()
                self.titles[whole] = self._origins[nodes[0]].in_archive or name
                for node in nodes:
                    found[node] = whole
                    self._link(node, whole)
        return found

    def _tie(self, initializer: int, objects: Mapping[int, int]) -> None:
        """It stays while its object does, or any of the things that it sets up."""
        if initializer in objects:
            self._link(objects[initializer], initializer)
        program = self._program
        if program.report.format != "pe" and self._origins[initializer].member:
            for target in program.named_targets(initializer):
                if program.addresses[target] >= 0 and not program.graph.used_by(target):
                    self._link(target, initializer)
        elif initializer not in objects or not self._origins[initializer].library:
            self.roots.append(initializer)

    def _guess_whole_objects(self, objects: Mapping[int, int]) -> None:
        program = self._program
        used = self.reached([*program.graph.roots, *self.roots])
        theirs = [n for n in objects if program.labels[n]]
        unused = self.size_of(node for node in theirs if not used[node])
        self.takes_whole_members = unused > _UNREFERENCED_BYTES * self.size_of(theirs)
        for node, whole in objects.items() if self.takes_whole_members else ():
            self._link(whole, node)

    def _explain_the_rest(self) -> None:
        """What nothing reaches came with its member, or else with its neighbour in the file."""
        kept, before = self.reached(self.roots), 0
        for node in in_address_order(self._program):
            if not kept[node]:
                carrier = self._member_of.get(node) or before
                if carrier:
                    self._link(carrier, *self.handles([node]))
            before = node
        kept = self.reached(self.roots)
        self.roots += self.handles(node for node in self._member_of if not kept[node])

    def _add_debug_information(self) -> None:
        """A unit's stays as long as any of its symbols."""
        units = {unit: self._new(size=size) for unit, size in self._program.debug_sizes.items()}
        for node, unit in enumerate(self._program.units):
            if unit in units:
                self._link(node, units[unit])


def _is_cut(member: Member, present: Present) -> bool:
    assert member.object
    return any(
        one.section and one.size and one.binding != "local"
        for one in member.object.symbols
        if one.name not in present
    )
