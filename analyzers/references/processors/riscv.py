"""Find the addresses in RISC-V code: jumps, and the sums that start with `auipc`, `lui` or gp."""

import re
from functools import lru_cache

from analyzers.references.processors.registers import Step, follow, signed
from analyzers.references.program import Found, Runs

_AUIPC, _LUI, _JAL, _JALR, _BRANCH, _ADD = 0x17, 0x37, 0x6F, 0x67, 0x63, 0x13
_LOADS, _STORES = (0x03, 0x07), (0x23, 0x27)  # the second of each is for floating point
_GP = 3
_LOST_IN_A_CALL = 0xF003FCE2  # ra, t0 to t6 and a0 to a7
_INSTRUCTION = re.compile(
    b"[%s]...|.." % b"".join(b"\\x%02x" % byte for byte in range(3, 256, 4)), re.DOTALL
)


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    program, is_wide = found.program, found.program.word == "Q"
    mask = (1 << (64 if is_wide else 32)) - 1

    def step_at(at: int) -> Step:
        word = int.from_bytes(code[at : at + 4], "little")
        return _step(word if word & 3 == 3 else word & 0xFFFF, is_wide)

    # What `lui` starts may be any constant, so it is kept apart.
    absolute = Found(program, found.places, False)
    absolute.sure = found.numbers
    for run in runs:
        start, stop = run
        for match in _INSTRUCTION.finditer(code, start + (start & 1), stop):
            at, word = match.start(), int.from_bytes(match[0], "little")
            operation, result, step = word & 0x7F, word >> 7 & 31, _step(word, is_wide)
            if operation == _AUIPC:
                value = base + at + signed(word & ~0xFFF, 32) & mask
                follow(step_at, base, run, (at + 4, result, value), found)
            elif operation == _LUI and program.is_fixed:
                value = signed(word & ~0xFFF, 32) & mask
                if found.low - 0x1000 <= value <= found.high + 0x1000:
                    follow(step_at, base, run, (at + 4, result, value), absolute)
            elif word & 0xE003 == 0x6001 and result != 2 and program.is_fixed:  # c.lui
                value = signed(word >> 2 & 31 | word >> 7 & 32, 6) << 12 & mask
                if found.low - 0x1000 <= value <= found.high + 0x1000:
                    follow(step_at, base, run, (at + 2, result, value), absolute)
            elif step.base == _GP and program.got and step.keeps != _GP:
                found.sure.add(base + at, program.got + step.offset)
            elif step.jump and found.is_whole and not start <= at + step.jump < stop:
                found.sure.add(base + at, base + at + step.jump)


def _gathered(word: int, order: tuple[int, ...]) -> int:
    """Put the bits of a word, from its highest down, where `order` says. The first is the sign."""
    top = len(order) - 1
    return signed(sum((word >> top - n & 1) << bit for n, bit in enumerate(order)), order[0] + 1)


@lru_cache(maxsize=1 << 16)
def _step(word: int, is_wide: bool) -> Step:
    if word & 3 != 3:
        return _compressed(word, is_wide)
    operation, result, source = word & 0x7F, word >> 7 & 31, word >> 15 & 31
    offset, written = signed(word >> 20, 12), 1 << result
    if operation == _JAL:
        jump = _gathered(word >> 12, (20, *range(10, 0, -1), 11, *range(19, 11, -1)))
        return Step(4, _LOST_IN_A_CALL if result else 0, jump=jump, goes_on=bool(result))
    if operation == _JALR:
        writes = _LOST_IN_A_CALL | written if result else 0
        return Step(4, writes, source, offset, goes_on=bool(result))
    if operation == _BRANCH:
        bits = word >> 25 << 5 | result
        return Step(4, jump=_gathered(bits, (12, *range(10, 0, -1), 11)))
    if operation in _STORES:
        return Step(4, 0, source, offset & ~31 | result)
    if operation in _LOADS:
        return Step(4, written if operation == _LOADS[0] else 0, source, offset)
    if operation == _ADD and not word >> 12 & 7:
        return Step(4, written, source, offset, result)
    return Step(4, 0 if operation >> 5 == 2 else written)  # those work on floating point


def _compressed(word: int, is_wide: bool) -> Step:
    kind, result, other = (word & 3, word >> 13), word >> 7 & 31, word >> 2 & 31
    if kind == (1, 5) or (kind == (1, 1) and not is_wide):  # c.j and c.jal
        jump = _gathered(word >> 2, (11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5))
        return Step(2, _LOST_IN_A_CALL * (kind == (1, 1)), jump=jump, goes_on=kind == (1, 1))
    if kind in ((1, 6), (1, 7)):
        return Step(2, jump=_gathered(word >> 10 << 5 | other, (8, 4, 3, 7, 6, 2, 1, 5)))
    if kind == (2, 4) and not other:  # c.jr and c.jalr
        is_call = bool(word >> 12 & 1)
        return Step(2, _LOST_IN_A_CALL * is_call, goes_on=is_call or result != 1)
    if kind == (2, 4) and not word >> 12 & 1:
        return Step(2, 1 << result, other, 0, result, is_copy=True)
    if kind == (1, 4):
        return Step(2, 1 << 8 + (result & 7))
    if kind[0] == 0:
        return Step(2, (kind[1] in (0, 2, 3)) << 8 + (other & 7))
    return Step(2, (kind[1] < 5 and kind != (2, 1)) << result)
