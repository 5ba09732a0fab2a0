"""Find the templates and the data that are worth a change to the source, in any format."""

import heapq
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from analyzers.advice.subject import Subject
from analyzers.inspection import Advice
from analyzers.reading.binary import Binary
from analyzers.symbols.ownership import Ownership

# A choice, because smaller data seldom repays the code that unpacks it.
LARGE_DATA = 64 << 10
# A choice: two pages, since padding between segments can swallow one.
_SMALLEST_SAVING = 8 << 10
# A choice, to keep the advice short enough to read.
_MOST_PER_ACTION = 3
# Of a template. A choice, because two or three instances are ordinary use.
_FEWEST_INSTANCES = 4
# The largest functions. A choice, to bound the time that every report pays.
_MOST_DEMANGLED = 5000
# The largest variables. A choice, because each is read and compressed.
_MOST_EXAMINED = 8
# A choice, so that at most 256 KiB of a variable are compressed.
_SAMPLE_COUNT = 8
# The window of deflate (RFC 1951), so zlib would look back no further in the whole variable.
_SAMPLE_SIZE = 32 << 10
# The share of other bytes. A choice, because code must then set each of them.
_MOSTLY_ZEROS = 0.01
# Data holds pointers if, at the start of its samples, more than one word in 16 is an address. Both
# are choices: a table of records has few pointers, and other data looks like one only by chance.
_POINTER_SAMPLE_SIZE, _POINTER_RARITY = 2048, 16
# A guess at what a call to zlib and its buffer add to a program.
_UNPACKER_SIZE = 1 << 10
# A choice, so that the name of a template leaves its sentence readable.
_LONGEST_NAME = 200
_RUST = re.compile(r"_R|_ZN.*17h[0-9a-f]{16}E")  # its newer mangling, and its older
_STANDARD_CRATES = ("std", "core", "alloc", "hashbrown")  # the last is std's HashMap

FileSaving = Callable[[int, int], int]  # of the file, when at an offset some bytes are removed


class Body(NamedTuple):
    """The bytes of a function or of a variable."""

    size: int
    offset: int
    name: str


class Pointers(NamedTuple):
    """How a table of pointers that has no relocations is told from other data."""

    layout: str = "<Q"
    addresses: range = range(0)  # the program's own


def bodies(ownership: Ownership) -> Iterator[Body]:
    """The symbols that take room in the file."""
    for start, following in pairwise([*sorted(ownership.starts), 1 << 64]):
        owner, area = ownership.starts[start], ownership.area_at(start)
        if area and ownership.addresses[owner] == start:
            end = min(ownership.ends.get(start, following), area.address + area.size)
            if end > start:
                yield Body(end - start, area.offset + start - area.address, ownership.names[owner])


def templates(functions: Iterable[Body], subject: Subject, saving: FileSaving) -> Iterator[Advice]:
    """`functions` come largest first."""
    mangled = (body for body in functions if body.name.startswith(("_Z", "_R", "?")))
    found = list({body.offset: body for body in islice(mangled, _MOST_DEMANGLED)}.values())
    if subject.language == "go" or len(found) < _FEWEST_INSTANCES:
        return
    from analyzers.symbols import names

    families: defaultdict[str, list[Body]] = defaultdict(list)
    for body, name in zip(found, names.templates([b.name for b in found], False), strict=True):
        # Rust's older mangling leaves the arguments out, so its instances share one name.
        if "<>" in name or subject.language == "rust":
            families[name].append(body)
    homes = names.packages([largest.name for largest, *_ in families.values()], False)
    repeated = [
        (saving(largest.offset, sum(body.size for body in others)), name, len(others) + 1)
        for (name, (largest, *others)), home in zip(families.items(), homes, strict=True)
        if len(others) + 1 >= _FEWEST_INSTANCES and not _is_standard(home, largest.name)
    ]
    for saves, name, count in heapq.nlargest(_MOST_PER_ACTION, repeated):
        if saves >= _SMALLEST_SAVING:
            how = (
                f"{name[:_LONGEST_NAME]} is compiled {count:,} times. Move the code that does not "
                "depend on its parameters into one plain function; the saving is for all of it. "
                "`cachesvc report --by templates` lists the others."
            )
            yield Advice("share_template_code", saves, "estimated", how)


def _is_standard(package: str, mangled: str) -> bool:
    """Nobody can change such a template. In C++, names that start with __ are reserved for them."""
    if _RUST.match(mangled):
        return package in _STANDARD_CRATES
    return package in ("std", "stdext") or package.startswith("__")


def large_data(
    binary: Binary,
    variables: Iterable[Body],
    subject: Subject,
    saving: FileSaving,
    pointers: Pointers,
) -> Iterator[Advice]:
    if subject.language == "go":  # its large symbols are the runtime's own tables
        return
    large = {body.offset: body for body in variables if body.size >= LARGE_DATA}
    found = []
    for body in heapq.nlargest(_MOST_EXAMINED, large.values()):
        samples = _samples(binary, body)
        if not _holds_pointers(samples, pointers):
            found.append(_advice(body, samples, subject, saving))
    worthwhile = [each for each in found if each.saves >= _SMALLEST_SAVING]
    yield from heapq.nlargest(_MOST_PER_ACTION, worthwhile, key=lambda each: each.saves)


def _advice(body: Body, samples: list[bytes], subject: Subject, saving: FileSaving) -> Advice:
    from analyzers.symbols import names

    name, sampled = names.symbols([body.name])[0][:_LONGEST_NAME], sum(map(len, samples))
    filled = 1 - sum(sample.count(0) for sample in samples) / sampled
    if filled < _MOSTLY_ZEROS:
        how = (
            f"{name} is nearly all zeros. Make it a variable that starts as zeros, which takes no "
            "room in the file, and set the rest at run time."
        )
        saves = saving(body.offset, int(body.size * (1 - 8 * filled)))
        return Advice("zero_large_data", saves, "estimated", how)
    packed = body.size * sum(len(zlib.compress(sample)) for sample in samples) // sampled
    unpacker = "a small inflater, piece by piece" if subject.is_firmware else "the system's zlib"
    how = (
        f"{name} has {body.size:,} bytes, and about {packed:,} after `gzip`. Embed it compressed "
        f"and unpack it at run time with {unpacker}."
    )
    saves = saving(body.offset, max(body.size - packed - _UNPACKER_SIZE, 0))
    return Advice("compress_large_data", saves, "estimated", how)


def _samples(binary: Binary, body: Body) -> list[bytes]:
    if body.size <= _SAMPLE_COUNT * _SAMPLE_SIZE:
        return [binary.read(body.offset, body.size, body.name)]
    step = (body.size - _SAMPLE_SIZE) // (_SAMPLE_COUNT - 1) // 8 * 8
    return [
        binary.read(body.offset + n * step, _SAMPLE_SIZE, body.name) for n in range(_SAMPLE_COUNT)
    ]


def _holds_pointers(samples: list[bytes], pointers: Pointers) -> bool:
    """Only the linker knows their values, so they cannot be compressed ahead of it."""
    code, addresses = pointers
    words = [
        word
        for sample in samples
        for (word,) in struct.iter_unpack(code, sample[:_POINTER_SAMPLE_SIZE])
    ]
    return sum(word in addresses for word in words) * _POINTER_RARITY > len(words)
