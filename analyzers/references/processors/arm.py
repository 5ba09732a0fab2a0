"""Find the addresses in the ARM and Thumb code of 32 bits: branches, literals, and `movt`."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from analyzers.references.processors.registers import signed
from analyzers.references.program import Found, Runs

_MASK = 0xFFFFFFFF


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    modes = found.program.modes
    marks = [at - base for at, _ in modes]
    for start, stop in runs:
        first = bisect_right(marks, start)
        inner = marks[first : bisect_left(marks, stop, first)]
        function = _Function(code, base, range(start, stop), found)
        for index, (at, end) in enumerate(pairwise([start, *inner, stop]), first - 1):
            mode = modes[index][1] if index >= 0 else "a"
            {"a": function.arm, "t": function.thumb, "d": function.data}[mode](at, end)
        function.finish()


class _Function:
    """The constants that one function has put in its registers, and what became of them."""

    def __init__(self, code: bytes, base: int, extent: range, found: Found) -> None:
        self._code, self._base, self._extent, self._found = code, base, extent, found
        self._held: dict[int, tuple[int, int]] = {}  # by register: where it was loaded, and what
        self._constants: dict[int, int] = {}  # by place; those that were not added to the pc
        self._literals: set[int] = set()  # where data lies among the instructions
        self._has_got = False

    def thumb(self, at: int, end: int) -> None:
        code, literals = self._code, self._literals
        at += at & 1
        while at + 2 <= end:
            if at in literals:
                at += 4
                continue
            top = code[at + 1]
            if top >= 0xE8:
                if top >= 0xF0:
                    self._wide(at, top << 8 | code[at], self._word(at) >> 16)
                at += 2
            elif top >> 3 == 9:
                self._load(at, top & 7, (at + 4 & ~3) + 4 * code[at])
            elif top == 0x44 and code[at] & 0x78 == 0x78:
                self._add_pc(at, code[at] & 7 | code[at] >> 4 & 8, at + 4)
            elif top >> 3 == 0x1C:
                self._refer(at, at + 4 + 2 * signed(top << 8 | code[at], 11))
            at += 2

    def _wide(self, at: int, first: int, second: int) -> None:
        if first >> 11 == 0x1E and second >> 15:
            sign, one, two = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1
            if second & 0x5000:  # b, bl, and blx, which leads to ARM's code
                high = sign << 2 | (one == sign) << 1 | (two == sign)
                distance = signed(high << 22 | (first & 0x3FF) << 12 | (second & 0x7FF) << 1, 25)
                self._refer(at, (at + 4 if second & 0x1000 else at + 4 & ~3) + distance)
            elif first >> 7 & 7 != 7:
                high = sign << 8 | two << 7 | one << 6 | first & 63
                self._refer(at, at + 4 + signed(high << 12 | (second & 0x7FF) << 1, 21))
        elif first & 0xFF7F == 0xF85F:
            distance = second & 0xFFF if first & 0x80 else -(second & 0xFFF)
            self._load(at, second >> 12, (at + 4 & ~3) + distance)
        elif first & 0xFB70 == 0xF240:
            half = (first & 15) << 12 | (first & 0x400) << 1 | second >> 4 & 0x700 | second & 255
            self._move(at, second >> 8 & 15, half, bool(first & 0x80))

    def arm(self, at: int, end: int) -> None:
        for place in range(at + (-at & 3), end - 3, 4):
            if place in self._literals:
                continue
            word = self._word(place)
            result = word >> 12 & 15
            if word >> 25 & 7 == 5:
                half = word >> 23 & 2 if word >> 28 == 15 else 0  # blx leads to Thumb's code
                self._refer(place, place + 8 + 4 * signed(word, 24) + half)
            elif word & 0x0F7F0000 == 0x051F0000:
                distance = word & 0xFFF if word >> 23 & 1 else -(word & 0xFFF)
                self._load(place, result, place + 8 + distance)
            elif word & 0x0FFF0FF0 in (
                0x008F0000,
                0x079F0000,
            ):  # add or ldr, from pc and a register
                self._add_pc(place, word & 15, place + 8)
            elif word & 0x0FFF0FFF == 0x008C000F:  # add from ip and pc, as lld's stubs have it
                self._add_pc(place, 12, place + 8)
            elif word & 0x0FB00000 == 0x03000000:
                self._move(place, result, word >> 4 & 0xF000 | word & 0xFFF, bool(word >> 22 & 1))
            elif word & 0xFFFFF000 == 0xE28FC000:
                self._stub(place)

    def _stub(self, at: int) -> None:
        """An entry of the PLT adds up its slot's address in ip, then jumps through it."""
        address = self._base + at + 8
        for place in range(at, at + 16, 4):
            word = self._word(place)
            if word & 0xFFFFF000 == 0xE5BCF000:
                self._found.sure.add(self._base + at, address + (word & 0xFFF) & _MASK)
                return
            address += (word & 255) * 0x100000001 >> (word >> 7 & 30) & _MASK  # rotated

    def data(self, at: int, end: int) -> None:
        """Firmware keeps its vectors and constant tables in the section of its code."""
        if self._found.program.is_fixed:
            for place in range(at + (-at & 3), end - 3, 4):
                if place not in self._literals:
                    self._constants[place] = self._word(place)

    def finish(self) -> None:
        found, program = self._found, self._found.program
        for at, value in self._constants.items():
            if program.is_fixed and found.low <= value < found.high:
                found.numbers.add(self._base + at, value)
            elif self._has_got:
                found.sums.add(self._base + at, program.got + value & _MASK)

    def _word(self, at: int) -> int:
        return int.from_bytes(self._code[at : at + 4], "little")

    def _refer(self, at: int, target: int) -> None:
        if target not in self._extent and self._found.is_whole:
            self._found.sure.add(self._base + at, self._base + target)

    def _load(self, at: int, register: int, literal: int) -> None:
        if literal >= 0:
            self._literals.add(literal)
            self._hold(at, register, self._word(literal))

    def _move(self, at: int, register: int, half: int, is_top: bool) -> None:
        if not is_top:
            self._held[register] = at, half
        elif register in self._held:
            self._hold(at, register, half << 16 | self._held[register][1] & 0xFFFF)

    def _hold(self, at: int, register: int, value: int) -> None:
        self._held[register] = at, value
        self._constants[at] = value

    def _add_pc(self, at: int, register: int, pc: int) -> None:
        if held := self._held.pop(register, None):
            self._constants.pop(held[0], None)
            target = self._base + pc + held[1] & _MASK
            if target == self._found.program.got:
                self._has_got = True
            else:
                self._found.sure.add(self._base + at, target)
