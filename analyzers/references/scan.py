"""List the addresses that each place of a native program refers to."""

from array import array
from bisect import bisect_left
from importlib import import_module

from analyzers.reading.binary import Binary
from analyzers.references.places import Places
from analyzers.references.program import Found, Pairs, Program
from analyzers.references.records import Unsupported

_DECODERS = {"x86_64": "x86", "x86": "x86"}
_WIDE = ("x86_64", "aarch64", "riscv64")
_LONGEST_STUB = 32


def references(binary: Binary, program: Program, places: Places, with_jumps: bool) -> Pairs:
    """A reference to a stub or to a slot of the GOT counts as one to where that leads."""
    if program.arch not in _DECODERS:
        raise Unsupported(f"code for {program.arch} cannot be scanned")
    decode = import_module(f"analyzers.references.{_DECODERS[program.arch]}").scan
    found = Found(program, with_jumps)
    for area in program.code:
        code = binary.read(area.offset, area.size, area.name)
        decode(code, area.address, places.spans(area), found)
    found.sure.places += program.pointers.places
    found.sure.targets += program.pointers.targets
    if program.is_fixed:
        for area in program.data:
            step = 8 if program.arch in _WIDE else 4
            skip = -area.address % step
            size = max(area.size - skip, 0) // step * step
            words = array("Q" if step == 8 else "I", binary.read(area.offset + skip, size, "data"))
            low, high = found.low, found.high
            for index in [index for index, word in enumerate(words) if low <= word < high]:
                found.numbers.add(area.address + skip + index * step, words[index])
    code_ranges = [range(area.address, area.end) for area in program.code]
    for place, target in found.numbers:
        start, _, owner = places.span_at(target)
        if (
            not owner
            or target == start
            or (target - start < 256 and not any(target in one for one in code_ranges))
        ):
            found.sure.add(place, target)
    leads = dict(program.slots)
    for area in program.stubs if with_jumps else ():
        inner = Found(program, False)
        runs = [(at, min(at + 16, area.size)) for at in range(0, area.size, 16)]
        decode(binary.read(area.offset, area.size, area.name), area.address, runs, inner)
        for stub in {at for at in found.sure.targets if area.address <= at < area.end}:
            index = bisect_left(inner.sure.places, stub)
            if index < len(inner.sure.places) and inner.sure.places[index] < stub + _LONGEST_STUB:
                slot = inner.sure.targets[index]
                leads[stub] = program.slots.get(slot, slot)
    targets = found.sure.targets
    found.sure.targets = array("Q", map(leads.get, targets, targets))
    return found.sure
