"""Inspect a PE image: the DLLs that Windows would load with it, and its protections."""

import os
import shutil
from collections import deque

from analyzers.advice.subject import Subject
from analyzers.go import build_info
from analyzers.inspection import Inspection, Library
from analyzers.pe import advice, tables, windows
from analyzers.pe.tables import Image
from analyzers.reading.binary import Binary
from analyzers.reading.files import File, Files, check_library_count, listing
from analyzers.report import DependencyKind

_RELOCATIONS_STRIPPED = 0x1
_HIGH_ENTROPY, _DYNAMIC_BASE, _NX, _GUARD = 0x20, 0x40, 0x100, 0x4000
_WRITABLE_DATA = 0x80000040
_TRIPLES = {"x86": "i686-w64-mingw32", "x86_64": "x86_64-w64-mingw32"}


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    image = tables.image(binary)
    data = [s for s in image.sections if s.flags & _WRITABLE_DATA == _WRITABLE_DATA and s.offset]
    modules = build_info.modules(binary, data[0].offset, data[0].size) if data else ()
    subject = subject._replace(
        language="go" if modules else "c", triple=_TRIPLES.get(image.header.arch)
    )
    return Inspection(
        libraries=_libraries(files, *_imports(binary), subject.triple),
        modules=modules,
        hardening=_hardening(image),
        advice=advice.advise(binary, image, subject, _needless_exports(binary, image, files)),
    )


def _needless_exports(binary: Binary, image: Image, files: Files) -> set[str]:
    """The exports that the build's other outputs do not import, if any of them imports one."""
    own = os.path.basename(files.artifact.path).lower()
    taken = [
        names
        for file in files.other_outputs()
        for library, names in file.parsed(_imported_names) or ()
        if library == own
    ]
    if not taken or None in taken:
        return set()
    exported = {name for name, _ in tables.exports(binary, image)}
    return exported.difference(*filter(None, taken))


def _imported_names(binary: Binary) -> list[tuple[str, list[str] | None]]:
    """None for a library that is used by ordinals, which a change to its exports would shift."""
    image, what = tables.image(binary), "an import table"
    return [
        (
            library.lower(),
            None if ordinals else [tables.string_at(binary, image, at, what) for at in names_at],
        )
        for library, _, ordinals, names_at in tables.imports(binary, image)
    ]


def _imports(binary: Binary) -> tuple[int, list[tuple[str, DependencyKind]]]:
    """The machine, and the name and kind of each library."""
    image = tables.image(binary)
    imports = tables.imports(binary, image)
    # GNU linkers may give one library several descriptors, and one with ordinals decides.
    finer = {each.library: each.kind for each in imports if each.kind == "ordinal_import"}
    return image.header.machine, [(i.library, finer.get(i.library, i.kind)) for i in imports]


def _libraries(
    files: Files, machine: int, direct: list[tuple[str, DependencyKind]], triple: str | None
) -> tuple[Library, ...]:
    folders = [files.origin, *(files.toolchain_folders or _mingw_folders(triple))]
    found: list[Library] = []
    seen = {os.path.basename(files.artifact.path).lower()}
    queue = deque[tuple[str | None, list[tuple[str, DependencyKind]]]]([(None, direct)])
    while queue:
        needed_by, imports = queue.popleft()
        for name, kind in imports:
            if name.lower() in seen:
                continue
            seen.add(name.lower())
            check_library_count(len(seen))
            if windows.is_system(name):
                found.append(Library(name, kind, None, "system", needed_by, False))
            elif dll := _search(files, folders, name, machine):
                found.append(Library(name, kind, dll[0].path, "found", needed_by, False))
                queue.append((name, dll[1]))
            else:
                found.append(Library(name, kind, None, "missing", needed_by, False))
    return tuple(found)


def _search(
    files: Files, folders: list[str], name: str, machine: int
) -> tuple[File, list[tuple[str, DependencyKind]]] | None:
    for folder in folders:
        file = files.find_in_any_case(folder, name if "." in name else f"{name}.dll")
        if file and (dll := file.parsed(_imports)) and dll[0] == machine:
            return file, dll[1]
    return None


def _mingw_folders(triple: str | None) -> list[str]:
    """Where distributions keep MinGW's DLLs, for a file whose toolchain is not known."""
    if triple is None:
        return []
    # Debian has a runtime for each thread model, and the compiler's real name tells the chosen one.
    compiler = shutil.which(f"{triple}-g++") or shutil.which(f"{triple}-gcc") or ""
    model = os.path.realpath(compiler).rpartition("-")[2]
    runtimes = f"/usr/lib/gcc/{triple}"
    versions = sorted(listing(runtimes), key=lambda version: not version.endswith(model))
    return [
        *(f"{runtimes}/{version}" for version in versions),
        *(f"/usr/{triple}/{folder}" for folder in ("lib", "bin", "sys-root/mingw/bin")),
    ]


def _hardening(image: Image) -> tuple[str, ...]:
    flags = image.dll_flags
    moves = flags & _DYNAMIC_BASE and not image.header.flags & _RELOCATIONS_STRIPPED
    has = {
        "aslr": moves,
        "high_entropy_aslr": moves and flags & _HIGH_ENTROPY and image.word == "Q",
        "nx": flags & _NX,
        "control_flow_guard": flags & _GUARD,
        "signature": tables.SIGNATURE in image.directories,
    }
    return tuple(name for name, present in has.items() if present)
