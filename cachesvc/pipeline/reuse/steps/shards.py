"""A mapping that is kept in many small files, so that a change to it costs what it touches."""

import marshal
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar
from zlib import crc32

from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.source.digest import digest_of

K = TypeVar("K", int, str)
V = TypeVar("V")

Read = Callable[[str], bytes | None]  # gives the file of that name
_PER_SHARD = 64  # a choice: decoding this many costs about as much as opening their file


class Shards(MutableMapping[K, V], Generic[K, V]):
    """A value that was asked for may be changed in place. A damaged file raises StartEmpty."""

    def __init__(
        self,
        name: str,
        digests: list[str],
        read: Read,
        decode: Callable[[Any], V],
        encode: Callable[[V], Any],
    ) -> None:
        self.digests = digests  # of each shard's file; empty for one that has none yet
        self._name, self._read, self._decode, self._encode = name, read, decode, encode
        self._loaded: dict[int, dict[K, bytes]] = {}
        self._open: dict[K, V] = {}

    @staticmethod
    def room_for(count: int) -> list[str]:
        return [""] * (count // _PER_SHARD + 1)

    def __getitem__(self, key: K) -> V:
        value = self._open.get(key)
        if value is None:
            value = self._open[key] = self._decode(marshal.loads(self._shard_of(key)[key]))
        return value

    def __setitem__(self, key: K, value: V) -> None:
        self._shard_of(key)[key], self._open[key] = b"", value

    def __delitem__(self, key: K) -> None:
        del self._shard_of(key)[key]
        self._open.pop(key, None)

    def __contains__(self, key: Any) -> bool:
        return key in self._open or key in self._shard_of(key)

    def __iter__(self) -> Iterator[K]:
        return (key for number in range(len(self.digests)) for key in self._shard(number))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def changed_files(self) -> dict[str, bytes]:
        """Also brings `digests` up to date."""
        for key, value in self._open.items():
            self._shard_of(key)[key] = marshal.dumps(self._encode(value))
        files = {}
        for number, shard in self._loaded.items():
            data = marshal.dumps(shard, 2)  # the last version whose bytes follow from the value
            if (digest := digest_of(data)) != self.digests[number]:
                files[f"{self._name}{number}"], self.digests[number] = data, digest
        return files

    def _shard_of(self, key: K) -> dict[K, bytes]:
        # Steps that ran one after another tend to be needed together.
        spread = key // _PER_SHARD if isinstance(key, int) else crc32(ascii(key).encode())
        return self._shard(spread % len(self.digests))

    def _shard(self, number: int) -> dict[K, bytes]:
        if number not in self._loaded:
            digest = self.digests[number]
            data = (self._read(f"{self._name}{number}") or b"") if digest else b""
            if digest and digest_of(data) != digest:
                raise StartEmpty("the record of the last build is damaged")
            self._loaded[number] = marshal.loads(data) if digest else {}
        return self._loaded[number]
