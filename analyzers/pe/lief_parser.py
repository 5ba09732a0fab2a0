"""Ask lief for the libraries that a PE file names, with all its other parsing turned off."""

import io

from analyzers.reading.binary import Binary, Damage, text
from analyzers.report import Dependency

# A choice, because lief holds a copy of the whole file. Past this size the names are read from the
# tables directly.
SIZE_LIMIT = 16 << 20


def should_parse(binary: Binary) -> bool:
    """Tell whether to use lief, which would also make up answers for a damaged file."""
    only_rows_count = binary.visit is not None
    return not only_rows_count and binary.size <= SIZE_LIMIT and binary.damaged is None


def pe_imports(binary: Binary) -> list[Dependency]:
    # The import takes far longer than any parse, so it waits until it is needed.
    from lief import PE, logging

    logging.disable()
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
