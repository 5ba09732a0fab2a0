"""Advise on an ELF file. A saving counts only as far as the padding between segments lets it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise, takewhile
from operator import itemgetter

from analyzers.advice import contents
from analyzers.advice.contents import Body, Pointers
from analyzers.advice.subject import LONGEST_EXAMPLE, Subject, abridged, ranked
from analyzers.elf import loader_tables as elf
from analyzers.elf import strip
from analyzers.elf.loader_tables import LoaderImage
from analyzers.inspection import Advice
from analyzers.reading.binary import Binary, name_at

_PAGE = 4096  # the smallest page of the machines below
_LONGEST_COMMENT = 1 << 16  # a choice: .comment holds one short line for each tool
_RELATIVE = {3: 8, 20: 22, 21: 22, 22: 12, 40: 23, 62: 8, 183: 1027, 243: 3, 258: 3}  # by machine
_PACKED_BY_GNU_LD = (3, 21, 62)  # since 2.38; for other machines, older versions ignore the flag
_FIRST_LLD_THAT_PACKS = 15  # before it, glibc refuses the result
_LLD = re.compile(rb"LLD ([0-9]{1,4})\.")
_VARIABLE, _FUNCTION = 1, 2
_GLOBAL_LABELS = (0x10, 0x10 | _VARIABLE)
_MARK = re.compile(r"^__|(end|stop)$", re.IGNORECASE)  # a linker's label, or one after some data
_CODE = 4  # a section flag
# A choice, because a smaller function is hardly larger than a call to a shared one.
_SMALLEST_SYMBOL = 32
# Linux's usual vm.mmap_min_addr. A file that starts lower is moved when it is loaded.
_LOWEST_FIXED_ADDRESS = 1 << 16
_RELR_VERSION_SIZE = 16 + len("GLIBC_ABI_DT_RELR\0")

_Symbol = tuple[int, int, int, int, int]  # as `elf.symbols` yields it


def advise(
    binary: Binary, image: LoaderImage, subject: Subject, unused: list[str], needless: set[str]
) -> tuple[Advice, ...]:
    section = image.section(".comment")
    tools = (
        binary.read(section.offset, min(section.size, _LONGEST_COMMENT), ".comment")
        if section
        else b""
    )
    if b"rustc version" in tools and subject.language == "c":
        subject = subject._replace(language="rust")
    return ranked(
        (
            *strip.advise(binary, image, subject),
            *_packed_relocations(binary, image, subject, tools),
            *_unused_libraries(image, subject, unused),
            *_needless_exports(image, subject, needless),
            *_contents(binary, image, subject),
        )
    )


def _file_saving(image: LoaderImage, offset: int, removed: int) -> int:
    """How much the file shrinks when the segment around `offset` loses some bytes."""
    relro = image.segment(elf.RELRO)
    for own, following in pairwise(image.loads):
        if own.offset <= offset < own.end:
            # GNU linkers put the next segment's start, or the end of RELRO, on a page of the file.
            anchor = relro.end if relro and relro.offset == following.offset else following.offset
            if following.offset % _PAGE == 0:
                anchor = following.offset
            for page in (max(following.alignment, _PAGE), _PAGE):
                if anchor % page == 0:
                    return (removed + (following.offset - own.end) % page) // page * page
    return removed


def _packed_relocations(
    binary: Binary, image: LoaderImage, subject: Subject, tools: bytes
) -> Iterator[Advice]:
    machine, word = image.target.machine, image.target.word_size
    if lld := _LLD.search(tools):
        can_pack = int(lld[1]) >= _FIRST_LLD_THAT_PACKS
    else:
        can_pack = machine in _PACKED_BY_GNU_LD and not image.section(".note.gnu.gold-version")
    if not can_pack or subject.language == "go" or image.tag(elf.DT_RELR):
        return
    relative = _RELATIVE.get(machine)
    places = sorted(
        address
        for address, _, type in elf.relocations(binary, image)
        if type == relative and address % word == 0
    )
    if not places:
        return
    tag, entry = (elf.DT_RELA, 3 * word) if image.tag(elf.DT_RELA) else (elf.DT_REL, 2 * word)
    removed = len(places) * entry - _packed_words(places, word) * word - _RELR_VERSION_SIZE
    new_section = 16 + 6 * word + len(".relr.dyn\0")
    saves = _file_saving(image, image.offset_of(tag), removed) - new_section
    if saves > 0:
        how = (
            f"{subject.link_with('-Wl,-z,pack-relative-relocs')} to pack {len(places):,} "
            "relocations. That takes GNU ld 2.38 or lld 15, and glibc 2.36 or musl 1.2.4 to run."
        )
        yield Advice("pack_relocations", saves, "estimated", how)


def _packed_words(places: list[int], word: int) -> int:
    """RELR has a word for an address, then bitmaps of the words that follow it."""
    span = (8 * word - 1) * word
    count, covered = 0, -span
    for place in places:
        if place >= covered:
            count += 1
            covered = covered + span if place < covered + span else place + word
    return count


def _unused_libraries(image: LoaderImage, subject: Subject, unused: list[str]) -> Iterator[Advice]:
    if unused:
        removed = sum(len(name) + 1 for name in unused)
        how = (
            f"{subject.link_with('-Wl,--as-needed')}, ahead of the libraries, so as not to load "
            f"{abridged(unused)}. Keep any that is there for its constructors."
        )
        saves = _file_saving(image, image.offset_of(elf.DT_STRTAB), removed)
        yield Advice("drop_unused_libraries", saves, "estimated", how)


def _needless_exports(image: LoaderImage, subject: Subject, needless: set[str]) -> Iterator[Advice]:
    if not needless or subject.language != "c":  # Go and Rust choose their exports themselves
        return
    tables = {elf.DT_VERSYM: 2, elf.DT_GNU_HASH: 5, elf.DT_HASH: 5}  # bytes for each symbol
    each = elf.symbol_size(image.target) + sum(n for tag, n in tables.items() if image.tag(tag))
    removed = sum(map(len, needless)) + len(needless) * (each + 1)
    saves = _file_saving(image, image.offset_of(elf.DT_SYMTAB), removed)
    found = f"{len(needless):,} exports, such as {min(needless)[:LONGEST_EXAMPLE]}"
    if subject.report.kind == "shared_library":
        how = (
            f"No other output uses {found}. Compile with `-fvisibility=hidden`, and mark the "
            'interface with `__attribute__((visibility("default")))`.'
        )
    else:
        how = (
            f"None of its libraries uses {found}. Link without `-rdynamic` and `-Wl,-E`, unless "
            "plugins or dlsym need them."
        )
    if saves >= _PAGE:  # linkers export a few symbols unasked
        yield Advice("hide_exports", saves, "estimated", how)


def _contents(binary: Binary, image: LoaderImage, subject: Subject) -> Iterator[Advice]:
    tables = {each.type: each for each in image.sections}
    table = tables.get(elf.SYMTAB) or tables.get(elf.DYNSYM)
    if not table or table.link >= len(image.sections):
        return
    names = image.sections[table.link]
    strings = binary.read(names.offset, names.size, "the symbols' names")
    count = table.size // elf.symbol_size(image.target)
    symbols = list(elf.symbols(binary, image.target, table.offset, count))
    if table.type == elf.SYMTAB:  # among dynamic symbols alone, the next one may be far off
        symbols += _embedded_files(image, symbols, strings)
    largest = sorted(
        (s for s in symbols if s[4] >= _SMALLEST_SYMBOL), key=itemgetter(4), reverse=True
    )
    stored = {n: each for n, each in enumerate(image.sections) if each.type == elf.PROGBITS}

    def bodies(type: int, smallest: int) -> Iterator[tuple[int, Body]]:
        for at, info, number, address, size in takewhile(lambda s: s[4] >= smallest, largest):
            section = stored.get(number) if info & 15 == type else None
            if section and 0 <= (place := address - section.address) <= section.size - size:
                yield address, Body(size, section.offset + place, name_at(strings, at)[0])

    def saving(offset: int, removed: int) -> int:
        return removed if subject.is_firmware else _file_saving(image, offset, removed)

    yield from contents.templates((body for _, body in bodies(_FUNCTION, 0)), subject, saving)
    if variables := list(bodies(_VARIABLE, contents.LARGE_DATA)):
        plain = _never_relocated(binary, image, variables)
        pointers = Pointers(image.target.order + image.target.word, _fixed_addresses(image))
        yield from contents.large_data(binary, plain, subject, saving, pointers)


def _embedded_files(image: LoaderImage, symbols: list[_Symbol], strings: bytes) -> list[_Symbol]:
    """`.incbin` and `ld -b binary` give a label no size. It is a variable up to the next symbol."""
    ends = {
        number: each.address + each.size
        for number, each in enumerate(image.sections)
        if each.size >= contents.LARGE_DATA
        and each.flags & (elf.ALLOCATED | _CODE) == elf.ALLOCATED
    }
    data = [symbol for symbol in symbols if symbol[2] in ends]
    starts = sorted({symbol[3] for symbol in data} | set(ends.values()))
    sized = {symbol[3] for symbol in data if symbol[4]}
    found = []
    for at, info, number, address, _ in data:
        if info in _GLOBAL_LABELS and address not in sized and address < ends[number]:
            size = starts[bisect_right(starts, address)] - address
            if size >= contents.LARGE_DATA and not _MARK.search(name_at(strings, at)[0]):
                found.append((at, _VARIABLE, number, address, size))
    return found


def _never_relocated(
    binary: Binary, image: LoaderImage, variables: list[tuple[int, Body]]
) -> list[Body]:
    moved = [address for address, _, _ in elf.relocations(binary, image)]
    moved = sorted([*moved, *elf.packed_relocations(binary, image)])
    return [b for at, b in variables if bisect_left(moved, at) == bisect_left(moved, at + b.size)]


def _fixed_addresses(image: LoaderImage) -> range:
    loads = [each for each in image.segments if each.type == elf.LOAD]
    if not loads or loads[0].address < _LOWEST_FIXED_ADDRESS:
        return range(0)
    return range(loads[0].address, loads[-1].address + loads[-1].memory_size)
