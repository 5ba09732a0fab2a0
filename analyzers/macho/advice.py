"""Advise on a Mach-O file, over all of its slices."""

from collections.abc import Iterator
from functools import partial

from analyzers.advice import contents
from analyzers.advice.subject import Subject, abridged, ranked
from analyzers.inspection import Advice
from analyzers.macho import strip, symbols
from analyzers.macho.tables import SYMTAB, Image
from analyzers.reading.binary import Binary

# A choice, to bound the time that every report pays for reading symbols.
_MOST_SYMBOLS = 100_000


def advise(
    slices: list[tuple[Binary, Image]], subject: Subject, unused: list[str]
) -> tuple[Advice, ...]:
    advice = [*strip.advise(slices, subject), *_contents(*slices[-1], subject)]
    if unused and subject.language != "go":
        how = f"{subject.link_with('-Wl,-dead_strip_dylibs')} so as not to load {abridged(unused)}."
        # Load commands lie in the padding before the code.
        advice.append(Advice("drop_unused_libraries", 0, "estimated", how))
    return ranked(advice)


def _contents(binary: Binary, image: Image, subject: Subject) -> Iterator[Advice]:
    """Data counts only in __TEXT, where nothing is relocated."""
    table = image.command(SYMTAB)
    if not table or table.fields("2I")[1] > _MOST_SYMBOLS or subject.language == "go":
        return
    bodies = sorted(contents.bodies(symbols.read(binary)), reverse=True)

    def within(name: str) -> list[contents.Body]:
        sections = [each for each in image.sections if each.name == name]
        return [b for each in sections for b in bodies if 0 <= b.offset - each.offset < each.size]

    saving = partial(_file_saving, image)
    yield from contents.templates(within("__TEXT,__text"), subject, saving)
    constants = within("__TEXT,__const")
    yield from contents.large_data(binary, constants, subject, saving, contents.Pointers())


def _file_saving(image: Image, offset: int, removed: int) -> int:
    """A segment takes whole pages."""
    page = 1 << 14 if image.arch.startswith("arm") else 1 << 12
    for segment in image.segments:
        if 0 <= offset - segment.offset < segment.size:
            end = max((each.offset + each.size for each in segment.sections), default=0)
            spare = (segment.offset + segment.size - end) % page
            return (removed + spare) // page * page
    return 0
