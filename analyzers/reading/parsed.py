"""Hand a file to lief, with only the parsers that the caller needs.

Importing lief takes about 0.5 s, longer than a one-file rebuild, so nothing on a build's path
imports this module. lief accepts most truncated files: check a file's bounds before it comes here.
It also holds a copy of the file, so callers keep plain records and let its objects go.
"""

import lief
from lief import ELF, PE, MachO

from analyzers.reading.binary import Binary, Damage

lief.logging.disable()


def elf(binary: Binary, *, symbols: bool = False) -> ELF.Binary:
    """With `symbols`, the dynamic symbols and their versions are read too."""
    config = ELF.ParserConfig()
    config.parse_relocations = config.parse_symtab_symbols = config.parse_overlay = False
    config.parse_dyn_symbols = config.parse_symbol_versions = symbols
    found = ELF.parse(_source(binary), config)
    if found is None:
        raise Damage("its ELF structures cannot be parsed")
    return found


def pe(binary: Binary, *, links: bool = False, resources: bool = False) -> PE.Binary:
    """`links` are imports and exports. With `resources` come the signatures."""
    config = PE.ParserConfig()
    config.parse_reloc = config.parse_exceptions = config.parse_arm64x_binary = False
    config.parse_imports = config.parse_exports = links
    config.parse_rsrc = config.parse_signature = resources
    found = PE.parse(_source(binary), config)
    if found is None:
        raise Damage("its PE structures cannot be parsed")
    return found


def macho(binary: Binary) -> MachO.Binary:
    """A thin file, or a Part that is one slice of a fat one."""
    config = MachO.ParserConfig()
    config.parse_dyld_exports = config.parse_dyld_bindings = config.parse_dyld_rebases = False
    slices = MachO.parse(_source(binary), config)
    found = None if slices is None else slices.at(0)  # which keeps its owner alive
    if found is None:
        raise Damage("its Mach-O structures cannot be parsed")
    return found


def _source(binary: Binary) -> str | bytes:
    """A path spares two copies. The file's own need not be UTF-8, or lead to the same bytes."""
    descriptor = binary.descriptor
    if descriptor is None:
        return binary.read(0, binary.size, "the file")
    return f"/dev/fd/{descriptor}"
