"""Walk through a tar stream in one pass: ustar, with GNU's and pax's long names and sparse files.

tarfile decodes every field of every header and keeps them all. That made a tarball at the limit on
members take most of a minute to refuse, and it reads a long name of any claimed size into memory.
"""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO

from analyzers.archives.member import CHUNK, Member
from analyzers.reading.binary import Damage

BLOCK = 512
_END = bytes(BLOCK)
_GARBLED = "a member's header is garbled"
_HARD_LINK, _SYMBOLIC_LINK, _SPARSE = b"12S"
_REGULAR = frozenset(b"\x0007S")
_WITHOUT_DATA = frozenset(b"123456")
_EXTENSIONS = frozenset(b"LKxXg")
_LONG = {ord("L"): b"path", ord("K"): b"linkpath"}
# Choices. Tar pads to 10 KiB unless it is told otherwise. What describes one member is a name or
# two, its extended attributes and a list of its holes, in up to four headers.
_MOST_PADDING = 1 << 20
_MOST_DESCRIPTION = 1 << 20
_MOST_EXTENSIONS = 8
_ADLER_BASE = 65521

_Pieces = list[tuple[int, int]]  # of a sparse file: the offset and size of all that is no hole


def has_header(head: bytes) -> bool:
    return head.startswith(b"ustar", 257)


def members(stream: IO[bytes]) -> Iterator[Member]:
    """Raises Damage or ValueError, or what the stream does."""
    source, reached = _Source(stream), 0
    while found := _header(source):
        header, told = found
        kind, name = header[156], told.get(b"GNU.sparse.name") or told.get(b"path")
        name = name or _short_name(header)
        size = int(told[b"size"]) if b"size" in told else _number(header[124:136])
        if size < 0:
            raise Damage(_GARBLED)
        pieces = _gnu_pieces(source, header) if kind == _SPARSE else None
        is_folder = not kind and name.endswith(b"/")  # as the oldest tars mark one
        end = source.at + (0 if kind in _WITHOUT_DATA else size + -size % BLOCK)
        text, passed, reached = _text(name), end - reached, end
        if kind in (_HARD_LINK, _SYMBOLIC_LINK):
            target = _text(told.get(b"linkpath") or header[157:257].partition(b"\0")[0])
            yield Member(text, link="/" * (kind == _HARD_LINK) + target, passed=passed)
        elif kind not in _REGULAR or is_folder:
            yield Member(text, passed=passed)
        elif pieces is not None:
            size = _number(header[483:495])
            yield Member(text, size, partial(_filled, source, pieces, size), None, passed)
        elif whole := told.get(b"GNU.sparse.realsize") or told.get(b"GNU.sparse.size"):
            chunks = partial(_filled, source, _pax_pieces(source, told), abs(int(whole)))
            yield Member(text, abs(int(whole)), chunks, None, passed)
        else:
            yield Member(text, size, partial(source.chunks, size), None, passed)
        source.skip_to(end)
    if stream.read(_MOST_PADDING).strip(b"\0"):  # which has a compressor check its sum, too
        raise Damage(_GARBLED)


class _Source:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.at = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise Damage("it ends early")
        self.at += size
        return data

    def chunks(self, size: int) -> Iterator[bytes]:
        for done in range(0, size, CHUNK):
            yield self.read(min(CHUNK, size - done))

    def skip_to(self, end: int) -> None:
        if end < self.at:
            raise Damage(_GARBLED)
        if end - self.at > CHUNK:
            self._stream.seek(end)  # past the end, the next header is found missing
            self.at = end
        elif end > self.at:
            self.read(end - self.at)


def _header(source: _Source) -> tuple[bytes, dict[bytes, bytes]] | None:
    """A member's own header, and what those before it say, by pax's keys. None at the end."""
    told: dict[bytes, bytes] = {}
    for _ in range(_MOST_EXTENSIONS):
        header = source.read(BLOCK)
        if header == _END:
            return None
        # Adler's low half is the sum of the bytes, of which the checksum's own count as blanks.
        total = (zlib.adler32(header, 0) & 0xFFFF) - sum(header[148:156]) + 8 * ord(" ")
        if (total - _number(header[148:156])) % _ADLER_BASE:
            raise Damage(_GARBLED)
        kind = header[156]
        if kind not in _EXTENSIONS:
            return header, told
        if (size := _number(header[124:136])) > _MOST_DESCRIPTION:
            break
        data = source.read(size + -size % BLOCK)[:size]
        if kind in _LONG:
            told[_LONG[kind]] = data.partition(b"\0")[0]
        elif kind != ord("g"):  # which holds only such things as git's commit
            _add_records(told, data)
    raise Damage(_GARBLED)


def _add_records(told: dict[bytes, bytes], data: bytes) -> None:
    """Each is `LENGTH KEY=VALUE` and a line feed. The first sparse format repeats two keys."""
    at, repeated = 0, []
    while at < len(data) and data[at]:
        digits = data[at : at + 20].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise Damage(_GARBLED)
        key, _, value = data[at + len(digits) + 1 : at + int(digits) - 1].partition(b"=")
        told[key] = value
        if key in (b"GNU.sparse.offset", b"GNU.sparse.numbytes"):
            repeated.append(value)
        at += int(digits)
    if repeated:
        told[b"GNU.sparse.map"] = b",".join(repeated)


def _short_name(header: bytes) -> bytes:
    """GNU's own format has other fields in the place of the prefix."""
    name = header[:100].partition(b"\0")[0]
    has_prefix = header[345] and header[257:263] == b"ustar\0"
    return header[345:500].partition(b"\0")[0] + b"/" + name if has_prefix else name


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _number(field: bytes) -> int:
    """In octal, or if it does not fit, in binary."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip() or b"0"
    if digits.strip(b"01234567"):
        raise Damage(_GARBLED)
    return int(digits, 8)


def _gnu_pieces(source: _Source, header: bytes) -> _Pieces:
    """Four are in the header. A flag after them says that a block with more follows."""
    table, has_more = bytearray(header[386:482]), header[482]
    while has_more:
        if len(table) > _MOST_DESCRIPTION:
            raise Damage(_GARBLED)
        block = source.read(BLOCK)
        table += block[:504]
        has_more = block[504]
    return _paired([_number(bytes(table[at : at + 12])) for at in range(0, len(table), 12)])


def _pax_pieces(source: _Source, told: dict[bytes, bytes]) -> _Pieces:
    """The latest form has them before the data, a number on each line, after their count."""
    if b"GNU.sparse.map" in told:
        return _paired([*map(int, told[b"GNU.sparse.map"].split(b","))])
    blocks = [source.read(BLOCK)]
    count, lines = 2 * int(blocks[0].partition(b"\n")[0]), blocks[0].count(b"\n")
    while lines <= count:
        if len(blocks) * BLOCK > _MOST_DESCRIPTION:
            raise Damage(_GARBLED)
        blocks.append(source.read(BLOCK))
        lines += blocks[-1].count(b"\n")
    return _paired([*map(int, b"".join(blocks).split(b"\n")[1 : count + 1])])


def _paired(numbers: list[int]) -> _Pieces:
    return [each for each in zip(numbers[::2], numbers[1::2], strict=False) if each[1]]


def _filled(source: _Source, pieces: _Pieces, size: int) -> Iterator[bytes]:
    """A sparse file, with zeros for its holes."""
    at = 0
    for offset, length in (*pieces, (size, 0)):
        if not at <= offset <= offset + length <= size:
            raise Damage(_GARBLED)
        for start in range(at, offset, CHUNK):
            yield bytes(min(CHUNK, offset - start))
        yield from source.chunks(length)
        at = offset + length
