"""Inspect a Mach-O file: the dylibs that dyld would load with it, and its protections."""

import os
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from analyzers import magic
from analyzers.advice.subject import Subject
from analyzers.go import build_info
from analyzers.inspection import Inspection, Library, LibraryStatus, Version
from analyzers.macho import advice, tables
from analyzers.macho.tables import Image
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.files import File, Files, check_library_count
from analyzers.reading.parts import Part
from analyzers.report import DependencyKind

_TWO_LEVEL, _EXECUTABLE_STACK, _PIE = 0x80, 0x20000, 0x200000
_LONGEST_IMPORT = 256  # a choice: the names that show a protection are short
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/")
_LINKED_FOR_SYMBOLS = ("dylib", "weak_dylib")


class _Links(NamedTuple):
    dylibs: list[tuple[str, DependencyKind]]
    rpaths: list[str]


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    slices = _slices(binary)
    if not slices:
        return Inspection()
    imports = [_imports(part, image) for part, image in slices]
    libraries: dict[str, Library] = {}
    for (_, image), taken in zip(slices, imports, strict=True):
        for library in _libraries(files, image, _unused(image, taken)):
            earlier = libraries.setdefault(library.name, library)
            worse = library if library.status == "missing" else earlier
            libraries[library.name] = worse._replace(unused=earlier.unused and library.unused)
    part, image = slices[0]
    info = next((s for s in image.sections if s.name.endswith(",__go_buildinfo")), None)
    modules = build_info.modules(part, info.offset, info.size) if info else ()
    protections = [_hardening(i, taken) for (_, i), taken in zip(slices, imports, strict=True)]
    systems = dict.fromkeys(tables.lowest_system(image) for _, image in slices)
    unused = [library.name for library in libraries.values() if library.unused]
    if modules:
        subject = subject._replace(language="go", go_version=modules[0].version)
    return Inspection(
        libraries=tuple(libraries.values()),
        requires=tuple(Version(*system) for system in systems if system),
        modules=modules,
        hardening=tuple(name for name in protections[0] if all(name in p for p in protections)),
        advice=advice.advise(slices, subject, unused),
    )


def _slices(binary: Binary) -> list[tuple[Binary, Image]]:
    """The programs and libraries in a file. A fat file may hold archives instead."""
    parts = [Part(binary, one.offset, one.size) for one in tables.slices(binary)]
    thin = [p for p in parts or [Part(binary, 0, binary.size)] if p.head().startswith(magic.MACHO)]
    return [(part, tables.image(part)) for part in thin]


def _links(binary: Binary) -> dict[str, _Links]:
    return {image.arch: _links_of(image) for _, image in _slices(binary)}


def _links_of(image: Image) -> _Links:
    return _Links(tables.dylibs(image), tables.rpaths(image))


def _libraries(files: Files, image: Image, unused: set[str]) -> Iterator[Library]:
    seen: set[object] = {files.artifact.identity}
    queue = deque[tuple[str | None, str, _Links, list[str]]]()
    queue.append((None, files.origin, _links_of(image), []))
    while queue:
        needed_by, folder, links, inherited = queue.popleft()
        own = [_expanded(path, folder, files.origin) for path in links.rpaths]
        rpaths = list(dict.fromkeys(own + inherited))
        for name, kind in links.dylibs:
            paths = [_expanded(name, folder, files.origin)]
            if name.startswith("@rpath/"):
                paths = [f"{rpath}/{name.removeprefix('@rpath/')}" for rpath in rpaths]
            dylib = _search(files, paths, image.arch)
            identity = dylib[0].identity if dylib else name
            if identity in seen:
                continue
            seen.add(identity)
            check_library_count(len(seen))
            is_unused = needed_by is None and name in unused
            if dylib:
                yield Library(name, kind, dylib[0].path, "found", needed_by, is_unused)
                queue.append((name, os.path.dirname(dylib[0].path), dylib[1], rpaths))
            else:
                status: LibraryStatus = "system" if _is_system(name, paths) else "missing"
                yield Library(name, kind, None, status, needed_by, is_unused)


def _is_system(name: str, paths: list[str]) -> bool:
    """Apple's libraries are in dyld's shared cache, and no files even on a Mac."""
    through_rpath = name.startswith("@rpath/libswift") and any(
        path.startswith(_SYSTEM_FOLDERS) for path in paths
    )
    return through_rpath or name.startswith(_SYSTEM_FOLDERS)


def _expanded(path: str, loader: str, program: str) -> str:
    first, slash, rest = path.partition("/")
    return {"@loader_path": loader, "@executable_path": program}.get(first, first) + slash + rest


def _search(files: Files, paths: list[str], arch: str) -> tuple[File, _Links] | None:
    for path in paths:
        if (file := files.find(path)) and (links := (file.parsed(_links) or {}).get(arch)):
            return file, links
    return None


def _imports(binary: Binary, image: Image) -> list[tuple[str, int]]:
    """The name of each undefined symbol, and the number of the library that it comes from."""
    table, groups = image.command(tables.SYMTAB), image.command(tables.DYSYMTAB)
    if table is None or groups is None:
        return []
    what, size = "the symbol table", 16 if image.word == "Q" else 12
    symbols_at, total, names_at, names_size = table.fields("4I")
    first, count = groups.fields("16x2I")
    if first + count > total:
        raise Damage(f"the undefined symbols lie outside {what}")
    symbols = binary.table(f"{image.order}I2xH{size - 8}x", symbols_at + first * size, count, what)
    end = names_at + names_size
    return [
        (binary.string(names_at + at, end, what, _LONGEST_IMPORT), flags >> 8)
        for at, flags in symbols
    ]


def _unused(image: Image, imports: list[tuple[str, int]]) -> set[str]:
    used = {number for _, number in imports}
    looks_everywhere = not image.flags & _TWO_LEVEL or 0xFE in used
    if looks_everywhere or not image.command(tables.DYSYMTAB):
        return set()
    return {
        name
        for number, (name, kind) in enumerate(tables.dylibs(image), 1)
        # Every program must link libSystem, whether or not it calls it.
        if kind in _LINKED_FOR_SYMBOLS and number not in used and "/libSystem." not in name
    }


def _hardening(image: Image, imports: list[tuple[str, int]]) -> list[str]:
    names = {name for name, _ in imports}
    has = {
        "pie": image.flags & _PIE,
        "nx": not image.flags & _EXECUTABLE_STACK,
        "stack_protector": "___stack_chk_fail" in names,
        "fortify": any(name.startswith("___") and name.endswith("_chk") for name in names),
        "pac": image.arch == "arm64e",
        "signature": image.command(tables.CODE_SIGNATURE),
    }
    return [name for name, present in has.items() if present]
