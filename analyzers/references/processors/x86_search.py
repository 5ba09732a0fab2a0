"""Find the addresses of data in x86-64 code by searching for the instructions that hold them.

This is all that the views need, and ten times faster than decoding. It may take bytes inside
another instruction for one, and so cut a piece of data in two. Where that would move much, the
function is decoded after all.
"""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterable

from analyzers.references.program import Found, Runs

_WORD = struct.Struct("<i")
_TRUSTED_UP_TO = 2 << 10  # a choice: the bytes that a match may claim without being checked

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
    rb"\xc7(?:[\x00-\x03\x06\x07\xc0-\xc7]|[\x04\x40-\x43\x45-\x47].|\x44..|[\x05\x80-\x83\x85-\x87]"
    rb"....|\x84.....)",
)


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    low, high, read = found.low, found.high, _WORD.unpack_from
    text = code.translate(_FOLDED)

    def ends(pattern: bytes) -> list[int]:
        return [match.end() for match in re.finditer(pattern, text, re.DOTALL)]

    places = ends(_RELATIVE % _between(low - base - len(code) >> 24, high - base >> 24))
    relative = [(base + at, base + at + 4 + read(code, at)[0]) for at in places]
    absolute = []
    if found.program.is_fixed and not high >> 31:
        third = b"." if high >> 24 else _between(low >> 16, high >> 16)
        address = b"(?=..%s%s)" % (third, _between(low >> 24, high >> 24))
        absolute = [
            (base + at, read(code, at)[0]) for one in _ABSOLUTE for at in ends(one + address)
        ]
    starts, owners = found.places.starts, found.places.owners
    unowned = {
        target
        for target in {target for _, target in (*relative, *absolute)}
        if low <= target < high and not owners[bisect_right(starts, target) - 1]
    }
    relative, absolute = (
        [one for one in each if one[1] in unowned] for each in (relative, absolute)
    )
    false = _refuted(code, base, [*relative, *absolute], found)
    found.sure.update(one for one in relative if one[1] not in false)
    found.numbers.update(one for one in absolute if one[1] not in false)


def _between(first: int, last: int) -> bytes:
    return _any_of(range(first, min(last, first + 255) + 1))


def _is_doubtful(target: int, found: Found) -> bool:
    """Nothing is cut in two by a reference to the start of a gap."""
    places = found.places
    return places.span_at(target)[0] < target < places.end_at(target) - _TRUSTED_UP_TO


def _refuted(code: bytes, base: int, pairs: list[tuple[int, int]], found: Found) -> set[int]:
    """The targets that would claim much, and that decoding does not confirm.

    They are taken from the last, since each that falls leaves its bytes to the one before.
    """
    places, false = found.places, set()
    place_of = {target: place for place, target in pairs}
    decoded: dict[int, set[int]] = {}
    following = found.high
    for target in sorted(place_of, reverse=True):
        if following - target > _TRUSTED_UP_TO and _is_doubtful(target, found):
            start = places.span_at(place_of[target])[0]
            if start not in decoded:
                from analyzers.references.processors import x86  # its pattern takes long to compile

                exact = Found(found.program, places, is_whole=False)
                x86.scan(code, base, iter([(start - base, places.end_at(start) - base)]), exact)
                decoded[start] = {*exact.sure.targets, *exact.numbers.targets}
            if target not in decoded[start]:
                false.add(target)
                continue
        following = target
    return false
