"""Inspect a Mach-O file: the dylibs that dyld would load with it, and its protections."""

import os
from collections import deque
from collections.abc import Iterator

from analyzers.advice.subject import Subject
from analyzers.go import build_info
from analyzers.inspection import Fact, Inspection, Library, LibraryStatus, Requirement
from analyzers.macho import advice, tables
from analyzers.macho import links as macho_links
from analyzers.macho.links import Links, Slice
from analyzers.reading.binary import Binary
from analyzers.reading.files import File, Files, check_library_count
from analyzers.report import Report
from analyzers.systems import NamedSystem, Verdict, number

_TWO_LEVEL, _EXECUTABLE_STACK, _PIE = 0x80, 0x20000, 0x200000
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/")
_LINKED_FOR_SYMBOLS = ("dylib", "weak_dylib")
_FIRST_MACOS_ON_ARM = (11,)


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    slices = macho_links.slices(binary)
    if not slices:
        return Inspection()
    libraries: dict[str, Library] = {}
    for one in slices:
        for library, _ in _libraries(files, one):
            earlier = libraries.setdefault(library.name, library)
            worse = library if library.status == "missing" else earlier
            libraries[library.name] = worse._replace(unused=earlier.unused and library.unused)
    part, image, *_ = slices[0]
    info = next((s for s in image.sections if s.name.endswith(",__go_buildinfo")), None)
    modules = build_info.modules(part, info.offset, info.size) if info else ()
    protections = [*map(_hardening, slices)]
    unused = [library.name for library in libraries.values() if library.unused]
    if modules:
        subject = subject._replace(language="go", go_version=modules[0].version)
    lowest = {one.image.arch: one.links.lowest_system for one in slices}
    differ = len(set(lowest.values())) > 1
    requires = (Requirement(*low, arch if differ else None) for arch, low in lowest.items() if low)
    return Inspection(
        libraries=tuple(libraries.values()),
        requires=tuple(dict.fromkeys(requires)),
        modules=modules,
        hardening=tuple(name for name in protections[0] if all(name in p for p in protections)),
        advice=advice.advise([(one.part, one.image) for one in slices], subject, unused),
        metadata=tuple(_facts(slices)),
    )


def on_system(binary: Binary, files: Files, _report: Report, named: NamedSystem) -> Verdict:
    """Every slice must do, on the Macs that have its processor."""
    slices = macho_links.slices(binary)
    if named.version < _FIRST_MACOS_ON_ARM:
        slices = [one for one in slices if one.image.arch.startswith(("x86", "ppc"))] or slices
    reasons = []
    for one in slices:
        where = f" on {one.image.arch}" if len(slices) > 1 else ""
        users = [("It", one.links)]
        for library, links in _libraries(files, one, only_shipped=True):
            if links:
                users.append((library.name, links))
            elif library.status == "missing" and library.kind != "weak_dylib":
                absent = "does not ship with it and is no part of macOS"
                reasons.append(
                    f"{library.needed_by or 'It'} needs {library.name}{where}, which {absent}."
                )
        for user, links in users:
            system, version = links.lowest_system or ("macOS", "0")
            if system != "macOS" or number(version) > named.version:
                reasons.append(f"{user} needs {system} {version}{where}.")
    return Verdict(tuple(reasons))


def _facts(slices: list[Slice]) -> Iterator[Fact]:
    """Where the slices differ, each value is followed by its architecture."""
    columns: dict[str, list[str | None]] = {
        "uuid": [one.uuid for one in slices],
        "signature": [one.signature and one.signature.signer for one in slices],
        "imports": [str(len(one.imports)) for one in slices],
        "exports": [str(one.export_count) for one in slices],
    }
    for name, values in columns.items():
        each = [f"{v} ({one.image.arch})" for v, one in zip(values, slices, strict=True) if v]
        if value := values[0] if len(set(values)) == 1 else ", ".join(each):
            yield Fact(name, value)


def _libraries(
    files: Files, one: Slice, *, only_shipped: bool = False
) -> Iterator[tuple[Library, Links | None]]:
    seen: set[object] = {files.artifact.identity}
    unused, absolute = _unused(one), set[str]()
    queue = deque[tuple[str | None, str, Links, list[str]]]()
    queue.append((None, files.origin, one.links, []))
    while queue:
        needed_by, folder, links, inherited = queue.popleft()
        own = [_expanded(path, folder, files.origin) for path in links.rpaths]
        rpaths = list(dict.fromkeys(own + inherited))
        absolute.update(path for path in links.rpaths if path.startswith("/"))
        for name, kind in links.dylibs:
            paths = [_expanded(name, folder, files.origin)]
            if name.startswith("@rpath/"):
                paths = [f"{rpath}/{name.removeprefix('@rpath/')}" for rpath in rpaths]
            # Another machine need not have what an absolute path leads to on this one.
            ours = {name, *(f"{rpath}/{name.removeprefix('@rpath/')}" for rpath in absolute)}
            dylib = _search(files, paths, one.image.arch, ours if only_shipped else set())
            identity = dylib[0].identity if dylib else name
            if identity in seen:
                continue
            seen.add(identity)
            check_library_count(len(seen))
            is_unused = needed_by is None and name in unused
            if dylib:
                yield Library(name, kind, dylib[0].path, "found", needed_by, is_unused), dylib[1]
                queue.append((name, os.path.dirname(dylib[0].path), dylib[1], rpaths))
            else:
                status: LibraryStatus = "system" if _is_system(name, paths) else "missing"
                yield Library(name, kind, None, status, needed_by, is_unused), None


def _is_system(name: str, paths: list[str]) -> bool:
    """Apple's libraries are in dyld's shared cache, and no files even on a Mac."""
    through_rpath = name.startswith("@rpath/libswift") and any(
        path.startswith(_SYSTEM_FOLDERS) for path in paths
    )
    return through_rpath or name.startswith(_SYSTEM_FOLDERS)


def _expanded(path: str, loader: str, program: str) -> str:
    first, slash, rest = path.partition("/")
    return {"@loader_path": loader, "@executable_path": program}.get(first, first) + slash + rest


def _search(
    files: Files, paths: list[str], arch: str, only_as_output: set[str]
) -> tuple[File, Links] | None:
    for path in paths:
        file = files.find(path)
        if file and path in only_as_output and not file.is_output:
            continue
        if file and (links := (file.parsed(macho_links.by_arch) or {}).get(arch)):
            return file, links
    return None


def _unused(one: Slice) -> set[str]:
    used = {number for _, number in one.imports}
    looks_everywhere = not one.image.flags & _TWO_LEVEL or 0xFE in used
    if looks_everywhere or not one.image.command(tables.DYSYMTAB):
        return set()
    return {
        name
        for number, (name, kind) in enumerate(one.links.dylibs, 1)
        # Every program must link libSystem, whether or not it calls it.
        if kind in _LINKED_FOR_SYMBOLS and number not in used and "/libSystem." not in name
    }


def _hardening(one: Slice) -> list[str]:
    names = {name for name, _ in one.imports}
    has = {
        "pie": one.image.flags & _PIE,
        "nx": not one.image.flags & _EXECUTABLE_STACK,
        "stack_protector": "___stack_chk_fail" in names,
        "fortify": any(name.startswith("___") and name.endswith("_chk") for name in names),
        "pac": one.image.arch == "arm64e",
        "signature": one.signature,
        "hardened_runtime": one.signature and one.signature.has_hardened_runtime,
    }
    return [name for name, present in has.items() if present]
