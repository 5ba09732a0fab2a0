"""What makes a linker keep each node, so that what would go with a part can be counted.

References are only half of it. A linker takes an archive's member whole, with all that the member
refers to and with its initializers. With --gc-sections it then drops the sections that nothing
reaches, but never an initializer. So beside the program's nodes this graph has one for each member,
one for each of its sections, and a handle for each of its symbols: a reference leads to the handle,
the handle to the section, and the section to its member and to all the symbols in it.
"""

from collections.abc import Iterable, Mapping, Sequence

from analyzers.why.program import Program

_NO_EDGES: Sequence[int] = ()


class Keeping:
    """It starts as the program's references. `relinking` and `roots` add the rest."""

    def __init__(self, program: Program) -> None:
        self.count = len(program.names)  # of the nodes that are the program's
        self.edges = [program.graph.used_by(node) for node in range(self.count)]
        self.sizes = list(program.sizes)
        self.subjects = list(range(self.count))  # the program's node that each stands for, or 0
        self.titles: dict[int, str] = {}  # of the members
        self.handle_of: dict[int, int] = {}  # by the node of a member's symbol
        self.member_of: dict[int, int] = {}
        self.sections: dict[int, set[int]] = {}  # the program's nodes in each
        # They count only where nothing else explains their target, as a weak reference does.
        self.spare_edges: list[tuple[int, int]] = []
        self.roots: list[int] = []

    def new(self, subject: int = 0, size: int = 0) -> int:
        self.edges.append(_NO_EDGES)
        self.sizes.append(size)
        self.subjects.append(subject)
        return len(self.edges) - 1

    def link(self, node: int, *targets: int) -> None:
        edges = self.edges[node]
        if not isinstance(edges, list):
            edges = self.edges[node] = list(edges)
        edges.extend(targets)

    def handles(self, nodes: Iterable[int]) -> list[int]:
        """What a reference to each of these leads to."""
        return [self.handle_of.get(node, node) for node in nodes]

    def size_of(self, nodes: Iterable[int]) -> int:
        return sum(map(self.sizes.__getitem__, nodes))

    def reached(
        self,
        starts: Iterable[int],
        blocked: Sequence[int] = (),
        instead: Mapping[int, Sequence[int]] = {},
    ) -> bytearray:
        """A flag for each node. `instead` replaces the edges of some."""
        seen, edges = bytearray(len(self.edges)), self.edges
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
        whole = (section for section, held in self.sections.items() if held <= nodes)
        left = self.reached(self.roots, [*nodes, *self.handles(nodes), *whole], instead)
        return {n for n, was in enumerate(self.reached(self.roots)) if was and not left[n]} | nodes
