"""Tell addresses from the numbers that only look like them, in a file without relocations."""

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from analyzers.reading.binary import Binary
from analyzers.references.places import Places
from analyzers.symbols.ownership import MappedSection

# These four are choices, from comparing the edges with those of `ld --emit-relocs`.
_FARTHEST_FIELD = 1 << 10  # how far into a variable an address still points
_FEWEST_TO_JUDGE = 8  # of the words of one variable
_SAMPLE = 1 << 16  # of a large variable: the start, by which the rest is judged
_SPARSE = 512  # bytes of a variable for each word that may be an address
# From the byte before it: the end of another string, or a longer one whose end the linker shares.
_STRING = re.compile(rb"\0|\Z|[\t\n -~]{1,200}\0")


class Judge:
    def __init__(
        self, binary: Binary, places: Places, code: Sequence[MappedSection] = (), code_bit: int = 0
    ) -> None:
        """`code_bit` is set in the address of a function, as that of Thumb is."""
        self._binary, self._places, self._code_bit = binary, places, code_bit
        self._code = {area.address for area in code}
        self._contents: dict[int, bytes] = {}

    def addresses(self, numbers: Iterable[int]) -> dict[int, int]:
        """The address that each number stands for, if it stands for one."""
        starts, owners, found = self._places.starts, self._places.owners, {}
        rising = sorted(numbers)
        for area in self._places.areas:
            first, is_code = area.address, area.address in self._code
            for number in rising[bisect_left(rising, first or 1) : bisect_left(rising, area.end)]:
                index = bisect_right(starts, number) - 1
                inside = number - starts[index]
                if not inside or (is_code and owners[index] and inside == self._code_bit):
                    found[number] = number - inside
                    continue
                if owners[index]:
                    is_likely = inside < _FARTHEST_FIELD and not is_code
                else:  # what has no name is aligned, or is a string
                    at = number - first - 1
                    is_likely = not number & 3 or bool(_STRING.match(self._read(area), at))
                if is_likely and not is_round(number):
                    found[number] = number
        return found

    def pointers(self, area: MappedSection, word: str, within: range) -> list[tuple[int, int]]:
        """List the aligned words that are addresses, with their places."""
        found, done = [], 0
        for start, end in self._places.spans(area):
            if end - start > 4 * _SAMPLE and self._places.owner_at(area.address + start):
                sample = self._words(area, word, within, start, start + _SAMPLE)
                if not self._believed(sample):
                    found += self._words(area, word, within, done, start)
                    done = end
        return self._believed(found + self._words(area, word, within, done, area.size))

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
            elif owner and last - first >= _FEWEST_TO_JUDGE and 4 * len(kept) < 3 * (last - first):
                kept = []
            found += kept
            first = last
        return found

    def _read(self, area: MappedSection) -> bytes:
        if area.address not in self._contents:
            self._contents[area.address] = self._binary.read(area.offset, area.size, area.name)
        return self._contents[area.address]


def is_round(number: int) -> bool:
    """Sizes, flags and masks: at most two runs of ones, or nothing in the low twelve bits."""
    return (number ^ number << 1).bit_count() <= 4 or (number + 1) & 0xFFF <= 1
