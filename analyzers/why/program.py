"""A linked file as nodes: its symbols, imports and anonymous pieces, each with its bytes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzers import formats
from analyzers.debug_files import NO_DEBUG_FILES, DebugFiles
from analyzers.go import build_info
from analyzers.owners import ownership_of
from analyzers.reading.binary import Binary, Damage
from analyzers.references import graph
from analyzers.references.records import Graph, Root, Unsupported
from analyzers.report import Report
from analyzers.symbols import dwarf, names
from analyzers.symbols.ownership import Ownership, RowRange
from analyzers.why import listing
from analyzers.why.listing import Listing

# Compilers align code and data to at most a cache line, so a smaller gap goes with its neighbour.
_PADDING_BELOW = 64
_LEAST_DEBUG_SHARE = 0.01  # less is that of the start-up files, and not worth a second reading
# Tables that grow with the code. What no node owns of them is shared out among those that do.
_TABLES = re.compile(r"\[?(COFF )?(symbol|string)|\.(rela?\b|reloc|gcc_except_table|xdata|got)")
_UNWINDING = (".eh_frame", ".pdata")
# Made by the compiler to hold the address of another symbol.
_POINTERS = (".refptr.", "DW.ref.", "__imp_")
_LISTS: dict[str, Root] = {"__CTOR_LIST__": "constructor", "__DTOR_LIST__": "destructor"}
RUST = re.compile(r"_R[A-Z]|_ZN.*17h[0-9a-f]{16}E")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b| ?\(?\.llvm\.\d+\)?")


class Program(NamedTuple):
    """The sequences are by node."""

    report: Report
    names: Sequence[str]  # as the file has them
    labels: Sequence[str]  # demangled; empty for what a reader would not know by name
    packages: Sequence[str]
    addresses: Sequence[int]  # negative for what has no body
    sizes: Sequence[int]  # with its entries in tables
    graph: Graph
    listing: Listing
    units: Sequence[str]  # as DWARF names them; it may end before the last node
    debug_sizes: Mapping[str, int]  # by unit
    has_go: bool
    has_rust: bool
    go_module: str  # the main one
    section_starts: Sequence[int] = ()  # their addresses, in order

    def named_targets(self, node: int) -> Iterator[int]:
        """What a node refers to, itself or through nodes without a label."""
        seen, waiting = {node}, [node]
        while waiting:
            for target in self.graph.used_by(waiting.pop()):
                if target not in seen:
                    seen.add(target)
                    if self.labels[target]:
                        yield target
                    else:
                        waiting.append(target)


def load(path: str, debug: DebugFiles = NO_DEBUG_FILES) -> Program:
    """Raises Unsupported."""
    row_ranges: list[RowRange] = []
    with formats.opened(path, lambda *row_range: row_ranges.append(row_range)) as binary:
        report = formats.read(binary)
        if report.damaged:
            raise Unsupported(f"it is damaged ({report.damaged})")
        ownership = ownership_of(binary, report.format, debug)
        symbols = len(ownership.names)
        try:
            found = graph.find(binary, report.format, ownership)
            go_module = _go_module(binary, ownership)
            table = listing.read(binary, report.format, ownership, debug)
        except Damage as damage:
            raise Unsupported(f"it is damaged ({damage})") from damage
        units, debug_sizes = _units(binary, report, debug, ownership, symbols)
    labels = labels_of(ownership.names)
    for node in found.anonymous:
        labels[node] = ""
    return Program(
        report,
        ownership.names,
        labels,
        names.packages(ownership.names, ownership.has_go),
        ownership.addresses,
        _sizes(ownership, row_ranges),
        found._replace(roots={**dict(_listed_initializers(found, table)), **found.roots}),
        table,
        units,
        debug_sizes,
        ownership.has_go,
        any(map(RUST.match, ownership.names)),
        go_module,
        sorted(area.address for area in ownership.areas),
    )


class Bodies(NamedTuple):
    """The size of each symbol's body, by its label."""

    sizes: Counter[str]
    with_aliases: Counter[str]  # another link may list a body's names in another order


def bodies(path: str, debug: DebugFiles = NO_DEBUG_FILES) -> Bodies:
    """This takes no scan of the code."""
    with formats.opened(path) as binary:
        format, table = formats.read(binary).format, Listing()
        ownership = ownership_of(binary, format, debug)
        with binary.noting_damage():
            table = listing.read(binary, format, ownership, debug)
    labels, sizes = labels_of(ownership.names), Counter[str]()
    for start, end, owner in ownership.ranges:
        if ownership.addresses[owner] >= 0 or format == "wasm":
            sizes[labels[owner]] += end - start
    for _, _, owner in ownership.zeroed:
        sizes[labels[owner]] += 0
    aliases = [one for one in table.symbols if one.name != ownership.names[one.node]]
    named = zip(labels_of([one.name for one in aliases]), aliases, strict=True)
    return Bodies(
        sizes, Counter({name: sizes[labels[one.node]] for name, one in named} | {**sizes})
    )


def labels_of(symbols: Sequence[str]) -> list[str]:
    """Without rustc's hashes, which differ from one build to the next."""
    return [
        "" if label.startswith(_POINTERS) else _RUST_HASH.sub("", label)
        for label in names.symbols(symbols)
    ]


def _listed_initializers(found: Graph, table: Listing) -> Iterator[tuple[int, Root]]:
    """MinGW's start-up code walks lists that only their symbols tell from other data."""
    for symbol in table.symbols:
        if kind := _LISTS.get(symbol.name):
            yield from ((node, kind) for node in found.used_by(symbol.node))


def _go_module(binary: Binary, ownership: Ownership) -> str:
    areas = {area.name: area for area in ownership.areas}
    area = ownership.has_go and (areas.get(".go.buildinfo") or areas.get(".data"))
    modules = build_info.modules(binary, area.offset, area.size)[1:] if area else ()
    return min(modules, key=lambda one: one.version != "(devel)").name if modules else ""


def _sizes(ownership: Ownership, row_ranges: Sequence[RowRange]) -> list[int]:
    ownership.split_tables()
    sizes, unowned = [0] * len(ownership.names), Counter[str]()
    shares: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for (row, at, stop), (_, owned) in zip(
        row_ranges, ownership.split_by_owner(row_ranges), strict=True
    ):
        is_table = bool(_TABLES.match(row))
        share = shares[row] if is_table or row in _UNWINDING else None
        unowned[row] += (stop - at) * is_table
        for start, end, owner in owned:
            size = end - (at if start - at < _PADDING_BELOW and not is_table else start)
            sizes[owner] += size
            at = end
            if share is not None:
                share[owner] += size
                unowned[row] -= size
    functions = next((shares[row] for row in _UNWINDING if shares[row]), Counter())
    for row, size in (+unowned).items():
        share = shares[row] or functions
        rate = size / (share.total() or 1)
        for owner, part in share.items():
            sizes[owner] += round(part * rate)
    sizes[0] = 0
    return sizes


def _units(
    binary: Binary, report: Report, debug: DebugFiles, ownership: Ownership, symbols: int
) -> tuple[list[str], dict[str, int]]:
    """The unit of each symbol, and each unit's share of the debug information in the file."""
    areas = [section.area for section in dwarf.sections(ownership).values()]
    if sum(area.size for area in areas) <= _LEAST_DEBUG_SHARE * report.size and not debug.files:
        return [], {}
    by_unit = ownership_of(binary, report.format, debug, by_unit=True)
    shares = Counter[str]()
    for start, end, owner in by_unit.ranges:
        if owner >= symbols and any(0 <= start - area.offset < area.size for area in areas):
            shares[by_unit.names[owner]] += end - start
    rate = sum(area.size for area in areas) / (shares.total() or 1)
    return by_unit.names[:symbols], {unit: round(size * rate) for unit, size in shares.items()}
