"""Give Keeping the exact edges of the members that are at hand, from their relocations."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from analyzers.why import objects
from analyzers.why.inputs import Member, Present, counterpart
from analyzers.why.keeping import Keeping
from analyzers.why.program import Program

# Sections that no collection drops: those that __start_ and __stop_ symbols enclose, and in GNU
# ld's PE the unwinding records, which in turn keep their functions.
_ALWAYS_KEPT = re.compile(r"[^.]|\.pdata")
_LABELS = (".L", "$")  # the assembler's own
# A choice. A program that overrides a library's function makes few members look cut.
_MOST_CUT_MEMBERS = 0.01


class _Placed(NamedTuple):
    member: Member
    node: int
    sections: Mapping[int, int]  # by number, the nodes of those that the file may have


def add(keeping: Keeping, program: Program, linked: Sequence[Member], present: Present) -> None:
    members = [one for one in linked if one.archive and one.object]
    if not members:
        return
    certain = [_is_cut(one, present) for one in members if one.has_strong]
    is_whole = sum(certain) <= _MOST_CUT_MEMBERS * len(certain) and not program.has_rust
    if is_whole:  # the others only have some template in common with the file
        members = [m for m in members if m.has_strong or (m.defined and not _is_cut(m, present))]
    archived = {one.name for one in members}
    loose = {name for m in linked if not m.archive and m.name not in archived for name in m.defined}
    # Every object that uses an inline function has a copy, so a reference to it takes no member.
    copies = Counter(name for member in members for name in member.defined)
    copied = loose | {name for name, count in copies.items() if count > 1}
    copied |= {name for name, found in present.items() if not program.labels[found[-1].node]}
    placed = [_place(keeping, one, present, copied, is_whole) for one in members]
    if program.has_rust:  # its standard library is one object, whose dropped code takes members too
        keeping.roots += (one.node for one in placed if not one.member.is_own)
    outside = _outside_members(keeping, program)
    for node in range(keeping.count):
        edges = keeping.edges[node]
        if node in outside:
            keeping.edges[node] = keeping.handles(edges)
        else:  # relocations tell the rest
            keeping.edges[node] = [to for to in edges if to not in keeping.member_of]
    targets = {name: keeping.handles([found[-1].node])[0] for name, found in present.items()}
    targets |= {one.name: node for node, one in program.graph.imports.items()}
    definers = defaultdict[str, list[int]](list)
    for member, node, _ in placed:
        for symbol in member.object.globals if member.object else ():
            if symbol.name not in loose:
                definers[symbol.name].append(node)
    for one in placed:
        _relocate(keeping, one, targets)
        # Even a reference from a section that is dropped later takes a member.
        taken = (n for n in one.member.undefined if not is_whole or n in copied)
        for first, *others in filter(None, map(definers.get, taken)):
            keeping.link(one.node, first)
            keeping.spare_edges += ((one.node, other) for other in others)


def _is_cut(member: Member, present: Present) -> bool:
    symbols = member.object.globals if member.object else ()
    return any(one.kind == objects.FUNCTION and one.name not in present for one in symbols)


def _place(
    keeping: Keeping, member: Member, present: Present, copied: Container[str], is_whole: bool
) -> _Placed:
    """Add the nodes of a member and of its sections."""
    assert member.object
    whole, sections, dropped = keeping.new(), defaultdict[int, int](keeping.new), set()
    keeping.titles[whole] = f"{member.archive}({member.name})"
    for symbol in member.object.symbols:
        if not symbol.section or not symbol.name or symbol.name.startswith(_LABELS):
            continue
        section = sections[symbol.section]
        if not (found := counterpart(member, symbol, present)):
            dropped |= {symbol.section} if symbol.kind == objects.FUNCTION else set()
            continue
        node = found.node
        keeping.sections.setdefault(section, set()).add(node)
        keeping.subjects[section] = keeping.subjects[section] or node
        keeping.link(section, node)
        is_only_copy = symbol.binding != "weak" or symbol.name not in copied
        if is_only_copy and found.size == symbol.size and node not in keeping.handle_of:
            keeping.handle_of[node], keeping.member_of[node] = keeping.new(node), whole
            keeping.link(keeping.handle_of[node], section)
    for number in member.object.references.keys() | sections.keys():
        keeping.link(sections[number], whole)
        if is_whole or _ALWAYS_KEPT.match(member.object.sections.get(number, "")):
            keeping.link(whole, sections[number])
    kept = {
        n: s for n, s in sections.items() if is_whole or n not in dropped or s in keeping.sections
    }
    return _Placed(member, whole, kept)


def _outside_members(keeping: Keeping, program: Program) -> set[int]:
    """The symbols that no member gave, and the anonymous data that they lead to."""
    labels = program.labels
    waiting = [n for n in range(keeping.count) if labels[n] and n not in keeping.handle_of]
    found = set(waiting)
    for node in waiting:
        new = [to for to in keeping.edges[node] if not labels[to] and to not in found]
        found.update(new)
        waiting += new
    return found


def _relocate(keeping: Keeping, placed: _Placed, targets: Mapping[str, int]) -> None:
    member, _, sections = placed
    assert member.object
    for number, symbols in member.object.references.items():
        if not (source := sections.get(number)):
            continue
        found = set()
        for symbol in symbols:
            target = sections.get(symbol.section) if symbol.section else targets.get(symbol.name)
            if target and not symbol.section and symbol.binding == "weak":
                keeping.spare_edges.append((source, target))
            elif target:
                found.add(target)
        keeping.link(source, *found)
