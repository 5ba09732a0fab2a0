"""Tell where each node came from, and which nodes are the project's own code.

All is the project's own unless something shows that it is not: a system archive that defines it,
the name of a runtime's symbol or source file, or an object that the linker took from a library. In
Rust only the crate that has `main` is the project's, and in Go only the main module.
"""

import contextlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzers import formats
from analyzers.elf.tables import read_image
from analyzers.reading.binary import Damage
from analyzers.symbols.names import NO_PACKAGE
from analyzers.why import objects
from analyzers.why.inputs import Member, Present, counterpart, library_stem
from analyzers.why.program import RUST, Program
from analyzers.why_records import Inputs

RUST_LIBRARY = ("std", "core", "alloc")
_MAINS = ("main", "wmain", "WinMain", "wWinMain", "__main_argc_argv", "__original_main")
_CXX_LIBRARY = ("std", "__gnu_cxx", "__cxxabiv1", "__gnu_internal")
_CXX_RUNTIME = re.compile(r"_Z(nw|na|dl|da)|__cxa_(?!atexit|finalize)|__gxx_|operator (new|delete)")
START_UP = re.compile(r"(S|r|g)?crt\w*\.[co]|cygming-crt")
_RESERVED = re.compile(r"__(?!static_init|cxx_global)|_(IO|dl|nl|Unwind|ITM)_|_(start|init|fini)$")
_RUNTIME_UNIT = re.compile(
    r"\b(libgcc|libstdc\+\+-v3|mingw-w64[\w-]*|sysdeps|compiler-rt|libcxx|libcxxabi|libunwind"
    r"|libc-bottom-half|musl(?=/src))/"
)
# What GCC and clang derive from a function's name: its parts, its statics, its file's initializer.
_DERIVED = re.compile(r"_GLOBAL__sub_I_(.+)|([^.]+)\.(?:cold|part|isra|constprop|localalias)\b.*")
_DWARF_LIBRARIES = {
    "libstdc++-v3": "libstdc++",
    "libcxx": "libc++",
    "libcxxabi": "libc++",
    "libc-bottom-half": "libc",
    "musl": "libc",
}


class Origin(NamedTuple):
    is_own: bool = True
    library: str = ""  # also a crate or a Go package
    archive: str = ""
    member: str = ""
    source: str = ""

    @property
    def in_archive(self) -> str:
        return f"{self.archive}({self.member})" if self.archive else self.member

    @property
    def title(self) -> str:
        """The one name that tells a reader most."""
        if self.is_own:
            return self.source or self.in_archive
        return self.in_archive or self.library or self.source


def find(
    program: Program, members: Sequence[Member], present: Present, inputs: Inputs
) -> list[Origin]:
    found = [Origin()] * len(program.names)
    _from_objects(program, found)
    _from_units(program, found)
    _from_names(program, found)
    _from_members(program, members, present, found)
    _from_methods(program, found)
    _from_only_source(program, found)
    _from_packages(program, found)
    _from_imports(program, inputs, found)
    for node in mains(program):
        found[node] = found[node]._replace(is_own=True)
    return found


def mains(program: Program) -> list[int]:
    """Rust's and Go's own come first: there, `main` is the runtime's."""
    found = [n for n, name in enumerate(program.labels) if name.endswith(("main", *_MAINS))]
    found = [node for node in found if program.addresses[node] >= 0]
    own = [
        node
        for node in found
        if program.labels[node] == "main.main"
        or (program.labels[node] == f"{program.packages[node]}::main" and _is_rust(program, node))
    ]
    return own or [node for node in found if program.labels[node] in _MAINS]


def _is_rust(program: Program, node: int) -> bool:
    return bool(RUST.match(program.names[node]))


def _from_objects(program: Program, found: list[Origin]) -> None:
    """A library's objects are stripped of their source's name, so the linker gives them theirs."""
    anchors: dict[int, Origin] = {}
    for name, nodes in program.listing.objects:
        if START_UP.match(name):
            origin = Origin(False, source=name)
        elif name.endswith(".o") or name in ("", "fake"):
            origin = Origin(False, member=name.removesuffix("fake"))
        else:
            origin = Origin(source=name)
        anchors |= dict.fromkeys(nodes, origin)
    by_name = {
        symbol.name: symbol.node for symbol in program.listing.symbols if symbol.binding != "local"
    }
    for symbol in program.listing.symbols:
        if symbol.node in anchors and (parent := by_name.get(_parent(symbol.name))):
            anchors.setdefault(parent, anchors[symbol.node])
    # Only its own object can refer to a local symbol.
    local = {one.node for one in program.listing.symbols if one.binding == "local"}.difference(
        by_name.values()
    ) & anchors.keys()
    for node in by_name.values() if local else ():
        if node not in anchors and (used := local.intersection(program.graph.used_by(node))):
            anchors[node] = anchors[min(used)]
    # An object's share of a section is in one piece.
    between: list[int] = []
    before, section = Origin(), 0
    for node in in_address_order(program):
        if (after := anchors.get(node)) is None:
            between.append(node)
            continue
        earlier, section = section, bisect_right(program.section_starts, program.addresses[node])
        is_within = after is before and section == earlier
        if is_within or (after.member and before.member):
            for each in between:
                found[each] = after if is_within else Origin(False)
        found[node], before, between = after, after, []


def _parent(name: str) -> str:
    if match := _DERIVED.fullmatch(name):
        return match[1] or match[2]
    return "_Z" + name[3:].rpartition("E")[0] if name.startswith("_ZZ") else ""


def in_address_order(program: Program) -> list[int]:
    addresses = program.addresses
    return sorted((n for n, at in enumerate(addresses) if at >= 0), key=addresses.__getitem__)


def _from_units(program: Program, found: list[Origin]) -> None:
    for node, unit in enumerate(() if program.has_go else program.units):  # Go's are packages
        if match := _RUNTIME_UNIT.search(unit):
            found[node] = Origin(False, _DWARF_LIBRARIES.get(match[1], match[1]), source=unit)
        elif unit:
            found[node] = found[node]._replace(source=unit)


def _from_names(program: Program, found: list[Origin]) -> None:
    """A template of the C++ library is the library's, whichever object holds its code."""
    is_llvm = any("std::__1::" in label or "std::__2::" in label for label in program.labels)
    library = "libc++" if is_llvm else "libstdc++"
    for node, name in enumerate(program.names):
        if program.packages[node] in _CXX_LIBRARY or _CXX_RUNTIME.match(name):
            found[node] = Origin(False, library, member=found[node].member)
    symbols = ((symbol.name, symbol.node) for symbol in program.listing.symbols)
    for name, node in (*symbols, *zip(program.names, range(len(found)), strict=True)):
        if found[node].is_own and _RESERVED.match(name):
            found[node] = Origin(False)


def _from_members(
    program: Program, members: Sequence[Member], present: Present, found: list[Origin]
) -> None:
    nodes = {name: n for n, name in enumerate(program.names) if program.addresses[n] >= 0}
    nodes |= {
        symbol.name: symbol.node for symbol in program.listing.symbols if symbol.binding != "local"
    }
    origins = [_of_member(member) for member in members]
    definers: defaultdict[int, list[int]] = defaultdict(list)
    for number, member in enumerate(members):
        for node in filter(None, map(nodes.get, member.defined)):
            definers[node].append(number)
    for node, numbers in definers.items():
        if found[node].is_own or not origins[numbers[0]].is_own or not found[node].library:
            found[node] = origins[numbers[0]]
    # The rest of an object comes from the member that defines all its global symbols.
    is_global = {symbol.node for symbol in program.listing.symbols if symbol.binding != "local"}
    by_file = {
        name: n for n, one in enumerate(origins) for name in (one.member, one.source) if name
    }
    for name, listed in program.listing.objects:
        sets = [set(definers.get(node, ())) for node in listed if node in is_global]
        number = min(set.intersection(*sets), default=-1) if sets else by_file.get(name, -1)
        for node in listed if number >= 0 else ():
            if not origins[number].is_own or not found[node].library:
                found[node] = origins[number]._replace(source=origins[number].source or name)
    for member, origin in zip(members, origins, strict=True):
        for symbol in member.object.symbols if member.object and not member.is_own else ():
            if symbol.binding == "local" and (same := counterpart(member, symbol, present)):
                found[same.node] = origin


def _of_member(member: Member) -> Origin:
    library = member.archive and "lib" + library_stem(member.archive)
    source = member.object.source if member.object else ""
    return Origin(member.is_own, library, member.archive, member.name, source)


def _from_methods(program: Program, found: list[Origin]) -> None:
    """A class's table lies among the libraries' data, but is from where its methods are."""
    for node, label in enumerate(program.labels):
        if label.startswith("vtable for ") and found[node] == Origin(False):
            scope = label.removeprefix("vtable for ") + "::"
            methods = (
                n for n in program.named_targets(node) if program.labels[n].startswith(scope)
            )
            found[node] = found[next(methods, node)]


def _from_only_source(program: Program, found: list[Origin]) -> None:
    """If every library is known, and names all the source files but one, the rest is from that."""
    sources = {name for name, _ in program.listing.objects if not START_UP.match(name)}
    sources -= {one.source for one in set(found) if one.archive}
    own = [name for name in sources if name and not name.endswith(".o")]
    if len(own) == 1 and not any(one.member and not one.library for one in set(found)):
        found[:] = [Origin(source=own[0]) if each == Origin() else each for each in found]


def _from_packages(program: Program, found: list[Origin]) -> None:
    """Rust's crates and Go's packages. What else such a program has came with them."""
    packages, starts = program.packages, mains(program)
    if program.has_go:
        is_theirs = [True] * len(found)
        own = {name for name in set(packages) if _is_of_module(name, program.go_module)}
    else:
        is_theirs = [_is_rust(program, node) for node in range(len(found))]
        own = {packages[node] for node in starts if is_theirs[node]}
    for node, package in enumerate(packages):
        if is_theirs[node] and package not in ("", NO_PACKAGE):
            source = (
                found[node].source
                if package in own and not program.has_go and node < len(program.units)
                else ""
            )
            found[node] = Origin(package in own, "" if package in own else package, source=source)
        elif own and found[node].is_own:
            found[node] = found[node]._replace(is_own=False)


def _is_of_module(package: str, module: str) -> bool:
    return package == "main" or bool(module and f"{package}/".startswith(f"{module}/"))


def _from_imports(program: Program, inputs: Inputs, found: list[Origin]) -> None:
    """ELF names a symbol's library only with its version. Else it is the first that has it."""
    imports = program.graph.imports
    suppliers: dict[str, str] = {}
    for library, path in inputs.shared if not all(one.library for one in imports.values()) else ():
        for name in _exports(path):
            suppliers.setdefault(name, library)
    for node, (library, name) in imports.items():
        found[node] = Origin(False, library or suppliers.get(name, ""))


def _exports(path: str) -> Iterable[str]:
    with contextlib.suppress(OSError, Damage), formats.opened(path) as binary:
        listed = objects.symbols(binary, read_image(binary), objects.DYNAMIC_TABLE)
        return [symbol.name for symbol in listed if symbol.section]
    return ()
