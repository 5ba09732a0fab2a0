"""Say when more may go than `retained` tells, and when a source's name is a guess.

Without the link's inputs, `roots` has to guess why a file has what nothing refers to, and all that
is used from there is taken to stay. The references alone show how much depends on those guesses.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from analyzers.why.keeping import Keeping
from analyzers.why.origins import Origin, mains
from analyzers.why.program import Program

# Choices. Less is within what the figure is good for anyway.
_LEAST_BYTES, _LEAST_SHARE = 4 << 10, 0.1
_OPENING = "This figure may be too small."


def about(
    program: Program,
    origins: Sequence[Origin],
    keeping: Keeping,
    nodes: set[int],
    instead: Mapping[int, Sequence[int]],
    gone: set[int],
) -> Iterator[str]:
    """`gone` is what was found to go with `nodes`, if their users had the edges in `instead`."""
    least = max(_LEAST_BYTES, _LEAST_SHARE * keeping.size_of(gone))
    is_wasm = program.report.format == "wasm"
    starts = mains(program) + [
        node
        for node, kind in program.graph.roots.items()
        if kind != "table"
        if kind == "entry point" or (origins[node].is_own and program.labels[node][:1] not in "[")
    ]
    fewer = {user: [keeping.subjects[to] for to in edges] for user, edges in instead.items()}
    only = _used(program, [*starts, *nodes], set(), {}) - _used(program, starts, nodes, fewer)
    known = set[int]().union(*keeping.sections.values())
    size = keeping.size_of(
        node
        for node in only - gone - known
        if program.labels[node] and not (origins[node].is_own and origins[node].member)
    )
    if size >= least:
        reason = (
            "the table of functions leads there too, and Wasm does not show who filled that"
            if is_wasm
            else "only the link's archives and objects would tell whether those go too"
        )
        yield f"{_OPENING} It alone leads to another {_kib(size)}, but {reason}."
    elif (
        program.listing.hides_objects
        and _unplaced(program, origins, keeping, gone - known) >= least
    ):
        reason = "It takes code from an archive that is not at hand"
        yield f"{_OPENING} {reason}, and this linker does not name the members that came with it."
    elif is_wasm and (size := keeping.size_of(set(program.graph.anonymous) - gone)) >= least:
        reason = "Wasm does not always show who uses data"
        yield f"{_OPENING} {reason}, and {_kib(size)} of it were taken to stay."


def _unplaced(
    program: Program, origins: Sequence[Origin], keeping: Keeping, nodes: set[int]
) -> int:
    """The bytes of these that are a system library's, where nothing tells which library."""
    theirs = (n for n in nodes if n < keeping.count and not origins[n].is_own)
    unplaced = (n for n in theirs if program.labels[n][:1] not in "[" and not origins[n].library)
    return keeping.size_of(unplaced)


def is_source_unsure(program: Program, origins: Sequence[Origin], node: int) -> bool:
    """Whether only its place in the symbol table names its source, so that it may be a library's.

    That is ruled out if the archives that the file has were found.
    """
    origin, has_unit = origins[node], node < len(program.units) and program.units[node]
    is_by_place = origin.is_own and origin.source and not origin.member and not has_unit
    if not program.listing.hides_objects or not is_by_place:
        return False
    return not any(
        one.archive and one.library not in ("libc_nonshared", "libgcc") for one in origins
    )


def _used(
    program: Program, starts: Iterable[int], blocked: set[int], instead: Mapping[int, Sequence[int]]
) -> set[int]:
    seen = {*starts, *blocked}
    waiting = [*seen - blocked]
    for node in waiting:
        for target in instead[node] if node in instead else program.graph.used_by(node):
            if target not in seen:
                seen.add(target)
                waiting.append(target)
    return seen - blocked


def _kib(size: int) -> str:
    return f"{size / 1024:,.0f} KiB"
