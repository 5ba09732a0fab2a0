"""Read a source map (ECMA-426), as far as it says which source each piece of a bundle came from."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, compress
from operator import itemgetter
from typing import Any, NamedTuple

from analyzers.reading.binary import Damage

NO_SOURCE = -1
_DIGITS = {
    digit: value
    for value, digit in enumerate(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    )
}
_GUARD = ")]}'"  # a server may put a line that starts so before a map
_NUMBER = "[g-z0-9+/]{0,6}+[A-Za-f]"  # 32 bits, in digits of 5
# A segment has 1, 4 or 5 numbers. Those after the column and the source make most of them unique,
# and are not needed. A garbled one gives nothing.
_START = re.compile(f"(?!,)({_NUMBER}(?:{_NUMBER}(?={_NUMBER * 2}(?:,|{_NUMBER},))|(?=,))|)[^,]*+,")
# A choice. The format forbids an index map inside another, though some tools nest one or two.
_DEEPEST = 8


class Line(NamedTuple):
    """Where pieces start on a line of the bundle, in UTF-16 units, and the source of each."""

    number: int
    columns: list[int]
    sources: list[int]


class _Section(NamedTuple):
    line: int
    column: int
    mappings: str
    first_source: int
    source_count: int


class SourceMap:
    """Raises Damage, here and from `lines`, for what the format does not allow."""

    def __init__(self, data: bytes) -> None:
        try:
            text = data.decode("utf-8-sig", "replace")
            document = json.loads(text.partition("\n")[2] if text.startswith(_GUARD) else text)
        except (ValueError, RecursionError):
            raise Damage("it is not JSON") from None
        self.sources: list[str] = []
        self._sections = list(self._sections_of(document, 0, 0, 0))
        self.debug_id = str(document.get("debugId") or document.get("debug_id") or "")

    def lines(self) -> Iterator[Line]:
        """In the bundle's order. A line that several sections share comes once for each."""
        steps = _Steps()
        for section in self._sections:
            yield Line(section.line, [section.column], [NO_SOURCE])  # ends the section before
            yield from _lines(section, steps)

    def _sections_of(self, document: Any, line: int, column: int, depth: int) -> Iterator[_Section]:
        match document:
            case {"sections": list(sections)} if depth < _DEEPEST:
                for section in sections:
                    match section:
                        case {"offset": {"line": int(down), "column": int(right)}, "map": inner}:
                            start = right if down else column + right
                            yield from self._sections_of(inner, line + down, start, depth + 1)
                        case _:
                            raise Damage("a section lacks its offset or its map")
            case {"mappings": str(mappings), "sources": list(sources)}:
                root = document.get("sourceRoot")
                root = root.removesuffix("/") + "/" if root and isinstance(root, str) else ""
                yield _Section(line, column, mappings, len(self.sources), len(sources))
                self.sources += (root + each if isinstance(each, str) else "" for each in sources)
            case _:
                raise Damage("it lacks `sources` or `mappings`")


class _Steps(dict[str, tuple[int, int, bool]]):
    """For a segment's start: how far it moves the column and the source, and if it has a source.

    Few differ, so each is decoded once, and a line is summed without a loop in Python.
    """

    def __missing__(self, start: str) -> tuple[int, int, bool]:
        numbers, value, shift = [], 0, 0
        for digit in map(_DIGITS.__getitem__, start):
            value |= (digit & 31) << shift
            shift += 5
            if digit < 32:
                numbers.append(-(value >> 1) if value & 1 else value >> 1)
                value = shift = 0
        if not numbers:
            raise Damage("its mappings are garbled")
        step = self[start] = numbers[0], sum(numbers[1:]), len(numbers) > 1
        return step


def _lines(section: _Section, steps: _Steps) -> Iterator[Line]:
    source, end = section.first_source, section.first_source + section.source_count
    for number, text in enumerate(section.mappings.split(";")):
        if not (found := list(map(steps.__getitem__, _START.findall(text + ",")))):
            continue
        moves, changes, has_source = (list(map(itemgetter(at), found)) for at in range(3))
        is_sorted = min(moves) >= 0  # tools write them in order, though they need not
        moves[0] += 0 if number else section.column
        changes[0] += source
        columns, sources = list(accumulate(moves)), list(accumulate(changes))
        source = sources[-1]
        if not is_sorted:
            order = sorted(range(len(columns)), key=columns.__getitem__)
            columns, sources = [columns[at] for at in order], [sources[at] for at in order]
            has_source = [has_source[at] for at in order]
        named = set(compress(sources, has_source))
        if columns[0] < 0 or not all(section.first_source <= each < end for each in named):
            raise Damage("its mappings name a source or a column that cannot be")
        if not all(has_source):
            sources = [s if has else NO_SOURCE for s, has in zip(sources, has_source, strict=True)]
        yield Line(section.line + number, columns, sources)
