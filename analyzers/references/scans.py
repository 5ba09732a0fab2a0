"""Choose the scan for a file by its format."""

from importlib import import_module

from analyzers.reading.binary import Binary
from analyzers.references.program import Scan
from analyzers.references.records import Unsupported
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership

_FORMATS = ("elf", "pe", "macho", "wasm")


def scan(binary: Binary, format: Format, ownership: Ownership, *, is_whole: bool) -> Scan:
    if format not in _FORMATS:
        raise Unsupported("only linked ELF, PE and Wasm files can be scanned")
    found: Scan = import_module(f"analyzers.references.{format}").scan(binary, ownership, is_whole)
    return found
