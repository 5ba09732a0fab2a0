"""Read with lief what a PE image takes from DLLs, and what it offers."""

from typing import NamedTuple

from lief import PE

from analyzers.pe import tables
from analyzers.reading import parsed
from analyzers.reading.binary import Binary, text
from analyzers.report import DependencyKind


class Import(NamedTuple):
    library: str
    kind: DependencyKind
    names: tuple[str, ...]  # one that is taken by its ordinal is "#7"


class Export(NamedTuple):
    name: str  # "#7" if it has only an ordinal
    ordinal: int
    address: int | None  # from the image's base; None if it leads to another DLL


class Links(NamedTuple):
    machine: int
    imports: tuple[Import, ...]  # those loaded with the image, then those loaded on first use
    exports: tuple[Export, ...]
    lowest_windows: tuple[int, int]  # in the numbers of Windows NT


def links(binary: Binary) -> Links:
    image = tables.image(binary)
    for section in image.sections:
        binary.require(section.offset, section.size if section.offset else 0, section.name)
    return links_in(parsed.pe(binary, links=True), image)


def links_in(file: PE.Binary, image: tables.Image) -> Links:
    # GNU linkers may give one library several descriptors.
    taken: dict[tuple[str, bool], list[str]] = {}
    listed: list[PE.Import | PE.DelayImport] = [*file.imports, *file.delay_imports]
    for library in listed:
        names = taken.setdefault((text(library.name), isinstance(library, PE.DelayImport)), [])
        names += (f"#{e.ordinal}" if e.is_ordinal else text(e.name) for e in library.entries)
    imports = tuple(
        Import(name, tables.kind(name, is_delayed, by_ordinal(names)), tuple(names))
        for (name, is_delayed), names in taken.items()
    )
    table, header = file.get_export(), file.optional_header
    exports = tuple(
        Export(text(e.name) or f"#{e.ordinal}", e.ordinal, None if e.is_forwarded else e.address)
        for e in (() if table is None else table.entries)
    )
    lowest = header.major_subsystem_version, header.minor_subsystem_version
    return Links(image.header.machine, imports, exports, lowest)


def by_ordinal(names: list[str] | tuple[str, ...]) -> bool:
    return any(name.startswith("#") for name in names)
