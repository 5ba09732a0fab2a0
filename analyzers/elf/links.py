"""Read what an ELF file asks of other files, and what it offers them."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from analyzers.elf import loader_tables as elf
from analyzers.elf.loader_tables import LoaderImage, Target
from analyzers.reading.binary import Binary, Damage, c_string, text

_NO_DEFAULT_FOLDERS = 0x800
_WEAK_VERSION = 2
_MOST_VERSIONS = 1 << 15  # a symbol has 15 bits for the number of its version
_COPY_RELOCATIONS = {3: 5, 20: 19, 21: 19, 22: 9, 40: 20, 62: 5, 183: 1024, 243: 4, 258: 4}
_LONGEST_PATH = 4096  # Linux's PATH_MAX


class Links(NamedTuple):
    target: Target
    loader: str | None
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]  # empty beside a RUNPATH, which overrides it
    runpath: tuple[str, ...] | None
    skips_default_folders: bool
    versions: tuple[tuple[str, str], ...]  # a library, and a version that it must have


class Symbols(NamedTuple):
    imports: frozenset[bytes]
    exports: frozenset[bytes]


def links(binary: Binary) -> Links:
    image = elf.image(binary)
    strings = elf.dynamic_strings(binary, image)

    def values(tag: int) -> list[str]:
        return [os.fsdecode(c_string(strings, at)) for each, at in image.dynamic if each == tag]

    def folders(tag: int) -> tuple[str, ...]:
        return tuple(folder for path in values(tag)[-1:] if path for folder in path.split(":"))

    loader = None
    if (segment := image.segment(elf.INTERP)) and segment.size:
        loader = binary.string(segment.offset, segment.end, "the loader's name", _LONGEST_PATH)
    runpath = folders(elf.DT_RUNPATH) if values(elf.DT_RUNPATH) else None
    return Links(
        image.target,
        loader,
        next(iter(values(elf.DT_SONAME)), None),
        tuple(dict.fromkeys(values(elf.DT_NEEDED))),
        folders(elf.DT_RPATH) if runpath is None else (),
        runpath,
        bool(image.tag(elf.DT_FLAGS_1) & _NO_DEFAULT_FOLDERS),
        tuple(_versions(binary, image, strings)),
    )


def symbols(binary: Binary) -> Symbols:
    image = elf.image(binary)
    if not image.tag(elf.DT_SYMTAB):
        return Symbols(frozenset(), frozenset())
    strings = elf.dynamic_strings(binary, image)
    # A program defines its own copy of a library's variable, and still takes it from there.
    copy = _COPY_RELOCATIONS.get(image.target.machine)
    copies = set()
    if image.segment(elf.INTERP) and not image.tag(elf.DT_SONAME):
        copies = {symbol for _, symbol, type in elf.relocations(binary, image) if type == copy}
    imports, exports = [], []
    table = elf.symbols(binary, image.target, image.offset_of(elf.DT_SYMTAB), _count(binary, image))
    for index, (name, info, section, _, _) in enumerate(table):
        if name and info >> 4:  # not local
            if section and index not in copies:
                exports.append(c_string(strings, name))
            else:
                imports.append(c_string(strings, name))
    return Symbols(frozenset(imports), frozenset(exports))


def _versions(binary: Binary, image: LoaderImage, strings: bytes) -> Iterator[tuple[str, str]]:
    if not image.tag(elf.DT_VERNEED):
        return
    at, order, what = image.offset_of(elf.DT_VERNEED), image.target.order, "a needed version"
    budget = _MOST_VERSIONS
    while True:
        count, library, first, following = binary.record(f"{order}2xHIII", at, what)
        if (budget := budget - count - 1) < 0:
            raise Damage("the list of needed versions has no end")
        entry = at + first
        for _ in range(count):
            flags, name, step = binary.record(f"{order}4xH2xII", entry, what)
            if not flags & _WEAK_VERSION:
                yield os.fsdecode(c_string(strings, library)), text(c_string(strings, name))
            entry += step
        if not following:
            return
        at += following


def _count(binary: Binary, image: LoaderImage) -> int:
    """The number of dynamic symbols, which the dynamic table does not give."""
    order, what, size = image.target.order, "the hash table", elf.symbol_size(image.target)
    if section := next((each for each in image.sections if each.type == elf.DYNSYM), None):
        return section.size // size
    if image.tag(elf.DT_HASH):
        return int(binary.record(f"{order}4xI", image.offset_of(elf.DT_HASH), what)[0])
    # Linkers put another of the loader's tables right after it.
    start = image.tag(elf.DT_SYMTAB)
    tags = (elf.DT_STRTAB, elf.DT_VERSYM, elf.DT_GNU_HASH, elf.DT_VERNEED, elf.DT_RELA, elf.DT_REL)
    ends = [image.tag(tag) for tag in tags if image.tag(tag) > start]
    if not ends:
        raise Damage("the dynamic symbols have no end")
    return (min(ends) - start) // size
