"""Estimate what stripping a Mach-O file saves, from its tables."""

import re
import struct
from collections.abc import Iterator

from analyzers.advice.strip import strip_advice
from analyzers.advice.subject import FILE, Subject, aligned
from analyzers.inspection import Advice
from analyzers.macho import tables
from analyzers.reading.binary import Binary, c_string

_GO_THAT_KEEPS_SYMBOLS = re.compile(r"1\.(18|19|20|21)\b")  # in Mach-O, even with -s
_SIGNED_PAGE, _PAGE_HASH = 4096, 32  # a linker's signature has a SHA-256 for each 4 KiB
_SLICE_ALIGNMENT = 1 << 14  # a slice starts on a page, which has 16 KiB on Apple's ARM


def advise(slices: list[tuple[Binary, tables.Image]], subject: Subject) -> Iterator[Advice]:
    *padded, last = (_saving(binary, image, subject) for binary, image in slices)
    saves = last + sum(each - each % _SLICE_ALIGNMENT for each in padded)
    how = f"Run `strip -x {FILE}` (llvm-strip away from a Mac), or link with `-Wl,-x,-S`."
    for advice in strip_advice(subject, saves, is_exact=False):
        yield advice._replace(how=how) if subject.language == "c" else advice


def _saving(binary: Binary, image: tables.Image, subject: Subject) -> int:
    """The local symbols, their names and Go's DWARF, and what signs them."""
    table, groups = image.command(tables.SYMTAB), image.command(tables.DYSYMTAB)
    starts = {each.name: each.offset for each in image.segments if each.size}
    saves = max(starts.get("__LINKEDIT", 0) - starts.get("__DWARF", binary.size), 0)
    if table and groups and not _GO_THAT_KEEPS_SYMBOLS.match(subject.go_version):
        symbols_at, total, names_at, names_size = table.fields("4I")
        first, count = groups.fields("II")
        size = 8 + struct.calcsize(f"<{image.word}")
        places = binary.table(f"{image.order}I{size - 4}x", symbols_at, total, "the symbol table")
        names = binary.read(names_at, names_size, "the symbols' names")
        kept = {at for index, (at,) in enumerate(places) if not first <= index < first + count}
        if count:
            kept_size = aligned(2 + sum(len(c_string(names, at)) + 1 for at in kept), 16)
            saves += count * size + max(names_size - kept_size, 0)
    if image.command(tables.CODE_SIGNATURE):
        saves += saves // _SIGNED_PAGE * _PAGE_HASH
    return saves
