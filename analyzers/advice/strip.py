"""Predict what stripping saves, by laying the file out again without its symbols."""

import re
import struct
from collections.abc import Iterator

from analyzers import macho_tables, pe_tables, wasm_tables
from analyzers.advice.subject import FILE, Subject, aligned
from analyzers.binary import Binary
from analyzers.inspection import Advice
from analyzers.needs import elf_image as elf

_DEBUG = (
    ".debug",
    ".zdebug",
    ".stab",
    ".gdb_index",
    ".line",
    ".gnu.debuglto_",
    ".gnu.linkonce.wi.",
)
_PE_HEADER_AT = 0x80  # binutils writes its own DOS stub
_GO_THAT_KEEPS_SYMBOLS = re.compile(r"1\.(18|19|20|21)\b")  # in Mach-O, even with -s
_SIGNED_PAGE, _PAGE_HASH = 4096, 32


def of_elf(binary: Binary, image: elf.Image, subject: Subject) -> Iterator[Advice]:
    tables = [each for each in image.sections if each.type == elf.SYMTAB]
    names = {each.link for each in tables}
    kept, dropped = [], []
    for index, each in enumerate(image.sections):
        is_symbols = each.type in (elf.SYMTAB, elf.RELA, elf.REL) or index in names
        if not each.flags & elf.ALLOCATED and (is_symbols or each.name.startswith(_DEBUG)):
            dropped.append(each)
        else:
            kept.append(each)
    if not dropped:
        return
    if subject.language == "go":  # its linker keeps the layout, and leaves out the file's tail
        yield from _advice(subject, sum(each.size for each in dropped), is_exact=False)
        return
    end = 0
    for load in image.loads:  # each moves up to the first offset that can be mapped to its address
        start = end + (load.address - end) % max(load.alignment, 1) if end else load.offset
        end = start + load.size
    for each in kept:
        if each.type and not each.flags & elf.ALLOCATED and each.name != ".shstrtab":
            end = aligned(end, each.alignment) + (each.size if each.type != elf.NOBITS else 0)
    word = image.target.word_size
    end = aligned(end + _names_size([each.name for each in kept]), word)
    end += len(kept) * (16 + 6 * word)
    is_exact = not image.section(".gnu.build.attributes")  # strip merges those notes
    yield from _advice(subject, binary.size - _appended(subject) - end, is_exact)


def of_pe(
    binary: Binary, image: pe_tables.Image, subject: Subject, signature_at: int, step: int
) -> Iterator[Advice]:
    """`step` is the alignment of sections in the file."""
    header = image.header
    kept = [each for each in image.sections if not each.name.startswith((*_DEBUG, ".symtab"))]
    if not header.symbol_count and not any(each.name.startswith(_DEBUG) for each in image.sections):
        return
    headers = _PE_HEADER_AT + header.sections_at - signature_at
    end = aligned(headers + len(kept) * pe_tables.SECTION_HEADER_SIZE, step)
    end += sum(aligned(each.size, step) for each in kept if each.offset)
    if long_names := [each.name for each in kept if len(each.name) > 8]:
        end += 4 + sum(len(name) + 1 for name in long_names)
    _, signature = image.directories.get(pe_tables.SIGNATURE, (0, 0))
    saves = binary.size - _appended(subject) - signature - end
    yield from _advice(subject, saves, is_exact=not signature)


def of_macho(slices: list[tuple[Binary, macho_tables.Image]], subject: Subject) -> Iterator[Advice]:
    *padded, last = (_macho_saving(binary, image, subject) for binary, image in slices)
    saves = last + sum(each >> 14 << 14 for each in padded)  # a slice starts on a page
    how = f"Run `strip -x {FILE}` (llvm-strip away from a Mac), or link with `-Wl,-x,-S`."
    for advice in _advice(subject, saves, is_exact=False):
        yield advice._replace(how=how) if subject.language == "c" else advice


def of_wasm(binary: Binary) -> Iterator[Advice]:
    custom = [each for each in wasm_tables.sections(binary) if each.is_custom]
    dropped = [each for each in custom if each.name == "name" or each.name.startswith(".debug")]
    if dropped:  # a list of producers alone is not worth a word
        dropped += [each for each in custom if each.name == "producers"]
        saves = sum(each.end - each.header_at for each in dropped)
        how = f"Run `llvm-strip {FILE}`, or link with `-Wl,--strip-all`."
        yield Advice("strip", saves, "estimated", how)


def _macho_saving(binary: Binary, image: macho_tables.Image, subject: Subject) -> int:
    """The local symbols, their names and Go's DWARF, and what signs them."""
    table, groups = image.command(macho_tables.SYMTAB), image.command(macho_tables.DYSYMTAB)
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
            kept_size = aligned(2 + sum(len(elf.string(names, at)) + 1 for at in kept), 16)
            saves += count * size + max(names_size - kept_size, 0)
    if image.command(macho_tables.CODE_SIGNATURE):
        saves += saves // _SIGNED_PAGE * _PAGE_HASH
    return saves


def _names_size(names: list[str]) -> int:
    """The size of a string table in which a name shares the end of a longer one."""
    backwards = sorted({name[::-1] for name in names if name})
    pairs = zip(backwards, [*backwards[1:], ""], strict=False)
    return 1 + sum(len(name) + 1 for name, following in pairs if not following.startswith(name))


def _appended(subject: Subject) -> int:
    return sum(row.size for row in subject.report.rows if row.name == "[appended data]")


def _advice(subject: Subject, saves: int, is_exact: bool) -> Iterator[Advice]:
    if subject.language == "go":
        how, is_exact = "Build with `go build -ldflags='-s -w'`.", False
    elif subject.language == "rust":
        how = "Set `strip = true` in the profile in Cargo.toml, or give rustc `-C strip=symbols`."
        is_exact = False
    elif _appended(subject):
        how, is_exact = "Link with `-s`. Running strip would drop the appended data too.", False
    else:
        how = f"Run `{subject.strip_tool} {FILE}`, or link with `-s`."
    if saves > 0:
        yield Advice("strip", saves, "exact" if is_exact else "estimated", how)
