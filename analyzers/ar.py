"""Report on ar archives, thin ones included."""

from collections.abc import Iterator

from analyzers.binary import Binary, Damage
from analyzers.ranges import HEADERS, Claim, charge
from analyzers.report import Report

_MAGIC_SIZE, _HEADER_SIZE = 8, 60
_INDEXES = (b"/", b"//", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED")


def read(binary: Binary) -> Report:
    claims = [Claim(HEADERS, 0, _MAGIC_SIZE)]
    with binary.noting_damage():
        claims.extend(_members(binary))
    start = binary.read(0, min(binary.size, _HEADER_SIZE), "the archive")
    kind = "other" if start.startswith(b"debian-binary", _MAGIC_SIZE) else "static_library"
    return Report("ar", kind, None, binary.size, 0, binary.damaged, (), charge(binary.size, claims))


def _members(binary: Binary) -> Iterator[Claim]:
    thin = binary.read(0, _MAGIC_SIZE, "the archive") == b"!<thin>\n"
    offset = _MAGIC_SIZE
    while offset < binary.size:
        name, digits, mark = binary.record("16s32x10s2s", offset, "a member's header")
        if mark != b"`\n" or not digits.strip().isdigit():
            raise Damage(f"the member's header at byte {offset} is garbled")
        is_index = name.rstrip() in _INDEXES
        size = 0 if thin and not is_index else int(digits)
        start = offset + _HEADER_SIZE
        yield Claim(HEADERS, offset, _HEADER_SIZE)
        yield Claim("[index]" if is_index else "[members]", start, size)
        yield Claim("[padding]", start + size, size % 2)
        binary.require(start, size, "a member")
        offset = start + size + size % 2
