"""List the addresses that each place of a native program refers to."""

from array import array
from bisect import bisect_left
from collections.abc import Callable
from importlib import import_module
from itertools import compress

from analyzers.reading.binary import Binary
from analyzers.references.numbers import Judge
from analyzers.references.places import Places
from analyzers.references.program import Found, Program, Runs, Scan
from analyzers.references.records import Unsupported
from analyzers.symbols.ownership import Ownership

_PROCESSORS = {
    "x86_64": "x86",
    "x86": "x86",
    "aarch64": "aarch64",
    "arm": "arm",
    "riscv32": "riscv",
    "riscv64": "riscv",
}
_LONGEST_STUB = 32

_Decode = Callable[[bytes, int, Runs, Found], None]


def require(arch: str) -> None:
    if arch not in _PROCESSORS:
        raise Unsupported(f"code for {arch} cannot be scanned")


def scan(binary: Binary, program: Program, ownership: Ownership, is_whole: bool) -> Scan:
    """A reference to a stub or to a slot of the GOT counts as one to where that leads."""
    module = _PROCESSORS[program.arch]
    if program.arch == "x86_64" and not is_whole:
        module = "x86_search"
    decode: _Decode = import_module(f"analyzers.references.processors.{module}").scan
    places = Places(ownership.bodies, [*program.code, *program.data, *program.handlers])
    found = Found(program, places, is_whole)
    for area in program.code:
        code = binary.read(area.offset, area.size, area.name)
        decode(code, area.address, places.spans(area), found)
    pairs = found.sure
    pairs.update(program.pointers.places, program.pointers.targets)
    _add_likely(binary, found)
    leads = dict(program.slots)
    if is_whole:
        leads |= _through_stubs(binary, decode, found)
    if leads:
        pairs.targets = array("Q", map(leads.get, pairs.targets, pairs.targets))
    return Scan(places, pairs, program.imports)


def _add_likely(binary: Binary, found: Found) -> None:
    program, places = found.program, found.places
    judge = Judge(binary, places, program.code, code_bit=int(program.arch == "arm"))
    numbers = set(found.numbers.targets)
    addresses = judge.addresses(numbers)
    addresses |= {at: at for at in (*program.slots, *program.imports) if at in numbers}
    for area in program.stubs if found.is_whole else ():  # an import has that address
        entries = range(area.address, area.end, 4)
        addresses |= {at: at for at in numbers if at in entries}
    is_kept = list(map(addresses.__contains__, found.numbers.targets))
    kept = map(addresses.__getitem__, compress(found.numbers.targets, is_kept))
    found.sure.update(compress(found.numbers.places, is_kept), kept)
    for place, target in found.sums:
        start, owner = places.span_at(target)
        if (owner and start == target) or target in program.slots or target in program.imports:
            found.sure.add(place, target)
    for area in program.data if program.is_fixed else ():
        words = judge.pointers(area, program.word, range(found.low, found.high))
        found.sure.update(words, words.values())


def _through_stubs(binary: Binary, decode: _Decode, found: Found) -> dict[int, int]:
    """Where each stub that is called leads: the first slot that it reads tells."""
    program, leads = found.program, {}
    targets = sorted(set(found.sure.targets)) if program.stubs else []
    for area in program.stubs:
        called = targets[bisect_left(targets, area.address) : bisect_left(targets, area.end)]
        code = binary.read(area.offset, area.size, area.name)
        inner = Found(program._replace(modes=()), found.places, True)
        for stub in called:
            first, start = len(inner.sure.targets), stub - area.address
            decode(
                code, area.address, iter([(start, min(start + _LONGEST_STUB, area.size))]), inner
            )
            read = sorted(zip(inner.sure.places[first:], inner.sure.targets[first:], strict=True))
            for _, slot in read:
                if slot in program.slots or slot in program.imports:
                    leads[stub] = program.slots.get(slot, slot)
                    break
    return leads
