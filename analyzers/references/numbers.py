"""Tell addresses from the numbers that only look like them, in a file without relocations."""

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from analyzers.reading.binary import Binary
from analyzers.references.places import Places
from analyzers.symbols.ownership import MappedSection

# These five are choices, from comparing the edges with those of `ld --emit-relocs`.
_FARTHEST_FIELD = 1 << 10  # how far into a variable an address still points
_FEWEST_TO_JUDGE = 8  # of the words of one variable
_SAMPLE = 1 << 16  # of a large variable: the start, by which the rest is judged
_SPARSE = 512  # bytes of a variable for each word that may be an address
_LONGEST_TAIL = 200
# From the byte before it: the end of another string, or a longer one whose end the linker shares.
_STRING = re.compile(rb"\0[^\0]{2}|\Z|[\t\n -~]{2,%d}\0" % _LONGEST_TAIL)
_LONG_TEXT = re.compile(rb"[\t-\r -~]{%d}" % _LONGEST_TAIL)
_PAGE = 1 << 16  # how much is read at once to look for one


class Judge:
    def __init__(
        self, binary: Binary, places: Places, code: Sequence[MappedSection] = (), code_bit: int = 0
    ) -> None:
        """`code_bit` is set in the address of a function, as that of Thumb is."""
        self._binary, self._places, self._code_bit = binary, places, code_bit
        self._code_edges = sorted(at for area in code for at in (area.address, area.end))
        self._pages: dict[tuple[int, int], bytes] = {}

    def addresses(self, numbers: Iterable[int]) -> dict[int, int]:
        """The address that each number stands for, if it stands for one."""
        places, listed, found = self._places, set(numbers) - {0}, {}
        for (start, end, area), inside in places.in_gaps(sorted(listed)):
            listed.difference_update(inside)
            for number in reversed(inside):  # so that `end` is where its piece would end
                if number != start and (
                    is_round(number)
                    # What has no name is aligned, or is a string; and none starts in a long text.
                    or (number & 3 and not self.follows(_STRING, area, number))
                    or (end - number > _LONGEST_TAIL and self.follows(_LONG_TEXT, area, number))
                ):
                    continue
                found[number] = end = number
        starts, owners = places.starts, places.owners
        for number in sorted(listed):
            index = bisect_right(starts, number) - 1
            if not owners[index] or (offset := number - starts[index]) >= _FARTHEST_FIELD:
                continue
            if not offset or (offset == self._code_bit and self._is_code(number)):
                found[number] = number - offset
            elif not is_round(number) and not self._is_code(number):
                found[number] = number
        return found

    def _is_code(self, address: int) -> bool:
        return bool(bisect_right(self._code_edges, address) & 1)

    def pointers(self, area: MappedSection, word: str, within: range) -> dict[int, int]:
        """The aligned words that are addresses, by their places."""
        found, done = [], 0
        for start, end in self._places.spans(area):
            if end - start > 4 * _SAMPLE and self._places.owner_at(area.address + start):
                sample = self._words(area, word, within, start, start + _SAMPLE)
                if not self._believed(sample):
                    found += self._words(area, word, within, done, start)
                    done = end
        return dict(self._believed(found + self._words(area, word, within, done, area.size)))

    def _words(
        self, area: MappedSection, word: str, within: range, start: int, end: int
    ) -> list[tuple[int, int]]:
        words, first = array(word), area.address + start
        step = words.itemsize
        start, first = start + -first % step, first + -first % step
        data = self._binary.read(area.offset + start, max(end - start, 0) // step * step, area.name)
        words.frombytes(data)
        if sys.byteorder == "big":
            words.byteswap()
        # Most words are ruled out by one byte: the highest that an address here can have.
        column = min(max(within.stop.bit_length() - 1, 0) // 8, step - 1)
        tops = range(within.start >> 8 * column, (within.stop >> 8 * column) + 1)
        marks = data[column::step].translate(bytes(byte in tops for byte in range(256)))
        likely = (match.start() for match in re.finditer(b"\1", marks))
        return [(first + n * step, words[n]) for n in likely if words[n] and words[n] in within]

    def _believed(self, words: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """A variable holds text or numbers if many such words are no addresses, or few are there.

        In the second case, one that hits the very start of something is still believed.
        """
        addresses, found = self.addresses({value for _, value in words}), []
        places, first = self._places, 0
        while first < len(words):
            (start, owner), end = places.span_at(words[first][0]), places.end_at(words[first][0])
            last = bisect_left(words, (end,), first + 1)
            kept = [(at, addresses[one]) for at, one in words[first:last] if one in addresses]
            if owner and end - start > _SPARSE * len(kept):
                kept = [one for one in kept if places.span_at(one[1])[0] == one[1]]
            elif owner and len(kept) < last - first:
                values = {value for _, value in words[first:last]}
                wrong = len([value for value in values if value not in addresses])
                if len(values) >= _FEWEST_TO_JUDGE and 4 * wrong > len(values):
                    kept = []
            found += kept
            first = last
        return found

    def follows(self, pattern: re.Pattern[bytes], area: MappedSection, address: int) -> bool:
        """Tell whether a pattern matches from the byte before an address."""
        page, at = divmod(address - area.address - 1, _PAGE)
        if (area.address, page) not in self._pages:
            size = min(_PAGE + _LONGEST_TAIL + 1, max(area.size - page * _PAGE, 0))
            data = self._binary.read(area.offset + page * _PAGE, size, area.name)
            self._pages[area.address, page] = data
        return bool(pattern.match(self._pages[area.address, page], at))


def is_round(number: int) -> bool:
    """Sizes, flags and masks: at most two runs of ones, or nothing in the low twelve bits."""
    return (number ^ number << 1).bit_count() <= 4 or (number + 1) & 0xFFF <= 1
