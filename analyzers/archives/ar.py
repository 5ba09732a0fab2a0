"""Report on ar archives by member: GNU, BSD, Microsoft and thin ones."""

from collections.abc import Iterator
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage, text
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Kind, Report

_MAGIC_SIZE, _HEADER_SIZE = 8, 60  # as in <ar.h>
_LONGEST_NAME = 4096  # a choice: Linux's PATH_MAX, since a thin archive's names are paths
_LONG_NAMES = "//"
_GNU_INDEXES = {"/": ">I", "/SYM64/": ">Q"}
_BSD_INDEXES = {
    "__.SYMDEF": "<I",
    "__.SYMDEF SORTED": "<I",
    "__.SYMDEF_64": "<Q",
    "__.SYMDEF_64 SORTED": "<Q",
}
_TABLES = {_LONG_NAMES, "/<ECSYMBOLS>/", *_GNU_INDEXES, *_BSD_INDEXES}


class Member(NamedTuple):
    name: str
    header_at: int
    offset: int
    size: int  # none for a file of a thin archive, which is only named there

    @property
    def is_file(self) -> bool:
        return self.name not in _TABLES


def read(binary: Binary) -> Report:
    rows = charge(binary.size, claims(binary), binary.visit)
    start = binary.read(0, min(binary.size, _HEADER_SIZE), "the archive")
    is_debian_package = start.startswith(b"debian-binary", _MAGIC_SIZE)
    kind: Kind = "other" if is_debian_package else "static_library"
    return Report("ar", kind, None, binary.size, 0, binary.damaged, (), rows)


def claims(binary: Binary) -> list[Claim]:
    found = [Claim(HEADERS, 0, _MAGIC_SIZE)]
    for member in members(binary):
        name = member.name if member.is_file else "[index]"
        # A member with no bytes is charged its header, so that it has a row.
        owner = HEADERS if member.size else name
        found.append(Claim(owner, member.header_at, member.offset - member.header_at))
        found.append(Claim(name, member.offset, member.size))
        end = member.offset + member.size
        found.append(Claim("[padding]", end, end % 2))
    return found


def members(binary: Binary) -> list[Member]:
    """List the members, tables included, up to the first that is damaged."""
    found: list[Member] = []
    with binary.noting_damage():
        found.extend(_walk(binary))
        if found:
            _check_index(binary, found[0])
    return found


def index(binary: Binary) -> list[tuple[str, int]]:
    """List each global symbol with the place of its member's header, as GNU's ar notes them."""
    first, what = next(_walk(binary), None), "the index"
    if not first or not first.size or not (layout := _GNU_INDEXES.get(first.name)):
        return []
    (count,) = binary.record(layout, first.offset, what)
    width = 8 if "Q" in layout else 4
    places = binary.table(layout, first.offset + width, count, what)
    names = binary.read(first.offset, first.size, what)[width * (count + 1) :].split(b"\0")
    return [(text(name), at) for name, (at,) in zip(names, places, strict=False)]


def _walk(binary: Binary) -> Iterator[Member]:
    thin = binary.read(0, _MAGIC_SIZE, "the archive") == b"!<thin>\n"
    at, long_names = _MAGIC_SIZE, b""
    while at < binary.size:
        field, digits, mark = binary.record("16s32x10s2s", at, "a member's header")
        if mark != b"`\n" or not digits.strip().isdigit():
            raise Damage(f"the member's header at byte {at} is garbled")
        member = _member(binary, at, field.rstrip(), int(digits), long_names)
        if thin and member.is_file:
            member = member._replace(size=0)
        yield member
        binary.require(member.offset, member.size, f"member {member.name}")
        if member.name == _LONG_NAMES:
            long_names = binary.read(member.offset, member.size, "the table of names")
        end = member.offset + member.size
        at = end + end % 2


def _member(binary: Binary, at: int, field: bytes, size: int, long_names: bytes) -> Member:
    start = at + _HEADER_SIZE
    if field.startswith(b"#1/") and field[3:].isdigit():  # BSD: the name comes before the data
        length = int(field[3:])
        if length > size:
            raise Damage(f"the name of the member at byte {at} is longer than the member")
        name = binary.string(start, start + length, "a member's name")
        return Member(name or "[unnamed]", at, start + length, size - length)
    place = field[1:].partition(b":")[0]  # after a colon, its place in a nested archive
    if field.startswith(b"/") and place.isdigit():
        if int(place) >= len(long_names):
            raise Damage(f"the name of the member at byte {at} lies outside its table")
        rest = long_names[int(place) : int(place) + _LONGEST_NAME]
        field = rest.partition(b"\n")[0].partition(b"\0")[0]
    name = text(field)
    return Member(
        name if name in _TABLES else name.removesuffix("/") or "[unnamed]", at, start, size
    )


def _check_index(binary: Binary, index: Member) -> None:
    """An archive has no total size, so only its index shows a cut between two members."""
    what = "the index"
    layout = _GNU_INDEXES.get(index.name) or _BSD_INDEXES.get(index.name)
    if not layout or not index.size:
        return
    width = 8 if "Q" in layout else 4
    (count,) = binary.record(layout, index.offset, what)
    if index.name in _BSD_INDEXES:  # it counts the bytes of pairs of a name and an offset
        if count > index.size:  # written on a big-endian machine
            return
        layout, count = f"<{width}x{layout[1]}", count // (2 * width)
    (last,) = max(binary.table(layout, index.offset + width, count, what), default=(0,))
    if last >= binary.size:
        raise Damage(f"{what} names a member at byte {last}, but the file has {binary.size}")
