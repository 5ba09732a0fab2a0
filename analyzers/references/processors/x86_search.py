"""Find the addresses of data in x86-64 code by searching for the instructions that hold them.

This is all that the views need, and ten times faster than decoding. It may take bytes inside
another instruction for one, and so cut a piece of data in two. Where that would move much, the
code before it is decoded after all.
"""

import re
import struct
from array import array
from collections.abc import Iterable
from itertools import chain

from analyzers.references.program import Found, Runs

_WORD = struct.Struct("<i")
_TRUSTED_UP_TO = 2 << 10  # a choice: the bytes that a match may claim without being checked
_RUN_UP = 256  # a choice: from any byte, decoding falls in step within a few instructions
_LONGEST_INSTRUCTION = 15
_WINDOW = 1 << 18  # a choice: it stays in the processor's cache for all the patterns

# A search for one byte is several times faster than one for a set, so in the text that is searched
# one byte stands for each set: an operand relative to the next instruction, an indexed operand,
# and a mov or push of a number.
_SETS = {0x05: range(0x05, 0x40, 8), 0x04: range(0x04, 0x40, 8), 0xB8: (0x68, *range(0xB8, 0xC0))}
_FOLDED = bytes(next((one for one in _SETS if byte in _SETS[one]), byte) for byte in range(256))


def _any_of(numbers: Iterable[int]) -> bytes:
    return b"[%s]" % re.escape(bytes({_FOLDED[number & 255] for number in numbers} or {0}))


# What reads a constant, and has no number after its operand: lea, mov, x87, SSE, AVX and AVX-512.
_RELATIVE = (
    rb"\x05(?=...%s)(?:(?<=[\x8d\x8b\xd8\xd9\xdb-\xdd].)|(?<=\x0f[^\x80-\x8f].)|(?<=\x0f\x38..)"
    rb"|(?<=\xc5...)|(?<=\xc4....)|(?<=\x62[\xf1\xf2\xe1\xe2\x71\x72\x61\x62]....))"
)
# What stands before an absolute address. The last is a store of it, with each form of operand.
_ABSOLUTE = (
    rb"\xb8",
    rb"\x04" + _any_of(range(5, 256, 8)),
    rb"\xc7(?<!\x89\xc7)(?:[\x00-\x03\x06\x07\xc0-\xc7]|[\x04\x40-\x43\x45-\x47].|\x44..|[\x05\x80-\x83\x85-\x87]"
    rb"....|\x84.....)",
)


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    """Of several references to one address, only the first is told."""
    low, high, read = found.low, found.high, _WORD.unpack_from
    tops = _between(low - base - len(code) >> 24, high - base >> 24)
    patterns = [_RELATIVE % tops]
    if found.program.is_fixed and not high >> 31:
        third = b"." if high >> 24 else _between(low >> 16, high >> 16)
        address = b"(?=..%s%s)" % (third, _between(low >> 24, high >> 24))
        patterns += (one + address for one in _ABSOLUTE)
    places, *others = _ends(code, patterns)
    relative = {base + at + 4 + read(code, at)[0]: at for at in reversed(places)}
    absolute = {read(code, at)[0]: at for at in sorted(chain(*others), reverse=True)}
    place_of = absolute | relative
    kept = _confirmed(code, base, place_of, found)
    for pairs, listed in ((found.sure, relative), (found.numbers, absolute)):
        targets = [target for target in kept if target in listed]
        pairs.update([base + listed[target] for target in targets], targets)


def _ends(code: bytes, patterns: list[bytes]) -> list["array[int]"]:
    """Where the matches of each pattern end in the folded code, which is never held whole."""
    searches = [(re.compile(one, re.DOTALL), array("Q")) for one in patterns]
    for start in range(0, len(code), _WINDOW):
        first, stop = max(start - _LONGEST_INSTRUCTION, 0), start + _WINDOW
        text = code[first : stop + _LONGEST_INSTRUCTION].translate(_FOLDED)
        for pattern, ends in searches:
            matches = [*pattern.finditer(text, max(start, ends[-1] if ends else 0) - first)]
            while matches and first + matches[-1].start() >= stop:
                matches.pop()
            ends.extend([first + match.end() for match in matches])
    return [ends for _, ends in searches]


def _between(first: int, last: int) -> bytes:
    return _any_of(range(first, min(last, first + 255) + 1))


def _confirmed(code: bytes, base: int, place_of: dict[int, int], found: Found) -> list[int]:
    """The targets in data that no symbol covers, less those that decoding refutes.

    Those of a gap are taken from the last: each that falls leaves its bytes to the one before.
    """
    places, kept = found.places, []

    def is_decoded(target: int) -> bool:
        from analyzers.references.processors import x86  # its pattern takes long to compile

        at = place_of[target]
        start = max(places.span_at(base + at)[0] - base, at - _RUN_UP, 0)
        exact = Found(found.program, places, is_whole=False)
        x86.scan(code, base, iter([(start, at + _LONGEST_INSTRUCTION)]), exact)
        return target in exact.sure.targets or target in exact.numbers.targets

    rising = sorted(target for target in place_of if found.low <= target < found.high)
    for (start, following, _), targets in places.in_gaps(rising):
        for target in reversed(targets):
            if following - target <= _TRUSTED_UP_TO or target == start or is_decoded(target):
                kept.append(target)
                following = target
    return kept
