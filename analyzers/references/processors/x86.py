"""Find the addresses in x86 code of 32 and 64 bits.

Searching for opcodes would find them inside other instructions too, so every instruction is
decoded, as far as its length. One regular expression does that: it passes over a run of
instructions that hold no address, and stops at the next that may. That is many times faster than
a disassembler called from Python, and takes no time to load.
"""

import re
from collections.abc import Callable
from functools import cache

from analyzers.references.program import Found, Runs

_FOUR = "...."
_SMALL = r"..(?:\x00\x00|\xff\xff)"  # no program lies in the first or last 64 KiB
_EBX, _ESP, _SIB = 3, 4, 4
_NEAR = 64  # a choice: how many bytes earlier it may have taken that address
_FIELDS = 0x1000  # a choice: an offset below it is more likely that of a field in a structure


def _bytes(test: Callable[[int], object]) -> str:
    return "[" + "".join(re.escape(chr(byte)) for byte in range(256) if test(byte)) + "]"


_RELATIVE = r"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"  # to the next instruction; in 32 bits, absolute
_INDEXED = r"[\x04\x0c\x14\x1c\x24\x2c\x34\x3c]"
_NO_BASE = _bytes(lambda sib: sib & 7 == 5)
_BASED = _bytes(lambda modrm: modrm >> 6 == 2 and modrm & 7 != _SIB)
_BASED_INDEXED = r"[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc]."
_SHORT_OPERANDS = "|".join(
    (
        _bytes(lambda modrm: modrm >> 6 == 3 or (modrm >> 6 == 0 and modrm & 7 not in (4, 5))),
        _bytes(lambda modrm: modrm >> 6 == 1 and modrm & 7 != _SIB) + ".",
        r"[\x44\x4c\x54\x5c\x64\x6c\x74\x7c]..",
        _INDEXED + _NO_BASE.replace("[", "[^", 1),
    )
)
_DISPLACED = f"{_BASED}|{_BASED_INDEXED}|{_INDEXED}{_NO_BASE}"

# Opcodes, by what follows them. `0f` opens a second table, and VEX and EVEX name theirs.
_OPERAND = (
    r"[\x00-\x03\x08-\x0b\x10-\x13\x18-\x1b\x20-\x23\x28-\x2b\x30-\x33\x38-\x3b\x63\x84-\x8f"
    r"\xd0-\xd3\xd8-\xdf\xfe\xff]"
)
_OPERAND_BYTE = r"[\x6b\x80\x82\x83\xc0\xc1\xc6]"
_OPERAND_WORD = r"[\x69\x81\xc7]"
_IS_TEST = r"(?=[\x00-\x0f\x40-\x4f\x80-\x8f\xc0-\xcf])"  # of f6 and f7, only it has a number
_BYTE = r"[\x04\x0c\x14\x1c\x24\x2c\x34\x3c\x6a\xa8\xb0-\xb7\xcd\xe0-\xe7]"
_MASK = r"[\x0d\x15\x1d\x25\x2d\x35\xa9]"  # these take a word that is never an address
_WORD = r"[\x05\x3d\x68\xb8-\xbf]"
_SHORT_JUMP = r"[\x70-\x7f\xeb]"
_JUMP = r"(?:[\xe8\xe9]|\x0f[\x80-\x8f])"
_SECOND_ALONE = r"[\x05-\x09\x0b\x0e\x30-\x37\x77\xa0-\xa2\xa8-\xaa\xc8-\xcf]"
_SECOND_BYTE = r"[\x0f\x70-\x73\xa4\xac\xba\xc2\xc4-\xc6]"
_SECOND = (
    r"[\x00-\x04\x0d\x10-\x2f\x40-\x6f\x74-\x76\x78-\x7f\x90-\x9f\xa3\xa5-\xa7\xab\xad-\xb9"
    r"\xbb-\xc1\xc3\xc7\xd0-\xff]"
)
_ALONE = (  # prefixes too, but for those that change the length
    r"[\x06\x07\x0e\x16\x17\x1e\x1f\x26\x27\x2e\x2f\x36\x37\x3e-\x47\x50-\x61\x64\x65\x67"
    r"\x6c-\x6f\x90-\x99\x9b-\x9f\xa4-\xa7\xaa-\xaf\xc3\xc9\xcb\xcc\xce\xcf\xd7\xec-\xf5\xf8-\xfd]"
)


def _escape(table: int) -> str:
    """The bytes that select the first, second or third of the further tables of opcodes."""
    vex = _bytes(lambda byte: byte & 31 == table)
    evex = _bytes(lambda byte: byte & 7 == table or (table == 2 and byte & 7 > 3))
    legacy = (r"\x0f|\xc5.", r"\x0f\x38", r"\x0f\x3a")[table - 1]
    return rf"(?:{legacy}|\xc4{vex}.|\x62{evex}..)"


def _instructions(is_wide: bool, operand: str, word: str, jumps: list[str]) -> str:
    """Any instruction, given the forms of its operand and its number. Common ones come first."""
    alone = [r"[\x48-\x4f](?![\xb8-\xbf])", _ALONE] if is_wide else [r"[\x48-\x4f]", _ALONE]
    first = _escape(1)
    return "|".join(
        (
            *([rf"[\x40-\x4f]{_OPERAND}{operand}"] if is_wide else []),
            _OPERAND + operand,
            *alone,
            *jumps,
            f"{_OPERAND_BYTE}{operand}.",
            _WORD + word,
            _OPERAND_WORD + operand + word,
            f"{_BYTE}.",
            f"{first}(?:{_SECOND}{operand}|{_SECOND_BYTE}{operand}.|{_SECOND_ALONE})",
            rf"\x66(?![\x40-\x47]?{_SIZED})",
            rf"\x66[\x40-\x47]?(?:(?:{_OPERAND_WORD}|\xf7{_IS_TEST}){operand}|{_WORD}|{_MASK})..",
            rf"\xf6{_IS_TEST}{operand}.|\xf7{_IS_TEST}{operand}{_FOUR}",
            rf"[\xf6\xf7](?!{_IS_TEST}){operand}",
            _MASK + _FOUR,
            f"{_escape(2)}.{operand}|{_escape(3)}.{operand}.",
            r"[\xc2\xca]..|\xc8...",
        )
    )


_SIZED = rf"(?:{_OPERAND_WORD}|\xf7{_IS_TEST}|{_WORD}|{_MASK})"  # the prefix 66 halves their number


@cache
def _pattern(is_wide: bool, is_fixed: bool, has_base: bool, with_jumps: bool) -> re.Pattern[bytes]:
    word = "(?!)" if has_base else _SMALL if is_fixed else _FOUR
    displaced = "" if has_base else f"|(?:{_DISPLACED}){word}"
    jumps = [f"{_SHORT_JUMP}.", _JUMP + _FOUR]
    plain = _instructions(
        is_wide, f"(?:{_SHORT_OPERANDS}{displaced})", word, [] if with_jumps else jumps
    )
    operand = f"(?:{_SHORT_OPERANDS}|(?:{_RELATIVE}|{_DISPLACED}){_FOUR})"
    with_operand = (
        rf"(?:\x66?[\x40-\x4f]?(?:{_OPERAND}|{_OPERAND_BYTE}|{_OPERAND_WORD}|[\xf6\xf7])"
        f"|{_escape(2)}.|{_escape(3)}.|{_escape(1)}(?:{_SECOND}|{_SECOND_BYTE}))"
    )
    whole = r"(?:[\x48-\x4f][\xb8-\xbf]|[\xa0-\xa3])(........)" if is_wide else r"[\xa0-\xa3](....)"
    stop = (
        f"{_JUMP}({_FOUR})|{_SHORT_JUMP}(.)|{whole}|"
        f"(?:(?={with_operand}(?:{_RELATIVE}({_FOUR})|({_DISPLACED})({_FOUR})))|)"
        rf"(?:(?:{_WORD}|\xc7{operand}|\x81(?=[\xc0-\xc7\xf8-\xff]|{_RELATIVE}){operand})({_FOUR})"
        f"|{_instructions(is_wide, operand, _FOUR, [])}|.|$)"
    )
    # Before Python 3.11.5, `*+` kept what a failed round had taken, unless that ended in `(?!)`.
    return re.compile(f"(?:{plain}|(?!))*+(?:{stop})".encode("latin-1"), re.DOTALL)


def _adds_to(code: bytes, end: int) -> int | None:
    """The register to which the instruction that ends here adds a word, if it does."""
    if code[end - 6] == 0x81 and code[end - 5] >> 3 == 0x18:
        return code[end - 5] & 7
    return 0 if code[end - 5] == 0x05 else None


def scan(code: bytes, base: int, runs: Runs, found: Found) -> None:
    """Decode each run of `code` from its start, so that data among the code misleads no other."""
    program, low, high = found.program, found.low, found.high
    is_wide, is_fixed = program.arch != "x86", program.is_fixed
    got = 0 if is_wide else program.got
    matches = _pattern(is_wide, is_fixed, bool(got), found.is_whole).finditer
    sure, numbers, number = found.sure.add, found.numbers.add, int.from_bytes
    mask = (1 << (64 if is_wide else 32)) - 1
    for start, stop in runs:
        # The registers in which this function has made the address of the GOT.
        holders = {_EBX} if any(base == area.address for area in program.stubs) else set()
        for match in matches(code, start, stop):
            jump, short, whole, relative, form, displacement, word = match.groups()
            end = match.end()
            place = base + end - 1
            if distance := jump or short:
                target = end + number(distance, "little", signed=True)
                if not start <= target < stop:
                    sure(place, base + target)
                continue
            if relative:
                target = number(relative, "little", signed=True)
                sure(place, base + end + target if is_wide else target & mask)
            elif displacement:
                target = number(displacement, "little", signed=True)
                register = form[-1] & 7
                if got and form[0] >> 6 == 2 and register != _ESP:
                    if register in holders and (register == _EBX or target < 0):
                        sure(place, got + target)
                    elif holders:  # it may have been copied, or saved and loaded again
                        (found.sums.add if abs(target) < _FIELDS else numbers)(place, got + target)
                if is_fixed and low <= target & mask < high:
                    (numbers if form[0] >> 6 else sure)(place, target & mask)
            if value := word or whole:
                target = number(value, "little", signed=True) & mask
                # Code that may lie anywhere adds the GOT's distance to its own address.
                is_distance = got and base + end + target - got & mask < _NEAR
                if is_distance and (holder := _adds_to(code, end)) is not None:
                    holders.add(holder)
                elif is_fixed and low <= target < high:
                    numbers(place, target)
