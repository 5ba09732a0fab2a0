"""Follow a register that holds the upper part of an address, to the instructions that complete it.

A compiler may put the two far apart and use the first several times, so this walks along the
function's branches until the register is written again.
"""

from collections.abc import Callable
from typing import NamedTuple

from analyzers.references.program import Found

NONE = -1  # as a register
# Choices, which bound the work for one address. Nearly all walks end within a few instructions.
_MOST_STEPS = 1500
_MOST_STEPS_OF_A_SUM = 48


class Step(NamedTuple):
    """What an instruction does, as far as addresses go."""

    size: int
    writes: int = 0  # a bit for each register
    base: int = NONE  # the register to which it adds an offset, to load, store or keep the sum
    offset: int = 0
    keeps: int = NONE  # the register that gets the sum, or a copy
    is_copy: bool = False
    jump: int = 0  # how far it may branch
    goes_on: bool = True


def follow(
    step_at: Callable[[int], Step],
    base: int,
    run: tuple[int, int],
    start: tuple[int, int, int],
    found: Found,
) -> None:
    """`start` is the place after the first instruction, its register, and the value there."""
    first, stop = run
    # A whole address is followed too, since GCC reaches neighbouring variables from one.
    waiting, seen = [(*start, False)], set()
    budgets = [_MOST_STEPS, _MOST_STEPS_OF_A_SUM]
    while waiting:
        at, register, value, is_sum = waiting.pop()
        while first <= at < stop and budgets[is_sum] and (at, register) not in seen:
            seen.add((at, register))
            budgets[is_sum] -= 1
            size, writes, source, offset, keeps, is_copy, jump, goes_on = step_at(at)
            if source == register and is_copy:
                waiting.append((at + size, keeps, value, is_sum))
            elif source == register:
                (found.sums if is_sum else found.sure).add(base + at, value + offset)
                if keeps != NONE and not is_sum and found.is_whole:
                    seen.discard((at + size, keeps))
                    waiting.append((at + size, keeps, value + offset, True))
            if writes >> register & 1:
                break
            if jump:
                waiting.append((at + jump, register, value, is_sum))
            if not goes_on:
                break
            at += size


def signed(number: int, bits: int) -> int:
    return (number & (1 << bits - 1) - 1) - (number & 1 << bits - 1)
