"""Replace the folder's name in debug information with a relative path of the same length.

The path leads from the project's root, where a debugger is started. But a debugger puts a unit's
own folder before a relative path, and only gdb also tries it without. So if all units were compiled
in one folder, such as build/, the other paths lead from there.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

from analyzers.folder import packing
from analyzers.folder.draft import Draft, Held, Target
from analyzers.folder.layouts import Layout, Packing, Region
from analyzers.folder.mentions import CHUNK, Mention, Needed, chunks, mentions, places
from analyzers.reading.binary import Binary
from analyzers.reading.parts import Part

Change = tuple[int, bytes]

# These hold numbers alone, so they are not unpacked. They are most of Go's debug information.
_NUMBERS = frozenset(
    (
        *("abbrev", "addr", "aranges", "frame", "loc", "loclists", "ranges", "rnglists"),
        "str_offsets",
    )
)
# In these, every string follows a zero. Elsewhere it may follow a number that looks like letters.
_STRING_TABLES = ("str", "line_str")
_SHORTEST_LEAD = 4
# Of one table. A choice that bounds memory, far above the folders and sources of any program.
_MOST_STRINGS = 100_000
# Each string in the folder's name costs a search of the entries. Past this size, a choice, only
# the one that decides the replacement is searched for.
_LARGEST_SEARCHED_FULLY = 4 << 20
_LONGEST_FOLDER = 4096  # PATH_MAX
_STT_FILE = 4
_SHARED = "debug information that shares its bytes with another name"


class Sections:
    """The regions of one file, unpacked when first asked for."""

    def __init__(self, binary: Binary, layout: Layout, scratch: packing.Scratch) -> None:
        self.binary, self.layout, self.scratch = binary, layout, scratch
        self._unpacked: dict[Region, Binary] = {}
        self._files = ExitStack()

    def contents(self, region: Region) -> Binary:
        if not region.packing:
            return region.of(self.binary)
        if region not in self._unpacked:
            method, header_size, size, _ = region.packing
            stream = Part(self.binary, region.offset + header_size, region.size - header_size)
            file = self._files.enter_context(self.scratch.filled(packing.unpacked(stream, method)))
            self._unpacked[region] = Held(file)
            if self._unpacked[region].size != size:
                raise Needed(packing.UNREADABLE)
        return self._unpacked[region]

    def forget(self) -> None:
        """Free what was unpacked."""
        self._unpacked.clear()
        self._files.close()

    def of_kind(self, kind: str) -> Binary | None:
        region = next((each for each in self.layout.regions if each.kind == kind), None)
        return self.contents(region) if region else None


def rewrite(sections: Sections, folder: bytes, output: bytes, target: Target) -> None:
    """`output` is the path of the output within the folder."""
    compiled_in = _compiled_in(sections, folder, output)
    for region in sections.layout.regions:
        if region.role == "symbol_names" and not region.packing:
            changes = _in_file_symbols(sections, region, folder)
        elif region.role == "debug" and region.kind not in _NUMBERS:
            changes = _in_section(sections, region, folder, compiled_in)
        else:
            continue
        if region.packing:
            _repack(sections, region, region.packing, changes, target)
        else:
            for at, data in changes:
                target.write(region.offset + at, data)
        if not sections.layout.merges_tails:  # an object may have thousands of sections
            sections.forget()


def _relative(folder: bytes, start: bytes = b"") -> bytes:
    """The way to the folder from `start`, which is a path such as /build within it."""
    return (b"../" * start.count(b"/") or b".").ljust(len(folder), b"/")


def _compiled_in(sections: Sections, folder: bytes, output: bytes) -> bytes:
    """Such as /build, or nothing. It must hold the output, or it may be missing in a checkout."""
    if not sections.layout.merges_tails or not (strings := sections.of_kind("line_str")):
        return b""
    from analyzers.folder.references import compile_folders

    names = {
        strings.read(at, min(_LONGEST_FOLDER, strings.size - at), "a folder").partition(b"\0")[0]
        for at in compile_folders(sections.of_kind, sections.layout.order)
        if at < strings.size
    }
    ours = [name[len(folder) :] for name in names if (name + b"/").startswith(folder + b"/")]
    if len(ours) != 1 or len(_relative(folder, ours[0])) > len(folder):
        return b""
    return ours[0] if (b"/" + output).startswith(ours[0] + b"/") else b""


def _in_section(
    sections: Sections, region: Region, folder: bytes, compiled_in: bytes
) -> Iterator[Change]:
    found = mentions(sections.contents(region), folder)
    found = (each for each in found if each.is_whole and not each.is_longer_name)
    if region.kind in _STRING_TABLES and sections.layout.merges_tails:
        yield from _in_merged_strings(sections, region.kind, _listed(found), folder, compiled_in)
        return
    shortest = 1 if region.kind in (*_STRING_TABLES, "line") else _SHORTEST_LEAD
    for mention in found:
        if len(mention.lead) < shortest and not mention.lead.endswith(b".."):
            yield mention.at, _relative(folder)


def _listed(found: Iterator[Mention]) -> list[Mention]:
    """Keep no more of each than tells whether it has a lead, and whether it ends its string."""
    listed = [
        Mention(each.at, b"x" if each.lead else b"", each.after[:1], True)
        for each in islice(found, _MOST_STRINGS + 1)
    ]
    if len(listed) > _MOST_STRINGS:
        raise Needed("more paths in debug information than are rewritten")
    return listed


def _in_merged_strings(
    sections: Sections, table: str, found: list[Mention], folder: bytes, compiled_in: bytes
) -> Iterator[Change]:
    """Change no byte that is also part of another string, such as a variable's name "space"."""
    if not found:
        return
    from analyzers.folder.references import referred_to

    paths: set[int] = set()
    names: set[int] = set()
    unsure: set[int] = set()
    for mention in found:
        inside = range(mention.at + 1, mention.at + len(folder))
        if mention.lead:  # the folder itself may be stored as the end of this longer path
            paths.add(mention.at)
        elif mention.after != b"\0":
            paths.update(inside)
        elif table == "str" and _is_large(sections.of_kind("info")):
            names.update(inside[:1])
            unsure.update(inside[1:])
        else:
            names.update(inside)
    used = unsure | referred_to(table, paths, names, sections.of_kind, sections.layout.order)
    if used & paths:
        raise Needed(_SHARED)
    strings = sections.of_kind(table)
    own = set(places(strings, folder + compiled_in + b"\0")) if compiled_in and strings else set()
    for mention in found:
        if mention.lead:
            continue
        whole = _relative(folder, b"" if mention.at in own else compiled_in)
        kept = next((at for at in range(1, len(folder)) if mention.at + at in used), None)
        # The path ends before the other string starts: "." will do, and so will no folder at all.
        yield mention.at, whole if kept is None else b".\0"[-min(kept, 2) :]


def _is_large(section: Binary | None) -> bool:
    return section is not None and section.size > _LARGEST_SEARCHED_FULLY


def _in_file_symbols(sections: Sections, region: Region, folder: bytes) -> Iterator[Change]:
    """A name that shares its bytes with another symbol's stays: nothing opens it."""
    found = _listed(mentions(region.of(sections.binary), folder))
    starts = {each.at for each in found if each.after == b"/" and not each.lead}
    if not starts or not sections.layout.symbols:
        return
    table, size = sections.layout.symbols
    layout = sections.layout.order + ("IB19x" if size == 24 else "I8xB3x")
    inside = {start + at: start for start in starts for at in range(len(folder))}
    files, shared = set(), set()
    total, step = table.size // size, CHUNK // size
    for first in range(0, total, step):
        at, count = table.offset + first * size, min(step, total - first)
        for name_at, info in sections.binary.table(layout, at, count, "the symbol table"):
            if name_at in starts and info & 0xF == _STT_FILE:
                files.add(name_at)
            elif name_at in inside:
                shared.add(inside[name_at])
    for at in sorted(files - shared):
        yield at, _relative(folder)


def _repack(
    sections: Sections, region: Region, how: Packing, changes: Iterator[Change], target: Target
) -> None:
    start, room = region.offset + how.header_size, region.size - how.header_size
    with Draft(sections.contents(region), sections.scratch.file) as draft:
        for at, data in changes:
            draft.write(at, data)
        if not draft.changes:
            return
        target.writable()
        file = packing.packed(draft.written(), how.method, room, sections.scratch)
    if file is None:
        raise Needed("compressed debug information that cannot be rewritten")
    with file:
        stream = Held(file)
        for number, chunk in enumerate(chunks(stream)):
            target.write(start + number * CHUNK, chunk)
    for at in range(stream.size, room, CHUNK):
        target.write(start + at, bytes(min(CHUNK, room - at)))
    if how.size_field:  # zlib's readers stop at the end of the stream, but zstd's do not
        at, layout = how.size_field
        target.write(at, struct.pack(layout, how.header_size + stream.size))
