"""Find the shortest way from the project's own code to some nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from analyzers.why.keeping import Keeping

# Each takes a walk through what would go. A choice, which bounds the time on a large program.
_MOST_STEPS = 3_000_000


def shortest(
    starts: Iterable[int],
    ends: set[int],
    edges: Callable[[int], Sequence[int]],
    is_shown: Callable[[int], object],
) -> list[int]:
    """Nodes that are not shown add nothing to the length. Of equal ways, the first start's wins."""
    before = dict.fromkeys(starts, 0)
    waiting = deque(before)
    while waiting:
        for target in edges(node := waiting.popleft()):
            if target in before:
                continue
            before[target] = node
            if target in ends:
                way = [target]
                while before[way[-1]]:
                    way.append(before[way[-1]])
                return way[::-1]
            if is_shown(target):
                waiting.append(target)
            else:
                waiting.appendleft(target)
    return []


def flood(keeping: Keeping, starts: Iterable[int], within: set[int]) -> set[int]:
    """What these lead to, without leaving `within`."""
    seen = {node for node in starts if node in within}
    waiting = list(seen)
    for node in waiting:
        for target in keeping.edges[node]:
            if target in within and target not in seen:
                seen.add(target)
                waiting.append(target)
    return seen


def heaviest_first(
    keeping: Keeping, nodes: Sequence[int], leads: Callable[[int], Iterable[int]], within: set[int]
) -> list[int]:
    """By the bytes that each one's `leads` reach."""
    weights, steps = dict.fromkeys(nodes, 0), 0
    for node in nodes:
        if steps < _MOST_STEPS:
            reached = flood(keeping, leads(node), within)
            weights[node], steps = keeping.size_of(reached), steps + 5 * len(reached)
    return sorted(nodes, key=lambda node: -weights[node])
