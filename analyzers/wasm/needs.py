"""Inspect a WebAssembly module. Its imports come from its host, so there is no tree to find."""

from analyzers.advice.subject import Subject
from analyzers.inspection import Inspection
from analyzers.reading.binary import Binary
from analyzers.reading.files import Files
from analyzers.wasm import advice


def inspect(binary: Binary, _files: Files, _subject: Subject) -> Inspection:
    return Inspection(advice=tuple(advice.advise(binary)))
