"""Choose the reader for a file by its first bytes. A new format is a folder and a line here."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from blake3 import blake3

from analyzers import magic
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.ranges import Visit
from analyzers.report import Format, Kind, Report, plain

# A choice: few reads, and little memory whatever the file's size.
_CHUNK = 1 << 20
_ZIP_KINDS: dict[magic.NameClass, Kind] = {"zip": "zip", "jar": "jar", "wheel": "wheel"}


class _Format(NamedTuple):
    """Its reader is named, not imported, so that a file pays only for its own format."""

    name: Format
    matches: Callable[[bytes], bool]
    read: str


def _starts(marks: bytes | tuple[bytes, ...]) -> Callable[[bytes], bool]:
    return lambda head: head.startswith(marks)


_ZIP = _Format("zip", _starts(magic.ZIP), "archives.zip.read")
_FORMATS = (
    _Format("elf", _starts(magic.ELF), "elf.report.read"),
    _Format("pe", magic.is_pe, "pe.report.read_image"),
    _Format("coff", magic.is_coff, "pe.report.read_object"),
    _Format("coff", magic.is_big_coff, "pe.report.read_object"),
    _Format("macho", _starts(magic.MACHO), "macho.report.read"),
    _Format("macho", magic.is_fat, "macho.report.read_fat"),
    _Format("ar", _starts(magic.ARCHIVES), "archives.ar.read"),
    _Format("wasm", _starts(magic.WASM), "wasm.report.read"),
    _ZIP,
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


def analyze(path: str, visit: Visit | None = None, name: str = "") -> Report:
    """Analyze a file in this process, with no limits. Other packages use client.Analyzer.

    `name` is the Artifact's own file name, for when `path` leads to a Blob.
    """
    name_class = magic.name_class(name or path)
    with opened(path, visit) as binary:
        report = read(binary, name_class)
        if name_class == "web":
            from analyzers.web.compression import compressed_size

            return report._replace(compressed_size=compressed_size(binary))
    if report.format == "zip" and name_class in _ZIP_KINDS:
        return report._replace(kind=_ZIP_KINDS[name_class])
    return report


@contextmanager
def opened(path: str, visit: Visit | None = None) -> Iterator[Binary]:
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would block
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        yield Binary(file, visit)


def read(binary: Binary, name_class: magic.NameClass = "") -> Report:
    found = _format_of(binary)
    if found is None and _head(binary).startswith(b"#!"):
        if name_class not in _ZIP_KINDS:
            return plain(binary.size)._replace(format="script", kind="script")
        found = _ZIP  # which has lost its index
    if found is None:
        return plain(binary.size)
    try:
        return _reader(found.read)(binary)
    except Damage as damage:
        return plain(binary.size, str(damage))._replace(format=found.name)


def _format_of(binary: Binary) -> _Format | None:
    head = _head(binary)
    if head.startswith(b"#!"):  # a jar or a Python application may follow its launcher
        from analyzers.archives.zip import has_directory

        return _ZIP if has_directory(binary) else None
    return next((known for known in _FORMATS if known.matches(head)), None)


def _head(binary: Binary) -> bytes:
    return binary.read(0, min(binary.size, magic.HEAD), "its start")


def _reader(name: str) -> Callable[[Binary], Report]:
    module, _, function = name.rpartition(".")
    reader: Callable[[Binary], Report] = getattr(import_module(f"analyzers.{module}"), function)
    return reader
