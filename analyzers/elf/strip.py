"""Predict what stripping an ELF file saves, by laying it out again without its symbols."""

from collections.abc import Iterator

from analyzers.advice.strip import DEBUG_SECTIONS, appended_size, strip_advice
from analyzers.advice.subject import Subject, aligned
from analyzers.elf import loader_tables as elf
from analyzers.inspection import Advice
from analyzers.reading.binary import Binary


def advise(binary: Binary, image: elf.LoaderImage, subject: Subject) -> Iterator[Advice]:
    tables = [each for each in image.sections if each.type == elf.SYMTAB]
    names = {each.link for each in tables}
    kept, dropped = [], []
    for index, each in enumerate(image.sections):
        is_symbols = each.type in (elf.SYMTAB, elf.RELA, elf.REL) or index in names
        if not each.flags & elf.ALLOCATED and (is_symbols or each.name.startswith(DEBUG_SECTIONS)):
            dropped.append(each)
        else:
            kept.append(each)
    if not dropped or subject.is_firmware:
        return
    if subject.language == "go":  # its linker keeps the layout, and leaves out the file's tail
        yield from strip_advice(subject, sum(each.size for each in dropped), is_exact=False)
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
    yield from strip_advice(subject, binary.size - appended_size(subject) - end, is_exact)


def _names_size(names: list[str]) -> int:
    """The size of a string table in which a name shares the end of a longer one."""
    backwards = sorted({name[::-1] for name in names if name})
    pairs = zip(backwards, [*backwards[1:], ""], strict=False)
    return 1 + sum(len(name) + 1 for name, following in pairs if not following.startswith(name))
