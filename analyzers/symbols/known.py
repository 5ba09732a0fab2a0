"""Carry symbols from a debug file over to the file that it describes."""

from collections.abc import Iterable
from typing import NamedTuple

from analyzers.symbols.ownership import Ownership


class Known(NamedTuple):
    name: str  # empty where it only marks the end of the symbol before it
    address: int
    size: int  # 0 if it runs to the next


def listed(ownership: Ownership) -> list[Known]:
    """The symbols whose bodies are not charged yet."""
    return [
        Known(ownership.names[owner], at, ownership.ends.get(at, at) - at)
        for at, owner in ownership.starts.items()
    ]


def add(ownership: Ownership, symbols: Iterable[Known]) -> None:
    for name, address, size in symbols:
        if name:
            ownership.symbol(name, address, size)
        else:
            ownership.end_symbols_at(address)
