"""Inspect a WebAssembly module. Its imports come from its host, so there is no tree to find."""

from analyzers.advice import strip
from analyzers.advice.subject import Subject
from analyzers.binary import Binary
from analyzers.inspection import Inspection
from analyzers.needs.files import Files


def inspect(binary: Binary, _files: Files, _subject: Subject) -> Inspection:
    return Inspection(advice=tuple(strip.of_wasm(binary)))
