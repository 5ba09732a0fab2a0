"""Report on zip files by entry, jars and wheels among them. Nothing is unpacked."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from analyzers.reading.binary import Binary, Damage, text
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Report

_END, _END_64, _LOCATOR = b"PK\5\6", b"PK\6\6", b"PK\6\7"
_END_SIZE, _END_64_SIZE, _LOCATOR_SIZE, _LOCAL_SIZE = 22, 56, 20, 30
_LONGEST_COMMENT = 0xFFFF  # the format gives its length two bytes
_ENTRY = struct.Struct("<20xIIHHH8xI")
_IN_ZIP64 = 0xFFFFFFFF  # the real number is in the entry's extra field


class _Directory(NamedTuple):
    offset: int
    size: int
    shift: int  # the bytes put in front, such as a launcher, that its offsets do not count
    end: int
    entries: int


class _Entry(NamedTuple):
    name: str
    unpacked_size: int
    size: int
    header_at: int


def read(binary: Binary) -> Report:
    rows = charge(binary.size, claims(binary), binary.visit)
    unpacked = sum(row.memory_size for row in rows)
    return Report("zip", "zip", None, binary.size, unpacked, binary.damaged, (), rows)


def has_directory(binary: Binary) -> bool:
    try:
        _directory(binary)
    except Damage:
        return False
    return True


def stated_entries(binary: Binary) -> int:
    """As its last record has it, or 0 without one."""
    try:
        return _directory(binary).entries
    except Damage:
        return 0


def claims(binary: Binary) -> list[Claim]:
    """An entry is charged its stored bytes, and its memory size is its size once unpacked."""
    directory = _directory(binary)
    found = [Claim("[index]", directory.offset, directory.end - directory.offset)]
    first = directory.offset
    with binary.noting_damage():
        for entry in _entries(binary.read(directory.offset, directory.size, "the index")):
            at = entry.header_at + directory.shift
            first = min(first, at)
            with binary.noting_damage():
                found.extend(_entry_claims(binary, entry, at, directory.offset))
    # What lies between entries is their descriptors, and a signing block in an APK.
    return [*found, Claim("[launcher]", 0, first), Claim(HEADERS, 0, directory.offset)]


def _entry_claims(binary: Binary, entry: _Entry, at: int, end: int) -> Iterator[Claim]:
    mark, name_size, extra_size = binary.record("<4s22xHH", at, f"entry {entry.name}")
    start = at + _LOCAL_SIZE + name_size + extra_size
    if mark != b"PK\3\4" or start + entry.size > end:
        raise Damage(f"entry {entry.name} is not where the index puts it")
    if entry.unpacked_size or not entry.name.endswith("/"):
        yield Claim(entry.name or "[unnamed]", start, entry.size, entry.unpacked_size)


def _directory(binary: Binary) -> _Directory:
    start = max(0, binary.size - _END_SIZE - _LONGEST_COMMENT)
    tail = binary.read(start, binary.size - start, "the index")
    found = tail.rfind(_END, 0, max(0, len(tail) - _END_SIZE + len(_END)))
    if found < 0:
        raise Damage("its index, which ends a zip file, is missing")
    at = start + found
    entries, size, offset, comment_size = binary.record("<10xHIIH", at, "the index")
    binary.require(at, _END_SIZE + comment_size, "the comment")
    end = at + _END_SIZE + comment_size
    wide_at = at - _LOCATOR_SIZE - _END_64_SIZE
    if wide_at >= 0:
        mark, *wide, locator = binary.record("<4s28xQQQ4s", wide_at, "the index")
        if (mark, locator) == (_END_64, _LOCATOR):
            at, (entries, size, offset) = wide_at, wide
    shift = at - size - offset
    # After a cut, the last index in the file may be that of a zip file stored inside it.
    if shift < 0 or (shift and (end < binary.size or binary.read(0, 2, "its start") == b"PK")):
        raise Damage("its index is not where its last record puts it")
    return _Directory(at - size, size, shift, end, entries)


def _entries(index: bytes) -> Iterator[_Entry]:
    at = 0
    while at < len(index):
        if len(index) - at < _ENTRY.size or not index.startswith(b"PK\1\2", at):
            raise Damage("its index is garbled")
        size, unpacked, name_size, extra_size, comment_size, header_at = _ENTRY.unpack_from(
            index, at
        )
        extra_at = at + _ENTRY.size + name_size
        numbers = [unpacked, size, header_at]
        if _IN_ZIP64 in numbers:
            wide = _zip64_numbers(index[extra_at : extra_at + extra_size])
            numbers = [next(wide, number) if number == _IN_ZIP64 else number for number in numbers]
        yield _Entry(text(index[at + _ENTRY.size : extra_at]), *numbers)
        at = extra_at + extra_size + comment_size


def _zip64_numbers(extra: bytes) -> Iterator[int]:
    at = 0
    while at + 4 <= len(extra):
        tag, size = struct.unpack_from("<HH", extra, at)
        if tag == 1:
            data = extra[at + 4 : at + 4 + size]
            yield from struct.unpack_from(f"<{len(data) // 8}Q", data)
        at += 4 + size
