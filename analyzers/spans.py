"""Give sizes to symbols that have only a start, as those of PE and Mach-O do."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from analyzers.binary import Damage, text
from analyzers.ranges import Claim

_LONGEST_NAME = 4096


def spans(
    section: Claim, starts: Mapping[int, str], ends: Mapping[int, int] | None = None
) -> Iterator[Claim]:
    """Claim from each start to the next, or to its own end if that is known and sooner.

    Places count from the section's start. A start with an empty name only ends the one before.
    """
    length = max(section.size, section.memory_size)
    places = sorted(place for place in starts if 0 <= place < length)
    for start, end in pairwise([*places, length]):
        if name := starts[start]:
            end = min(end, ends.get(start, end)) if ends else end
            size, memory_size = min(end, section.size), min(end, section.memory_size)
            yield Claim(
                name, section.offset + start, max(size - start, 0), max(memory_size - start, 0)
            )


def name_at(strings: bytes, at: int) -> tuple[str, int]:
    """Return the name at a place in a string table, and the bytes that it takes there."""
    if at >= len(strings):
        raise Damage("a symbol's name lies outside its table")
    end = strings.find(b"\0", at, at + _LONGEST_NAME)
    name = strings[at : at + _LONGEST_NAME if end < 0 else end]
    return text(name), min(len(name) + 1, len(strings) - at)


def unnamed(address: int) -> str:
    """Name a function of which a stripped file tells only the place."""
    return f"[function at {address:#x}]"
