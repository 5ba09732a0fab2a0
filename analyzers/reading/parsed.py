"""Hand a file to lief, with only the parsers that the caller needs.

Importing lief takes about 0.5 s, longer than a one-file rebuild, so nothing on a build's path
imports this module. lief accepts most truncated files: check a file's bounds before it comes here.
It also holds a copy of the file, so callers keep plain records and let its objects go.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lief
from lief import ELF, PE, MachO

from analyzers.reading.binary import Binary, Damage

lief.logging.disable()
_CHUNK = 1 << 20  # a choice: few reads, and little memory beside lief's copy


def elf(
    binary: Binary, *, symbols: bool = False, versions: bool = False, size: int | None = None
) -> ELF.Binary:
    """`symbols` are the dynamic ones. lief sees the first `size` bytes."""
    config = ELF.ParserConfig()
    config.parse_relocations = config.parse_symtab_symbols = config.parse_overlay = False
    config.parse_dyn_symbols, config.parse_symbol_versions = symbols, versions
    found = ELF.parse(_Stream(binary, size), config)
    if found is None:
        raise Damage("its ELF structures cannot be parsed")
    return found


def pe(binary: Binary, *, links: bool = False, resources: bool = False) -> PE.Binary:
    """`links` are imports and exports. With `resources` come the signatures."""
    config = PE.ParserConfig()
    config.parse_reloc = config.parse_exceptions = config.parse_arm64x_binary = False
    config.parse_imports = config.parse_exports = links
    config.parse_rsrc = config.parse_signature = resources
    found = PE.parse(_Stream(binary), config)
    if found is None:
        raise Damage("its PE structures cannot be parsed")
    return found


def macho(binary: Binary) -> MachO.Binary:
    """A thin file, or a Part that is one slice of a fat one."""
    config = MachO.ParserConfig()
    config.parse_dyld_exports = config.parse_dyld_bindings = config.parse_dyld_rebases = False
    slices = MachO.parse(_Stream(binary), config)
    found = None if slices is None else slices.at(0)  # which keeps its owner alive
    if found is None:
        raise Damage("its Mach-O structures cannot be parsed")
    return found


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """lief gives most names that are not UTF-8 as bytes, but for some it raises."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise Damage(f"{what} is not valid text") from error


class _Stream(io.RawIOBase):
    """From a stream lief makes one copy, and from bytes three: 164 and 329 MB at the peak on node.

    A path would do as well, but it need not be UTF-8, or lead to the bytes that were checked.
    """

    def __init__(self, binary: Binary, size: int | None = None) -> None:
        self._binary, self._at = binary, 0
        self._size = binary.size if size is None else size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._size - self._at, 0)]
        for start in range(0, len(view), _CHUNK):
            piece = view[start : start + _CHUNK]
            piece[:] = self._binary.read(self._at + start, len(piece), "the file")
        self._at += len(view)
        return len(view)
