"""Read the symbols and units of a debug file.

The search reads them first, so that it can refuse a damaged file with its reason. They are kept
for the views that follow.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from analyzers import formats
from analyzers.debug import pdb
from analyzers.debug_files import DebugFile
from analyzers.elf import symbols as elf_symbols
from analyzers.macho import symbols as macho_symbols
from analyzers.pe import symbols as pe_symbols
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.files import stamp_of
from analyzers.reading.parts import Part
from analyzers.symbols import known
from analyzers.symbols.known import Known
from analyzers.symbols.ownership import Ownership
from analyzers.symbols.unit import Unit

_MODULES = {"elf": elf_symbols, "pe": pe_symbols, "macho": macho_symbols}
_REMEMBERED = 2  # the two sides of a comparison


def layout(binary: Binary, format: str) -> Ownership:
    """The sections of a program or of its debug file, with no owners."""
    found: Ownership = _MODULES[format].layout(binary)
    return found


@contextmanager
def opened(file: DebugFile) -> Iterator[Binary]:
    """Damage that a reader only notes is raised, since half of the names would mislead."""
    with formats.opened(file.stored_at) as whole:
        part = Part(whole, file.offset, whole.size)
        yield part
        if part.damaged:
            raise Damage(part.damaged)


def symbols(file: DebugFile, program: Binary) -> Sequence[Known]:
    """Raises Damage."""
    if file.format == "pdb":
        return _of_pdb(file, stamp_of(file.stored_at), _addresses(program))[0]
    return _symbols(file, stamp_of(file.stored_at))


def units(file: DebugFile, program: Binary, shared: str | None) -> Sequence[Unit]:
    """Raises Damage."""
    if file.format == "pdb":
        return _of_pdb(file, stamp_of(file.stored_at), _addresses(program))[1]
    return _units(file, stamp_of(file.stored_at), shared)


def shared_strings(path: str | None) -> bytes | None:
    """The strings of the file that dwz shares among several. Raises Damage."""
    from analyzers.symbols import dwarf

    if path is None:
        return None
    with formats.opened(path) as binary:
        sections = elf_symbols.layout(binary)
        strings = dwarf.sections(sections).get("str")
        return dwarf.contents(binary, sections, strings) if strings else None


def _addresses(program: Binary) -> tuple[int, ...]:
    return tuple(section.address for section in pe_symbols.layout(program).sections)


@lru_cache(_REMEMBERED)
def _of_pdb(
    file: DebugFile, _stamp: object, sections: tuple[int, ...]
) -> tuple[list[Known], list[Unit]]:
    with opened(file) as binary:
        return pdb.read(binary, sections)


@lru_cache(_REMEMBERED)
def _symbols(file: DebugFile, _stamp: object) -> list[Known]:
    with opened(file) as binary:
        return known.listed(_MODULES[file.format].defined(binary))


@lru_cache(_REMEMBERED)
def _units(file: DebugFile, _stamp: object, shared: str | None) -> list[Unit]:
    from analyzers.symbols import dwarf  # pyelftools is slow to load

    with opened(file) as binary:
        found = dwarf.units(binary, layout(binary, file.format), shared_strings(shared))
        return [unit._replace(starts={}) for unit in found]  # which are not the program's
