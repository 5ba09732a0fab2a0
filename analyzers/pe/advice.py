"""Advise on a PE image. Its linker has already left out the DLLs that it does not use."""

from collections.abc import Iterator
from functools import partial

from analyzers.advice import contents
from analyzers.advice.contents import Body, FileSaving, Pointers
from analyzers.advice.subject import LONGEST_EXAMPLE, Subject, aligned, ranked
from analyzers.inspection import Advice
from analyzers.pe import strip, symbols
from analyzers.pe.tables import EXPORTS, Image, Section
from analyzers.reading.binary import Binary

_CODE, _DISCARDABLE = 0x20, 0x02000000
_EXPORT_ENTRY = 4 + 4 + 2 + 1  # its address, its name's address, its number, its name's end
# A choice, to bound the time that every report pays for reading symbols.
_MOST_SYMBOLS = 100_000


def advise(
    binary: Binary, image: Image, subject: Subject, needless: set[str]
) -> tuple[Advice, ...]:
    (signature_at,) = binary.record("<I", 60, "the DOS header")
    (step,) = binary.record("<I", signature_at + 60, "the optional header")
    saving = partial(_file_saving, image, step)
    return ranked(
        (
            *strip.advise(binary, image, subject, signature_at, step),
            *_needless_exports(image, subject, needless, saving),
            *_contents(binary, image, subject, saving),
        )
    )


def _section_at(image: Image, offset: int) -> Section | None:
    return next((each for each in image.sections if 0 <= offset - each.offset < each.size), None)


def _file_saving(image: Image, step: int, offset: int, removed: int) -> int:
    section = _section_at(image, offset)
    used = min(section.size, section.memory_size) if section else 0
    return aligned(used, step) - aligned(max(used - removed, 0), step)


def _needless_exports(
    image: Image, subject: Subject, needless: set[str], saving: FileSaving
) -> Iterator[Advice]:
    if not needless or subject.language != "c":
        return
    offset, _ = image.locate(image.directories[EXPORTS][0], "the export table")
    if saves := saving(offset, sum(len(name) + _EXPORT_ENTRY for name in needless)):
        example = min(needless)[:LONGEST_EXAMPLE]
        how = (
            f"No other output uses {len(needless):,} exports, such as {example}. Mark "
            "only the interface with `__declspec(dllexport)`, or list it in a .def file."
        )
        yield Advice("hide_exports", saves, "estimated", how)


def _contents(
    binary: Binary, image: Image, subject: Subject, saving: FileSaving
) -> Iterator[Advice]:
    # Exports alone do not tell where a symbol ends.
    if not 0 < image.header.symbol_count <= _MOST_SYMBOLS or subject.language == "go":
        return
    functions: list[Body] = []
    variables: list[Body] = []
    for body in contents.bodies(symbols.of_image(binary)):
        section = _section_at(image, body.offset)
        if section and not section.flags & _DISCARDABLE:
            (functions if section.flags & _CODE else variables).append(body)
    end = max((each.address + each.memory_size for each in image.sections), default=0)
    yield from contents.templates(sorted(functions, reverse=True), subject, saving)
    pointers = Pointers(f"<{image.word}", range(image.base, image.base + end))
    yield from contents.large_data(binary, variables, subject, saving, pointers)
