"""Find the addresses in AArch64 code: branches, and pages from `adrp` with their offsets."""

import re
from functools import lru_cache

from analyzers.references.processors.registers import NONE, Step, follow, signed
from analyzers.references.program import Found, Runs

# By an instruction's highest byte: adr and adrp, and loads from a distance; then the branches.
_ADDRESSES = rb"\x10\x30\x50\x70\x90\xb0\xd0\xf0\x18\x1c\x58\x5c\x98\x9c"
_BRANCHES = rb"\x14-\x17\x94-\x97\x54\x34-\x37\xb4-\xb7"
_LOST_IN_A_CALL = (1 << 19) - 1 | 1 << 30


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    def step_at(at: int) -> Step:
        return _step(int.from_bytes(code[at : at + 4], "little"))

    matches = re.compile(b"[%s%s]" % (_ADDRESSES, _BRANCHES * found.is_whole)).finditer
    tops, sure = code[3::4], found.sure.add
    for start, stop in runs:
        for match in matches(tops, start + 3 >> 2, stop >> 2):
            at = 4 * match.start()
            word = int.from_bytes(code[at : at + 4], "little")
            if word >> 24 & 0x1F == 0x10:
                distance = signed(word >> 5 << 2 | word >> 29 & 3, 21)
                if word >> 31:
                    page = (base + at & ~0xFFF) + (distance << 12)
                    follow(step_at, base, (start, stop), (at + 4, word & 31, page), found)
                    continue
            elif word >> 26 & 0x1F == 5:
                distance = 4 * signed(word, 26)
            else:
                distance = 4 * signed(word >> 5, 14 if word >> 25 & 0x3F == 0x1B else 19)
            if not start <= at + distance < stop:
                sure(base + at, base + at + distance)


@lru_cache(maxsize=1 << 16)
def _step(word: int) -> Step:
    result, source, group = word & 31, word >> 5 & 31, word >> 25 & 15
    if word >> 22 == 0x244:  # add a number
        return Step(4, 1 << result, source, word >> 10 & 0xFFF, result)
    if word & 0xFFE0FFE0 == 0xAA0003E0:  # mov
        return Step(4, 1 << result, word >> 16 & 31, 0, result, is_copy=True)
    if group >> 1 == 5:
        return _branch(word)
    if group & 5 == 4:
        return _load_or_store(word)
    is_comparison = word & 0x1FE00000 == 0x1A400000  # ccmp has flags where others have a result
    is_from_vector = (
        word & 0x5F200000 == 0x1E200000 and not word >> 10 & 63 and word >> 16 & 7 in (0, 1, 6)
    )
    writes = (group & 7 != 7 and not is_comparison) or is_from_vector
    return Step(4, writes << result)


def _branch(word: int) -> Step:
    if word >> 26 == 0x25 or word & 0xFE600000 == 0xD6200000:  # a call
        return Step(4, _LOST_IN_A_CALL)
    if word >> 26 == 5:
        return Step(4, jump=4 * signed(word, 26), goes_on=False)
    if word >> 25 & 0x3F == 0x1B:
        return Step(4, jump=4 * signed(word >> 5, 14))
    if word >> 25 & 0x3F == 0x1A or word >> 24 == 0x54:
        return Step(4, jump=4 * signed(word >> 5, 19))
    if word >> 25 == 0x6B:  # ret; after br comes the first case of a switch
        return Step(4, goes_on=not word >> 22 & 1)
    return Step(4, (word >> 21 == 0x6A9) << (word & 31))  # mrs


def _load_or_store(word: int) -> Step:
    is_vector, kind, operation = word >> 26 & 1, word >> 27 & 7, word >> 22 & 3
    writes = 0
    if not is_vector and (kind == 3 or (operation if kind == 7 else operation & 1)):
        writes = 1 << (word & 31) | (kind == 5) << (word >> 10 & 31)
    if kind != 7 or not word >> 24 & 1:
        return Step(4, writes, NONE)
    scale = 4 if is_vector and operation & 2 else word >> 30
    return Step(4, writes, word >> 5 & 31, (word >> 10 & 0xFFF) << scale)
