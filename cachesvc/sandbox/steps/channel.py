"""Messages between a supervisor and its caller: each is a length, and a marshalled tuple.

supervisor                              caller
("find", step, Exec)             ->
                                 <-     ("offers", step, key, its stored Steps or None,
                                         the names of those whose files are not here yet)
("fetch", step, key, name)       ->
                                 <-     "offers" again, once they are here or cannot be had
("counts", reused, ran)          ->
("missed", path)                 ->
("wave", Journal or None, skipped) ->
                                 <-     ("launch", Launches, width, States) or ("end",)
("report", ...)                  ->     always the last
"""

import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Message = tuple[Any, ...]

_HEAD = 8


def framed(*message: object) -> bytes:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    return len(data).to_bytes(_HEAD, "little") + data


class Inbox:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, chunk: bytes) -> "Iterator[Message]":
        """Yields the messages that this completes. Those not taken come with the next chunk."""
        self._data += chunk
        while len(self._data) >= _HEAD:
            end = _HEAD + int.from_bytes(self._data[:_HEAD], "little")
            if len(self._data) < end:
                break
            message = marshal.loads(self._data[_HEAD:end])
            del self._data[:end]
            yield message
