"""Ask lief for the libraries that a binary names, with all its other parsing turned off."""

import functools
import io

from analyzers.binary import Binary, Damage, text
from analyzers.report import Dependency

# lief holds a copy of the whole file, and needs 0.3 s for one of 110 MB. Past this size the formats
# read the names from their own tables.
SIZE_LIMIT = 16 << 20


def suits(binary: Binary) -> bool:
    """Tell whether to use lief, which would also make up answers for a damaged file."""
    only_rows_count = binary.visit is not None
    return not only_rows_count and binary.size <= SIZE_LIMIT and binary.damaged is None


@functools.cache
def load() -> None:
    """Import lief. That takes far longer than any parse, so it waits until it is asked for."""
    import lief

    lief.logging.disable()


def elf_names(binary: Binary) -> tuple[list[str], list[str]]:
    """Return the needed libraries, and the RPATH and RUNPATH values."""
    load()
    from lief import ELF

    config = ELF.ParserConfig()
    config.parse_relocations = config.parse_notes = config.parse_overlay = False
    config.parse_dyn_symbols = config.parse_symtab_symbols = config.parse_symbol_versions = False
    parsed = ELF.parse(_contents(binary), config)
    if parsed is None:
        raise Damage("its ELF structures cannot be parsed")
    needed, paths = [], []
    for entry in parsed.dynamic_entries:
        if isinstance(entry, ELF.DynamicEntryLibrary):
            needed.append(text(entry.name))
        elif isinstance(entry, ELF.DynamicEntryRunPath):
            paths.append(text(entry.runpath))
        elif isinstance(entry, ELF.DynamicEntryRpath):
            paths.append(text(entry.rpath))
    return needed, paths


def pe_imports(binary: Binary) -> list[Dependency]:
    load()
    from lief import PE

    config = PE.ParserConfig()
    config.parse_signature = config.parse_exports = config.parse_rsrc = False
    config.parse_reloc = config.parse_exceptions = config.parse_arm64x_binary = False
    parsed = PE.parse(_contents(binary), config)
    if parsed is None:
        raise Damage("its PE structures cannot be parsed")
    return [
        *(Dependency(text(library.name), "import") for library in parsed.imports),
        *(Dependency(text(library.name), "delay_import") for library in parsed.delay_imports),
    ]


def _contents(binary: Binary) -> io.BytesIO:
    # Not the path: it need not be UTF-8, and may by now lead to other bytes than were checked.
    return io.BytesIO(binary.read(0, binary.size, "the file"))
