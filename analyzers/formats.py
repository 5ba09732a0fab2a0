"""Choose the reader for a file by its first bytes. A new format is a new file and a line here."""

import os
import stat
from collections.abc import Callable

from analyzers import ar, elf, magic, pe
from analyzers.binary import Binary, Damage
from analyzers.report import Report, plain


def _script(binary: Binary) -> Report:
    return plain(binary.size)._replace(format="script", kind="script")


_FORMATS: tuple[tuple[str, Callable[[bytes], bool], Callable[[Binary], Report]], ...] = (
    ("elf", lambda head: head.startswith(magic.ELF), elf.read),
    ("pe", magic.is_pe, pe.read_image),
    ("coff", magic.is_coff, pe.read_object),
    ("ar", lambda head: head.startswith(magic.ARCHIVES), ar.read),
    ("script", lambda head: head.startswith(b"#!"), _script),
)


def analyze(path: str) -> Report:
    """Analyze a file in this process, with no limits. Other packages use client.Analyzer."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would block
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        head = file.read(magic.HEAD)
        binary = Binary(file)
        for name, matches, read in _FORMATS:
            if matches(head):
                try:
                    return read(binary)
                except Damage as damage:
                    return plain(binary.size, str(damage))._replace(format=name)
        return plain(binary.size)
