"""Find the types that a function catches, in the table that GCC and Clang write for it (LSDA)."""

import struct
from collections.abc import Iterator

from analyzers.reading.cursor import Cursor

_OMITTED, _RELATIVE = 0xFF, 0x10
_CODES = {3: "I", 4: "Q", 11: "i", 12: "q"}  # by the low bits of an encoding
_MOST_ACTIONS = 1 << 12  # a choice: far more clauses than one function has


def caught(table: bytes, base: int, at: int, word: str) -> Iterator[int]:
    """Yield the address of each type's record, or of a pointer to it. `table` starts at `base`."""
    if not 0 <= at < len(table) - 4 or table[at] != _OMITTED or table[at + 1] == _OMITTED:
        return
    head = Cursor(table[at + 2 : at + 32], at + 2, "a table of handlers")
    types_end = head.number() + head.offset
    head.byte()  # how the call sites are encoded
    actions = head.number() + head.offset
    encoding = table[at + 1]
    if not (code := _CODES.get(encoding & 15, "" if encoding & 15 else word)):
        return
    if not actions <= types_end <= len(table):
        return
    # The types are counted back from their end, and only the actions before them say how far.
    step, count = struct.calcsize(code), 0
    for action in range(actions, min(types_end, actions + 2 * _MOST_ACTIONS), 2):
        if action + 2 > types_end - count * step:
            break
        if table[action] < 0x40 and types_end - table[action] * step >= action + 2:
            count = max(count, table[action])
    for place in range(types_end - count * step, types_end, step):
        if value := struct.unpack_from(f"<{code}", table, place)[0]:
            yield value + (base + place if encoding & 0x70 == _RELATIVE else 0)
