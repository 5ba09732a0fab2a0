"""Find the nodes that a name stands for: exactly if possible, else by a part of their names."""

import difflib
import heapq
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from analyzers.symbols import names
from analyzers.why.inputs import library_stem
from analyzers.why.origins import Origin
from analyzers.why.program import Program

Kind = Literal["symbol", "scope", "file"]

# What people leave out when they write a name of the C++ library.
_UNWRITTEN = re.compile(r"\b(__cxx11::|__[12]::|_V2::|basic_)|<>|\[abi:\w+\]")
_DESCRIPTION = re.compile(
    r"(?:[\w-]+ ){1,4}?(?:for|to) | ?\[clone .*|\.(?:cold|isra|part|constprop)\b.*"
)
_SEPARATOR = re.compile(r"::|\.")
_LISTED = 5
_MOST_COMPARED = 20_000  # the largest symbols; difflib takes about a second for these


class Target(NamedTuple):
    nodes: set[int]
    kind: Kind
    title: str  # a name for all of them
    description: str
    notes: tuple[str, ...] = ()


def find(program: Program, origins: Sequence[Origin], name: str) -> Target | None:
    name = name.strip().strip("`")
    if not name:
        return None
    return (
        _symbol(program, origins, name)
        or _file(origins, name)
        or _package(program, name)
        or _by_part(program, name)
    )


def similar(program: Program, origins: Sequence[Origin], name: str) -> list[str]:
    largest = heapq.nlargest(_MOST_COMPARED, range(len(origins)), key=program.sizes.__getitem__)
    known = {plain_name(each) for each in names.short([program.names[n] for n in largest])}
    known |= {part for origin in set(origins) for part in origin[1:]}
    return difflib.get_close_matches(name, sorted(n for n in known if n[:1] != "["), 3, 0.7)


def best_name(program: Program, node: int, asked: str) -> str:
    """Of a C function's aliases, the one that was asked for, else the public one."""
    label = program.labels[node]
    if label != program.names[node] or label == asked:
        return label
    aliases = [label, *(one.name for one in program.listing.symbols if one.node == node)]
    return min(aliases, key=lambda name: (name != asked, name.startswith("_")))


def plain_name(short: str) -> str:
    """`std::ostringstream::str`, for a name with all its arguments and inline namespaces."""
    return _UNWRITTEN.sub("", names.folded(_DESCRIPTION.sub("", short)))


def _symbol(program: Program, origins: Sequence[Origin], name: str) -> Target | None:
    nodes = {symbol.node for symbol in program.listing.symbols if symbol.name == name}
    nodes |= {n for n, label in enumerate(program.labels) if name in (label, program.names[n])}
    nodes |= {n for n, label in enumerate(program.labels) if label.startswith(f"{name}(")}
    nodes = {
        node for node in nodes if program.addresses[node] >= 0 or node in program.graph.imports
    }
    nodes = {node for node in nodes if ")::" not in program.labels[node]} or nodes
    if not nodes:
        return None
    places = sorted({origins[node].title for node in nodes} - {""})
    labels = {best_name(program, node, name).partition(" [clone ")[0] for node in nodes}
    if len(labels) > 1:
        return Target(nodes, "symbol", name, f"{len(labels)} overloads of {name}")
    where = f" in {_some(places)}" if places else ""
    return Target(nodes, "symbol", name, f"the symbol {labels.pop()}{where}")


def _file(origins: Sequence[Origin], name: str) -> Target | None:
    path, stem = posixpath.normpath(name.replace("\\", "/")), library_stem(name)
    base = posixpath.basename(path)
    tests: tuple[tuple[str, Callable[[Origin], str]], ...] = (
        ("archive member", lambda o: o.in_archive * (base in (o.member, o.in_archive))),
        ("source file", lambda o: o.source * _is_same_path(o.source, path)),
        ("library", lambda o: (o.archive or o.library) * (name == o.library)),
        ("library", lambda o: (o.archive or o.library) * (stem == library_stem(o.library))),
    )
    distinct = set(origins)
    for kind, title_of in tests:
        if titles := {origin: title for origin in distinct if (title := title_of(origin))}:
            nodes = {node for node, origin in enumerate(origins) if origin in titles}
            found = sorted(set(titles.values()))
            if kind == "library" and not any(t.startswith("lib") or "." in t for t in found):
                kind = "package"
            if kind == "library":  # its templates in the project's objects are part of it
                found = [max(found, key=len)]
            return Target(nodes, "file", _some(found), f"the {kind} {_some(found)}")
    return None


def _is_same_path(known: str, asked: str) -> bool:
    """One of them may lack its folders."""
    return bool(known) and (f"/{known}".endswith(f"/{asked}") or asked.endswith(f"/{known}"))


def _package(program: Program, name: str) -> Target | None:
    """A crate is written with dashes in Cargo.toml, and a Go module has packages below it."""
    spellings = (name, name.replace("-", "_"))
    nodes = {
        node
        for node, package in enumerate(program.packages)
        if package in spellings or package.startswith(f"{name}/")
    }
    title = spellings[1] if spellings[1] in program.packages else name
    return Target(nodes, "file", title, f"the symbols of {title}") if nodes else None


def _by_part(program: Program, name: str) -> Target | None:
    """A function, class or namespace less its outer scopes, or failing that any piece of a name."""
    wanted = _SEPARATOR.split(plain_name(name.removesuffix("()")))
    piece, whole = wanted[-1].lower(), name.lower()
    nodes = [
        node
        for node, label in enumerate(program.labels)
        if (program.addresses[node] >= 0 or node in program.graph.imports) and label[:1] not in "["
        if piece in label.lower() or whole in program.names[node].lower()
    ]
    plain = dict(
        zip(nodes, map(plain_name, names.short([program.names[n] for n in nodes])), strict=True)
    )
    groups: defaultdict[str, set[int]] = defaultdict(set)
    for node, text in plain.items():
        if scope := _scope_ending_in(text, wanted):
            groups[scope].add(node)
    if not groups:
        for chosen in (
            [node for node in nodes if whole in plain[node].lower()],
            [n for n in nodes if whole in f"{program.labels[n]} {program.names[n]}".lower()],
        ):
            for node in () if groups else chosen:
                groups[plain[node]].add(node)
    if not groups:
        return None
    found = set().union(*groups.values())
    if len(groups) == 1:
        (title,) = groups
        if all(plain[node] == title for node in found) and not _has_table(program, found):
            return Target(found, "symbol", title, f"the symbol {title}")
        return Target(found, "scope", title, f"the {len(found):,} symbols of {title}")
    by_size = sorted(groups, key=lambda key: -sum(program.sizes[node] for node in groups[key]))
    note = f"{name} fits several names, which are counted together. To ask for one, choose among: "
    description = f"{len(found):,} symbols with {name} in their names"
    return Target(found, "symbol", name, description, (f"{note}{_some(by_size)}.",))


def _has_table(program: Program, nodes: Iterable[int]) -> bool:
    return any(program.labels[node].startswith(("vtable ", "typeinfo ")) for node in nodes)


def _scope_ending_in(plain: str, wanted: list[str]) -> str:
    parts = _SEPARATOR.split(plain)
    for end in range(len(wanted), len(parts) + 1):
        if parts[end - len(wanted) : end] == wanted:
            return plain[
                : len(plain) - len(("::" if "::" in plain else ".").join(["", *parts[end:]]))
            ]
    return ""


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more
