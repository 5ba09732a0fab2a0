"""Name what one linked file has and another lacks, and the project's code that brought it in."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from analyzers.references.records import Unsupported
from analyzers.why import chains, doubts, program
from analyzers.why.answers import Linked, analyzed
from analyzers.why.origins import RUST_LIBRARY
from analyzers.why.program import Bodies
from analyzers.why_records import Cause, Side

# Choices: what is less than either is not worth a sentence.
_LEAST_BYTES, _LEAST_SHARE = 2 << 10, 0.1
_MOST_CAUSES = 3


def between(new: Side, old: Side) -> list[Cause]:
    """The largest first. Only a file that has much that the other lacks is scanned."""
    now, then = (program.bodies(side.path, side.debug) for side in (new, old))
    if not _is_named(now.sizes) or not _is_named(
        then.sizes
    ):  # else stripping a file would lose its libraries
        return []
    gained, lost = _growth(now, then), _growth(then, now)
    least = max(_LEAST_BYTES, _LEAST_SHARE * max(gained.total(), lost.total()))
    found: list[Cause] = []
    for side, growth, other, sign in ((new, gained, then, 1), (old, lost, now, -1)):
        with contextlib.suppress(Unsupported):
            if growth.total() >= least:
                causes = _of_growth(analyzed(side), growth, other.with_aliases)
                found += (c._replace(size=sign * c.size) for c in causes if c.size >= least)
    return sorted(_netted(found, least), key=lambda cause: -abs(cause.size))[:_MOST_CAUSES]


def _is_named(sizes: Counter[str]) -> bool:
    return 2 * sum(size for name, size in sizes.items() if name[:1] not in "[") > sizes.total()


def _growth(now: Bodies, then: Bodies) -> Counter[str]:
    grown = now.sizes - then.with_aliases
    return Counter({name: size for name, size in grown.items() if name[:1] not in "["})


def _netted(causes: list[Cause], least: float) -> Iterator[Cause]:
    """A library that both gained and lost, as when it is updated, is one cause."""
    by_name = defaultdict(list)
    for cause in causes:
        by_name[cause.what].append(cause)
    for same in by_name.values():
        size = sum(cause.size for cause in same)
        if abs(size) >= least:
            yield max(same, key=lambda cause: cause.size * size)._replace(size=size)


def _of_growth(linked: Linked, growth: Counter[str], other: Counter[str]) -> Iterator[Cause]:
    found, origins, keeping = linked
    labels = found.labels
    new = {n for n, label in enumerate(labels) if label in growth and label not in other}
    new = {node for node in new if found.addresses[node] >= 0}
    left = {
        node
        for node in keeping.gone_with(new)
        if node >= keeping.count or labels[node] not in other or not labels[node]
    }
    own = linked.own_code()
    # What a system's library adds is told apart from the project's archive that uses it.
    for is_own in (False, True):
        entries = {
            user: used
            for user in own
            if (
                used := [
                    node
                    for node in found.named_targets(user)
                    if node in left and origins[node].is_own == is_own
                    if not is_own or origins[node].library not in ("", origins[user].library)
                ]
            )
        }
        yield from _through(linked, entries, left)
    yield from _in_place(linked, growth, other, left)


def _through(linked: Linked, entries: Mapping[int, list[int]], left: set[int]) -> Iterator[Cause]:
    """Give each user all that it leads to, the one with most first. That is taken out of `left`."""
    _, origins, keeping = linked
    users = chains.heaviest_first(keeping, [*entries], lambda n: keeping.handles(entries[n]), left)
    for user in users:
        by_library = defaultdict[str, list[int]](list)
        for node in entries[user]:
            library = origins[node].library
            by_library["std" if library in RUST_LIBRARY else library] += keeping.handles([node])
        floods = {name: chains.flood(keeping, nodes, left) for name, nodes in by_library.items()}
        # Rust's own library comes last, since its generic code leads into every crate.
        for name in sorted(floods, key=lambda n: (n in ("", "std"), -len(floods[n]))):
            if nodes := chains.flood(keeping, by_library[name], left):
                left -= nodes
                what = name or _main_library(linked, nodes)
                yield Cause(
                    keeping.size_of(nodes), what, linked.short_name(user), origins[user].source
                )


def _main_library(linked: Linked, nodes: set[int]) -> str:
    sizes = Counter[str]()
    for node in nodes:
        if node < linked.keeping.count and linked.origins[node].library:
            sizes[linked.origins[node].library] += linked.keeping.sizes[node]
    name, size = max(sizes.items(), key=lambda item: item[1], default=("", 0))
    return name if 2 * size > linked.keeping.size_of(nodes) else "a static library"


def _in_place(
    linked: Linked, growth: Counter[str], other: Counter[str], left: set[int]
) -> Iterator[Cause]:
    """What is new or larger otherwise, by library or source file, or by symbol if one has most."""
    found, origins, keeping = linked
    places: defaultdict[str, Counter[int]] = defaultdict(Counter)
    grown = Counter(growth)
    for node, label in enumerate(found.labels):
        if label in grown and found.addresses[node] >= 0:
            size = grown.pop(label)
            if node in left:  # with the anonymous data that it uses
                nodes = {
                    node,
                    *(n for n in found.graph.used_by(node) if not found.labels[n]),
                } & left
                size = keeping.size_of(nodes)
                left -= nodes
            elif label not in other:  # it has its cause already
                continue
            places[origins[node].library or origins[node].source][node] += size
    for place, sizes in places.items():
        ((node, size),) = sizes.most_common(1)
        if origins[node].is_own and 2 * size >= sizes.total():
            yield Cause(size, f"`{linked.short_name(node)}`", "", origins[node].source)
        elif doubts.is_source_unsure(found, origins, node):
            yield Cause(sizes.total(), f"{place} or a static library")
        elif place:
            yield Cause(sizes.total(), place)
