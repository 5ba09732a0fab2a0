"""Check the pages of an LMDB 0.9 file without LMDB, which trusts them and can crash on bad ones.

The file is two meta pages and two B-trees: the data, and the lists of free pages. It is sound if
every other page belongs to exactly one of those, and every node lies where its page says.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, NamedTuple

# The layouts and numbers are those of LMDB's mdb.c: MDB_page, MDB_node, MDB_meta and MDB_db.
_WORD = struct.Struct("N")
_HEADER = struct.Struct("NHHHH")  # number, unused, flags, start and end of the free space
_RUN = struct.Struct("NHHI")  # the same for an overflow page, which ends with a count of pages
_NODE = struct.Struct("IHH")  # the value's size or a child's number, flags, the key's size
_META = struct.Struct("IIPN" + "IHHNNNNN" * 2 + "NN")
_MAGIC, _VERSION = 0xBEEFC0DE, 1
_BRANCH, _LEAF, _OVERFLOW, _META_PAGE = 1, 2, 4, 8
_BIG_VALUE = 1
_FREE_TREE_FLAGS = 0x4008  # whole numbers as keys, and a file that has no folder of its own
_NO_PAGE = (1 << 8 * _WORD.size) - 1
_PAGE_SIZES = (4096, 8192, 16384, 32768)
# LMDB's CURSOR_STACK and MDB_MAXKEYSIZE, and the largest map that the Index asks for.
_MAX_DEPTH, _MAX_KEY, _MAX_FILE = 32, 511, 1 << 40


class _Unsound(Exception):
    pass


class _Tree(NamedTuple):
    page_size: int  # kept only with the tree of free pages
    flags: int
    depth: int
    branches: int
    leaves: int
    overflows: int
    entries: int
    root: int


class _Meta(NamedTuple):
    commit: int
    last_page: int
    free: _Tree
    data: _Tree


def are_sound(path: str) -> bool:
    """Nobody may write meanwhile. Values are not examined: they have checksums."""
    with open(path, "rb") as file:
        try:
            _Walk(file).check()
        except (_Unsound, struct.error):
            return False
    return True


def _require(condition: object) -> None:
    if not condition:
        raise _Unsound


class _Walk:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._length = file.seek(0, 2)
        self._size = 0
        first = self._read_meta(0)
        self._size = first.free.page_size
        second = self._read_meta(1)
        _require(second.free.page_size == self._size)
        # Commits use the two in turn.
        _require(first.commit % 2 == 0)
        _require(abs(first.commit - second.commit) == 1 or first.commit == second.commit == 0)
        self._meta = max(first, second)
        self._claimed = {0, 1}

    def check(self) -> None:
        meta = self._meta
        for _ in self._items(meta.data):
            pass
        for key, value in self._items(meta.free):
            _require(_WORD.unpack(key)[0] <= meta.commit and len(value) % _WORD.size == 0)
            count, *numbers = (number for (number,) in _WORD.iter_unpack(value or b"?"))
            _require(count <= len(numbers))
            _require(all(a > b for a, b in pairwise(numbers[:count])))
            for number in numbers[:count]:
                self._claim(number)
        _require(len(self._claimed) == meta.last_page + 1)

    def _read_meta(self, number: int) -> _Meta:
        page = self._read(number * self._size, _HEADER.size + _META.size)
        _require(_HEADER.unpack_from(page)[::2][:2] == (number, _META_PAGE))
        magic, version, address, map_size, *fields = _META.unpack_from(page, _HEADER.size)
        _require((magic, version, address) == (_MAGIC, _VERSION, 0) and map_size <= _MAX_FILE)
        free, data, last_page, commit = _Tree(*fields[:8]), _Tree(*fields[8:16]), *fields[16:]
        _require(free.page_size in _PAGE_SIZES and (data.page_size, data.flags) == (0, 0))
        _require(free.flags | 0x4000 == _FREE_TREE_FLAGS)
        return _Meta(commit, last_page, free, data)

    def _items(self, tree: _Tree) -> Iterator[tuple[bytes, bytes]]:
        _require(tree.depth <= _MAX_DEPTH and (tree.root == _NO_PAGE) == (tree.depth == 0))
        count, keys = 0, []
        for key, value in self._below(tree, tree.root, tree.depth) if tree.depth else ():
            # A branch's key may equal the leaf's key that follows it, and sorts just before it.
            keys.append((_WORD.unpack(key)[0] if tree.flags else key, value is not None))
            if value is not None:
                count += 1
                yield key, value
        _require(count == tree.entries and all(a < b for a, b in pairwise(keys)))

    def _below(self, tree: _Tree, number: int, depth: int) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys in order. Those of branches have no value."""
        self._claim(number)
        page = self._read(number * self._size, self._size)
        own_number, _, kind, lower, upper = _HEADER.unpack_from(page)
        _require((own_number, kind) == (number, _LEAF if depth == 1 else _BRANCH))
        _require(_HEADER.size < lower <= upper <= self._size)
        extents: list[tuple[int, int]] = []
        for (start,) in struct.iter_unpack("H", page[_HEADER.size : lower]):
            amount, flags, key_size = _NODE.unpack_from(page, start)
            end = start + _NODE.size + key_size
            key = page[start + _NODE.size : end]
            _require(key_size <= _MAX_KEY and flags in (0, _BIG_VALUE if kind == _LEAF else 0))
            if kind == _BRANCH:
                if extents:
                    yield key, None
                yield from self._below(tree, amount, depth - 1)
            elif flags:
                place = self._claim_run(_WORD.unpack(page[end : end + _WORD.size])[0], amount)
                yield key, self._read(place, amount) if tree.flags else b""
                end += _WORD.size
            else:
                yield key, page[end : end + amount]
                end += amount
            extents.append((start, end + end % 2))
        edges = [(0, upper), *sorted(extents), (self._size, 0)]
        _require(all(a[1] == b[0] for a, b in pairwise(edges)))

    def _claim_run(self, first: int, value_size: int) -> int:
        """Gives where the value starts."""
        start = first * self._size
        own_number, _, kind, count = _RUN.unpack(self._read(start, _RUN.size))
        _require((own_number, kind) == (first, _OVERFLOW))
        _require(_RUN.size + value_size <= count * self._size <= self._length - start)
        for number in range(first, first + count):
            self._claim(number)
        return start + _RUN.size

    def _claim(self, number: int) -> None:
        _require(number <= self._meta.last_page and number not in self._claimed)
        self._claimed.add(number)

    def _read(self, start: int, size: int) -> bytes:
        _require(start + size <= self._length)
        self._file.seek(start)
        return self._file.read(size)
