"""Describe a Mach-O file for the scan, as far as its code refers to its data."""

from analyzers.macho import report, tables
from analyzers.reading.binary import Binary
from analyzers.references import native
from analyzers.references.program import Pairs, Program, Scan
from analyzers.references.records import Unsupported
from analyzers.symbols.ownership import MappedSection, Ownership

_HOLDS_CODE = 0x80000400
_OWN_DATA = (
    "__cstring",
    "__ustring",
    "__const",
    "__literal4",
    "__literal8",
    "__literal16",
    "__data",
)
_ARCHES = {"arm64e": "aarch64", "x86_64h": "x86_64"}


def scan(binary: Binary, ownership: Ownership, is_whole: bool) -> Scan:
    """The pointers within the data are not read, so there is no whole scan."""
    if is_whole:
        raise Unsupported("only linked ELF, PE and Wasm files can be scanned")
    image = tables.image(binary)
    arch = _ARCHES.get(image.arch, image.arch)
    if image.type == tables.OBJECT or arch not in _ARCHES.values():
        raise Unsupported("it is not linked yet, or is for an old processor")
    areas = [
        (one, MappedSection.of(report.section_claim(one), one.address)) for one in image.sections
    ]
    code = [area for one, area in areas if one.flags & _HOLDS_CODE]
    data = [area for one, area in areas if one.name.endswith(_OWN_DATA)]
    program = Program(arch, image.word, False, code, data, Pairs(), {})
    return native.scan(binary, program, ownership, is_whole)
