"""Advise on a WebAssembly module: its names and DWARF can be stripped."""

from collections.abc import Iterator

from analyzers.advice.subject import FILE
from analyzers.inspection import Advice
from analyzers.reading.binary import Binary
from analyzers.wasm import tables


def advise(binary: Binary) -> Iterator[Advice]:
    custom = [each for each in tables.sections(binary) if each.is_custom]
    dropped = [each for each in custom if each.name == "name" or each.name.startswith(".debug")]
    if dropped:  # a list of producers alone is not worth a word
        dropped += [each for each in custom if each.name == "producers"]
        saves = sum(each.end - each.header_at for each in dropped)
        how = f"Run `llvm-strip {FILE}`, or link with `-Wl,--strip-all`."
        yield Advice("strip", saves, "estimated", how)
