"""Choose the reader for a file by its first bytes. A new format is a new file and a line here."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable

from blake3 import blake3

from analyzers import ar, elf, magic, pe
from analyzers.binary import Binary, Damage
from analyzers.ranges import Visit
from analyzers.report import Report, plain

_CHUNK = 1 << 20


def _script(binary: Binary) -> Report:
    return plain(binary.size)._replace(format="script", kind="script")


_FORMATS: tuple[tuple[str, Callable[[bytes], bool], Callable[[Binary], Report]], ...] = (
    ("elf", lambda head: head.startswith(magic.ELF), elf.read),
    ("pe", magic.is_pe, pe.read_image),
    ("coff", magic.is_coff, pe.read_object),
    ("ar", lambda head: head.startswith(magic.ARCHIVES), ar.read),
    ("script", lambda head: head.startswith(b"#!"), _script),
)


def fingerprints(path: str) -> dict[str, str]:
    """A hash of the bytes of each row, by which two files can be compared section by section."""
    hashers: defaultdict[str, blake3] = defaultdict(blake3)
    with open(path, "rb") as file:

        def visit(name: str, start: int, stop: int) -> None:
            file.seek(start)
            for at in range(start, stop, _CHUNK):
                hashers[name].update(file.read(min(_CHUNK, stop - at)))

        analyze(path, visit)
    return {name: hasher.hexdigest() for name, hasher in hashers.items()}


def analyze(path: str, visit: Visit | None = None) -> Report:
    """Analyze a file in this process, with no limits. Other packages use client.Analyzer."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would block
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        head = file.read(magic.HEAD)
        binary = Binary(file, visit)
        for name, matches, read in _FORMATS:
            if matches(head):
                try:
                    return read(binary)
                except Damage as damage:
                    return plain(binary.size, str(damage))._replace(format=name)
        return plain(binary.size)
