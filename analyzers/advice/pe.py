"""Advise on a PE image. Its linker has already left out the DLLs that it does not use."""

from analyzers.advice import strip
from analyzers.advice.subject import Subject, ranked
from analyzers.binary import Binary
from analyzers.inspection import Advice
from analyzers.pe_tables import Image


def advise(binary: Binary, image: Image, subject: Subject) -> tuple[Advice, ...]:
    return ranked(strip.of_pe(binary, image, subject))
