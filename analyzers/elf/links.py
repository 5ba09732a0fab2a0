"""Read with lief what an ELF file asks of other files, and what it offers them."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from lief import ELF

from analyzers.elf import loader_tables
from analyzers.elf.loader_tables import LoaderImage, Section, Target
from analyzers.reading import parsed
from analyzers.reading.binary import Binary, Damage, c_string, text

_WEAK_VERSION = 2
_WEAK_BINDING = 2
_COPY_RELOCATIONS = {3: 5, 20: 19, 21: 19, 22: 9, 40: 20, 62: 5, 183: 1024, 243: 4, 258: 4}
# A choice. lief copies all that it is given, and debug information can run to gigabytes.
_LONGEST_TAIL = 64 << 20
# From this many dynamic symbols on, their names are read in bulk. For node's 75,000, lief takes
# 0.2 s longer, and 35 MB beside its copy of the file.
_MANY_SYMBOLS = 1000


class Links(NamedTuple):
    target: Target
    loader: str | None
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]  # empty beside a RUNPATH, which overrides it
    runpath: tuple[str, ...] | None
    skips_default_folders: bool
    versions: tuple[tuple[str, str], ...]  # a library, and a version that it must have
    weak_versions: tuple[tuple[str, str], ...]  # the loader only warns if one is absent
    defined_versions: frozenset[str]
    packs_relocations: bool


class Symbols(NamedTuple):
    imports: frozenset[str]
    exports: frozenset[str]


class Import(NamedTuple):
    name: str
    library: str | None  # known only for a symbol with a version
    version: str | None
    is_weak: bool


class Parsed(NamedTuple):
    """Its holder keeps a copy of the file alive."""

    binary: Binary
    image: LoaderImage
    file: ELF.Binary


def parse(binary: Binary, *, with_symbols: bool = True) -> Parsed:
    image = loader_tables.image(binary)
    end = max((each.end for each in image.segments if each.size), default=0)
    binary.require(0, end, "a segment")
    size = end if end and binary.size - end > _LONGEST_TAIL else binary.size
    return Parsed(binary, image, parsed.elf(binary, symbols=with_symbols, versions=True, size=size))


def links(binary: Binary) -> Links:
    return links_in(parse(binary, with_symbols=False))


def symbols(binary: Binary) -> Symbols:
    image = loader_tables.image(binary)
    if not image.tag(loader_tables.DT_SYMTAB):
        return Symbols(frozenset(), frozenset())
    with contextlib.suppress(Damage):  # the loader needs no sections, and lief does without too
        if table := _large_table(image):
            return _divided(_in_bulk(binary, image, table))
    return _divided((each.name, is_defined) for each, is_defined in _global_symbols(parse(binary)))


def links_in(found: Parsed) -> Links:
    file = found.file
    needed, soname, runpath = [], None, None
    rpath: tuple[str, ...] = ()
    for entry in file.dynamic_entries:
        if isinstance(entry, ELF.DynamicEntryLibrary):
            needed.append(os.fsdecode(entry.name))
        elif isinstance(entry, ELF.DynamicSharedObject):
            soname = os.fsdecode(entry.name)
        elif isinstance(entry, ELF.DynamicEntryRpath):
            rpath = _folders(entry.rpath)
        elif isinstance(entry, ELF.DynamicEntryRunPath):
            runpath = _folders(entry.runpath)
    versions: dict[bool, list[tuple[str, str]]] = {False: [], True: []}
    for library, each in _needed_versions(file):
        versions[bool(each.flags & _WEAK_VERSION)].append((library, text(each.name)))
    return Links(
        found.image.target,
        _loader(file),
        soname,
        tuple(dict.fromkeys(needed)),
        rpath if runpath is None else (),
        runpath,
        has_flag(file, ELF.DynamicEntryFlags.FLAG.NODEFLIB),
        tuple(versions[False]),
        tuple(versions[True]),
        frozenset(
            text(each.name)
            for definition in file.symbols_version_definition
            for each in definition.auxiliary_symbols
        ),
        file.has(ELF.DynamicEntry.TAG.RELR),
    )


def has_flag(file: ELF.Binary, flag: ELF.DynamicEntryFlags.FLAG) -> bool:
    entries = (file.get(ELF.DynamicEntry.TAG.FLAGS), file.get(ELF.DynamicEntry.TAG.FLAGS_1))
    return any(isinstance(each, ELF.DynamicEntryFlags) and each.has(flag) for each in entries)


def _divided(named: Iterator[tuple[str | bytes, bool]]) -> Symbols:
    imports: list[str] = []
    exports: list[str] = []
    for name, is_defined in named:
        (exports if is_defined else imports).append(text(name))
    return Symbols(frozenset(imports), frozenset(exports))


def _large_table(image: LoaderImage) -> Section | None:
    """The section of the dynamic symbols, if it has many and is the table that the loader reads."""
    least = _MANY_SYMBOLS * loader_tables.symbol_size(image.target)
    for each in image.sections:
        if each.type == loader_tables.DYNSYM and each.size >= least:
            return each if each.offset == image.offset_of(loader_tables.DT_SYMTAB) else None
    return None


def _in_bulk(binary: Binary, image: LoaderImage, table: Section) -> Iterator[tuple[bytes, bool]]:
    at, size = image.offset_of(loader_tables.DT_STRTAB), image.tag(loader_tables.DT_STRSZ)
    names, copies = binary.read(at, size, "the symbols' names"), _copies(binary, image)
    count = table.size // loader_tables.symbol_size(image.target)
    entries = loader_tables.symbols(binary, image.target, table.offset, count)
    for index, (name, information, section, _, _) in enumerate(entries):
        if information >> 4:
            yield c_string(names, name), bool(section) and index not in copies


def versioned_imports(binary: Binary) -> tuple[Import, ...]:
    found = parse(binary)
    places = {each.other: (name, text(each.name)) for name, each in _needed_versions(found.file)}
    imports = []
    for symbol, is_defined in _global_symbols(found):
        if not is_defined:
            number = 0 if symbol.symbol_version is None else symbol.symbol_version.value & 0x7FFF
            library, version = places.get(number, (None, None))
            is_weak = symbol.information >> 4 == _WEAK_BINDING
            imports.append(Import(text(symbol.name), library, version, is_weak))
    return tuple(imports)


def versioned_exports(binary: Binary) -> dict[str, set[str | None]]:
    """The versions under which each symbol is defined. None stands for no version."""
    exports: dict[str, set[str | None]] = {}
    for symbol, is_defined in _global_symbols(parse(binary)):
        if is_defined:
            entry = symbol.symbol_version
            version = None if entry is None else entry.symbol_version_auxiliary
            name = None if version is None else text(version.name)
            exports.setdefault(text(symbol.name), set()).add(name)
    return exports


def _global_symbols(found: Parsed) -> Iterator[tuple[ELF.Symbol, bool]]:
    """Yield each dynamic symbol that is not local, and whether the file defines it."""
    copies = _copies(found.binary, found.image)
    for index, symbol in enumerate(found.file.dynamic_symbols):
        if symbol.information >> 4:
            yield symbol, bool(symbol.shndx) and index not in copies


def _copies(binary: Binary, image: LoaderImage) -> set[int]:
    """A program defines its own copy of a library's variable, and still takes it from there."""
    loader = image.segment(loader_tables.INTERP)
    if not (loader and loader.size) or image.tag(loader_tables.DT_SONAME):
        return set()
    copy = _COPY_RELOCATIONS.get(image.target.machine)
    return {at for _, at, type in loader_tables.relocations(binary, image) if type == copy}


def _needed_versions(file: ELF.Binary) -> Iterator[tuple[str, ELF.SymbolVersionAuxRequirement]]:
    for library in file.symbols_version_requirement:
        with parsed.decoding("the name of a library"):
            name = library.name
        yield from ((name, each) for each in library.get_auxiliary_symbols())


def _loader(file: ELF.Binary) -> str | None:
    """Not `interpreter`, which fails for a path that is not UTF-8."""
    segment = file.get(ELF.Segment.TYPE.INTERP)
    if segment is None or not segment.physical_size:
        return None
    if not (name := bytes(segment.content).partition(b"\0")[0]):
        raise Damage("the loader's name is empty")
    return os.fsdecode(name)


def _folders(path: str | bytes) -> tuple[str, ...]:
    return tuple(os.fsdecode(path).split(":")) if path else ()
