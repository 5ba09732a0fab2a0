"""Advise on a Mach-O file, over all of its slices."""

from analyzers.advice import strip
from analyzers.advice.subject import Subject, ranked, some
from analyzers.binary import Binary
from analyzers.inspection import Advice
from analyzers.macho_tables import Image


def advise(
    slices: list[tuple[Binary, Image]], subject: Subject, unused: list[str]
) -> tuple[Advice, ...]:
    advice = list(strip.of_macho(slices, subject))
    if unused and subject.language != "go":
        how = f"{subject.link_with('-Wl,-dead_strip_dylibs')} so as not to load {some(unused)}."
        # Load commands lie in the padding before the code.
        advice.append(Advice("drop_unused_libraries", 0, "estimated", how))
    return ranked(advice)
