"""Count the bytes that each source has in a bundle, and tell whether a map fits the bundle at all.

A piece runs from its column to the next piece or the end of its line. What a map leaves out between
two pieces of one source, such as indentation or the inner lines of a string, is that source's too.

A map holds no hash of its bundle. But a bundler starts pieces at tokens, whereas the map of another
bundle puts many of them inside a word or past the end of a line.
"""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count
from operator import ne

from analyzers.reading.binary import Damage
from analyzers.web.source_map import NO_SOURCE, Line, SourceMap

# Rollup and webpack end lines only at the first. The others do as JavaScript does.
_LINE_ENDS = (re.compile(rb"\n"), re.compile(rb"\r\n?|\n|\xe2\x80[\xa8\xa9]"))
_WORD = frozenset(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
_BOM = b"\xef\xbb\xbf"
_RUN = re.compile(rb"[\0-\x7f]+|[\xc0-\xff][\x80-\xbf]*|.")  # of ASCII, or one other character
# A map does not fit if this share of some stretch of pieces is astray. In some 300 maps of Vite,
# esbuild and packages on npm none was, and two in five or more when they were laid over other code.
_STRETCH = 200
_MOST_ASTRAY = 0.2


class Misfit(Exception):
    """The map is sound, but describes other code."""


def shares(code: bytes, source_map: SourceMap) -> Counter[int]:
    """By the index of a source. They add up to the code's size. Raises Damage or Misfit."""
    try:
        return _shares(code, source_map, _LINE_ENDS[0])
    except Misfit:
        if not re.search(rb"\r(?!\n)|\xe2\x80[\xa8\xa9]", code):
            raise
    return _shares(code, source_map, _LINE_ENDS[1])


def _shares(code: bytes, source_map: SourceMap, line_end: re.Pattern[bytes]) -> Counter[int]:
    found: Counter[int] = Counter()
    astray = bytearray()
    owner, since, until = NO_SOURCE, 0, 0  # the open piece, and the end of its line
    for places, line, end in _placed(code, source_map, line_end):
        for at in compress(count(), map(ne, line.sources, chain([owner], line.sources))):
            place = min(places[at], end)
            if place < since:
                raise Damage("its sections are out of order")
            stop = min(place, end if at else until)
            found[owner] += stop - since
            found[NO_SOURCE] += place - stop
            owner, since = line.sources[at], place
        until = end
        astray.extend(_astray(code, places, line, end))
    found[owner] += until - since
    found[NO_SOURCE] += len(code) - until
    stretches = range(0, max(1, len(astray) - _STRETCH // 2), _STRETCH // 2)
    worst = max(astray.count(1, at, at + _STRETCH) for at in stretches)
    if worst > max(1, _MOST_ASTRAY * min(len(astray), _STRETCH)):
        raise Misfit
    return found


def _placed(
    code: bytes, source_map: SourceMap, line_end: re.Pattern[bytes]
) -> Iterator[tuple[list[int], Line, int]]:
    """For each Line, its columns as offsets in the code, and the offset of the line after it."""
    starts = [
        len(_BOM) if code.startswith(_BOM) else 0,
        *(m.end() for m in line_end.finditer(code)),
    ]
    starts.append(len(code))
    number = -1
    for line in source_map.lines():
        if line.number < 0 or line.columns[0] < 0:
            raise Damage("a section has a negative offset")
        if line.number < number:
            raise Damage("its sections are out of order")
        if line.number != number:
            number = line.number
            start, end = (
                starts[number : number + 2] if number < len(starts) - 1 else starts[-1:] * 2
            )
            is_ascii = code[start:end].isascii()
            offsets = range(start, end + 1) if is_ascii else _offsets(code, start, end)
        within = line.columns[: bisect_left(line.columns, len(offsets))]
        places = list(map(start.__add__ if is_ascii else offsets.__getitem__, within))
        yield places + [end + 1] * (len(line.columns) - len(within)), line, end


def _offsets(code: bytes, start: int, end: int) -> Sequence[int]:
    """The offset of each UTF-16 unit of a line, and of its end."""
    offsets = array("I")
    for run in _RUN.finditer(code, start, end):
        first = code[run.start()]
        if first < 0x80:
            offsets.extend(range(*run.span()))
        else:
            offsets.extend([run.start()] * (2 if first >= 0xF0 else 1))
    offsets.append(end)
    return offsets


def _astray(code: bytes, places: list[int], line: Line, end: int) -> Iterator[bool]:
    """Some maps have a piece for each letter, so one that follows another at once says nothing."""
    before = -2
    for place, source in zip(places, line.sources, strict=True):
        if source != NO_SOURCE and place != before + 1:
            yield place > end or (
                0 < place < end and code[place] in _WORD and code[place - 1] in _WORD
            )
        before = place
