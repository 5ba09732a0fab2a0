"""Decide whether a mention of the folder in a program's data is harmless.

It is if it names a compiled source, or if it only looks like the folder, as the end of
"textDocument/workspace" does. The second can be told only where strings have an end. Those of Rust
and Go have none, and run into their neighbours.
"""

import os
import re
from functools import cached_property, lru_cache

from analyzers.folder.layouts import Layout, Region
from analyzers.folder.mentions import MORE_OF_A_NAME, Mention, Needed, chunks, mentions
from analyzers.reading.binary import Binary

# Not those of scripts or shaders, which a program loads as it runs.
_SUFFIXES = (
    "c cc cp cpp cxx c++ C cppm ixx h hh hpp hxx h++ H inc inl ipp tcc tpp def m mm cu cuh hip "
    "s S asm y yy l ll rl re rs go zig swift d f for f77 f90 f95 f03 f08 F F90 adb ads pyx pxd vala"
)
_SUFFIX = re.compile(
    rb"\.(?:(?:%s)(?![.+~-]*\w|/)|rs)" % b"|".join(map(re.escape, _SUFFIXES.encode().split()))
)
_PYTHON_SUFFIX = re.compile(rb"\.py")
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1a\x1c-\x1f\x7f]*")
_SHOWN = re.compile(rb"[^\0-\x20\x7f-\xff\"'`:;,<>()]*")
_LONGEST_SHOWN = 90  # below the folder. A choice: a note stays on a line or two
# A shorter lead may be the bytes of a number, unless the string starts with it. A choice.
_SHORTEST_LEAD = 4
_RUN_ON_MARKS = (
    *(b"/rustc/", b"rustc version", b"library/core/src/", b"rust_begin_unwind", b"_ZN4core"),
    *(b"\xff Go buildinf:", b"\xff Go build ID:", b"go object "),
)
_JAVA_CLASS = b"\xca\xfe\xba\xbe"
# The end of Rust's panic::Location in 64 bits: the length of a file's name, a line and a column.
_LOCATION = re.compile(rb"([^\0])\0{7}..\0\0[^\0]\0\0\0", re.DOTALL)
_LOCATION_SIZE = 16
_CONSTANTS = (".data.rel.ro", ".rodata", ".rdata", ",__const")
_MOST_REMEMBERED = 4096  # a choice


class Folder:
    """The folder's name, and what was in it."""

    def __init__(self, name: str, contents: str) -> None:
        self.name = os.fsencode(name.rstrip("/"))
        self._contents = os.fsencode(contents)
        self.has = lru_cache(_MOST_REMEMBERED)(self._has)
        self.listing = lru_cache(64)(self._listing)

    def has_file(self, path: bytes) -> bool:
        return self.has(path) and not self.has(path + b"/")

    def existing_start(self, path: bytes) -> bytes:
        """Return the longest start of a path, which may run on, that names something here."""
        found = b""
        while path.startswith(b"/", len(found)):
            rest = path[len(found) + 1 :]
            names = [name for name in (*self.listing(found), b".", b"..") if rest.startswith(name)]
            if not names:
                break
            found += b"/" + max(names, key=len)
        return found

    def _has(self, path: bytes) -> bool:
        place = self._place(path)
        return place is not None and os.path.lexists(place + b"/" * path.endswith(b"/"))

    def _listing(self, path: bytes) -> list[bytes]:
        place = self._place(path)
        try:
            return [] if place is None else os.listdir(place)
        except OSError:
            return []

    def _place(self, path: bytes) -> bytes | None:
        below = os.path.normpath(path.lstrip(b"/"))
        return None if below.split(b"/")[0] == b".." else os.path.join(self._contents, below)


class Data:
    """The data of one file."""

    def __init__(self, binary: Binary, head: bytes, layout: Layout, folder: Folder) -> None:
        self._binary, self._head, self._layout, self._folder = binary, head, layout, folder
        is_bytecode = layout.format == "other" and head[2:4] == b"\r\n" and b"\0" in head
        self._suffix = _PYTHON_SUFFIX if is_bytecode else _SUFFIX

    def check(self, region: Region, contents: Binary) -> None:
        """Raise Needed for the first mention in a region that is not harmless."""
        folder, source_end = self._folder.name, 0
        for mention in mentions(contents, folder):
            if mention.at < source_end:  # as in /workspace/src/workspace.c
                continue
            if region.role == "data" and (source := self._source(mention)):
                source_end = mention.at + len(folder) + len(source)
            elif not self._is_other_name(mention, region):
                what = "the run-time path" if region.role == "loader" else "the path"
                raise Needed(f"{what} {self._shown(mention, region)}")

    def _source(self, mention: Mention) -> bytes:
        if not mention.after.startswith(b"/"):
            return b""
        text = _start(_TEXT, mention.after)
        for match in self._suffix.finditer(text):
            path = text[: match.end()]
            if not self._folder.has_file(path):
                continue
            if MORE_OF_A_NAME.match(text, len(path)) and not self._may_run_on(path, text):
                continue
            if not (path.endswith(b".rs") and self._is_two_strings(path)):
                return path
        return b""

    def _may_run_on(self, path: bytes, text: bytes) -> bool:
        """Tell whether what follows a source's name is another string, as it is not in a.rst."""
        if self._suffix is _SUFFIX and not self._has_run_on_strings:
            return False
        return len(self._folder.existing_start(text)) <= len(path)

    def _is_two_strings(self, path: bytes) -> bool:
        """Tell "/workspace/" before "src/main.rs" from one name, by the lengths that panics use."""
        if len(self._folder.name) + len(path) in self._location_lengths:
            return False
        roots = (match.end() for match in re.finditer(b"/", path))
        return any(
            len(path) - end in self._location_lengths
            for end in roots
            if self._folder.has(path[:end] + b"Cargo.lock")
        )

    def _is_other_name(self, mention: Mention, region: Region) -> bool:
        lead = mention.lead
        if not lead and not mention.is_longer_name:
            return False
        if self._runs_on(region):
            return self._is_own_module(mention)
        text = _start(_TEXT, mention.after)
        if not self._is_delimited and not mention.after.startswith(b"\0", len(text)):
            return False
        if mention.is_longer_name or len(lead) >= _SHORTEST_LEAD:
            return True
        starts_string = mention.before[: -len(lead)][-1:] in b"\0\n\t \"'=:("
        return starts_string and (len(lead) > 1 or (lead in b".~" and not self._is_java))

    def _is_own_module(self, mention: Mention) -> bool:
        """Recognize src/workspace.rs or internal/workspace, if the project has such a thing."""
        lead, name = mention.lead, self._folder.name
        ending = b".rs" if mention.after.startswith(b".rs") else b"/"
        starts = (lead[at:] for at in range(len(lead) - 2))
        return any(self._folder.has(start + name + ending) for start in starts if start[:1] != b"/")

    def _shown(self, mention: Mention, region: Region) -> str:
        rest = _start(_SHOWN, mention.after)
        if self._runs_on(region) and not mention.after.startswith(b"\0", len(rest)):
            rest = self._folder.existing_start(rest)
        elif not rest.startswith(b"/"):
            rest = b""
        below = rest.decode(errors="replace")
        below = below if len(below) <= _LONGEST_SHOWN else below[:_LONGEST_SHOWN] + "..."
        return self._folder.name.decode(errors="replace") + below

    def _runs_on(self, region: Region) -> bool:
        return region.role == "data" and not self._is_delimited and self._has_run_on_strings

    @property
    def _is_java(self) -> bool:
        return self._head.startswith(_JAVA_CLASS)

    @cached_property
    def _is_delimited(self) -> bool:
        """Text inside an archive, or a class, in which a tag and a length part the strings."""
        return self._is_java or _TEXT.fullmatch(self._head) is not None

    @cached_property
    def _has_run_on_strings(self) -> bool:
        overlap = max(map(len, _RUN_ON_MARKS))
        pieces = chunks(self._binary, overlap)
        return any(mark in piece for piece in pieces for mark in _RUN_ON_MARKS)

    @cached_property
    def _location_lengths(self) -> set[int]:
        return {
            match[1][0]
            for region in self._layout.regions
            if region.name.endswith(_CONSTANTS)
            for chunk in chunks(region.of(self._binary), _LOCATION_SIZE)
            for match in _LOCATION.finditer(chunk)
        }


def _start(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    match = pattern.match(data)
    return match[0] if match else b""
