"""Inspect a PE image: the DLLs that Windows would load with it, and its protections."""

import os
import re
import shutil
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from lief import PE

from analyzers.advice.subject import Subject, abridged
from analyzers.go import build_info
from analyzers.inspection import Fact, Inspection, Library, LibraryStatus, Requirement
from analyzers.pe import advice, metadata, tables, windows
from analyzers.pe import links as pe_links
from analyzers.pe.links import Import, Links
from analyzers.reading import identity, parsed
from analyzers.reading.binary import Binary
from analyzers.reading.files import File, Files, check_library_count, listing
from analyzers.report import Report
from analyzers.systems import NamedSystem, Verdict

_WRITABLE_DATA = 0x80000040
_TRIPLES = {"x86": "i686-w64-mingw32", "x86_64": "x86_64-w64-mingw32"}
_PYTHON = re.compile(r"python3[0-9]*t?\.dll")
_BESIDE_PYTHON = ("vcruntime140.dll", "vcruntime140_1.dll")


class _Taken(NamedTuple):
    """One import of a file in the tree, and the DLL that it leads to."""

    user: str | None  # None for the Artifact
    wanted: Import
    file: File | None
    links: Links | None


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    image = tables.image(binary)
    file = parsed.pe(binary, links=True, resources=True)
    links, hardening = pe_links.links_in(file, image), _hardening(file)
    facts = (
        *metadata.version_resource(file),
        *metadata.signatures(file),
        *identity.in_pe(file).facts(),
        Fact("imports", str(sum(len(each.names) for each in links.imports))),
        Fact("exports", str(len(links.exports))),
    )
    del file  # lief's copy, before it makes those of the DLLs
    data = [s for s in image.sections if s.flags & _WRITABLE_DATA == _WRITABLE_DATA and s.offset]
    modules = build_info.modules(binary, data[0].offset, data[0].size) if data else ()
    subject = subject._replace(
        language="go" if modules else "c", triple=_TRIPLES.get(image.header.arch)
    )
    folders = [*_own_folders(files), *(files.toolchain_folders or _mingw_folders(subject.triple))]
    hosts = _of_host(links, subject.report, files)
    libraries: dict[str, Library] = {}
    for user, (name, kind, _), dll, _ in _tree(files, links, folders):
        is_given = windows.is_system(name) or name.lower() in hosts
        absent: LibraryStatus = "system" if is_given else "missing"
        library = Library(name, kind, dll and dll.path, "found" if dll else absent, user, False)
        libraries.setdefault(name.lower(), library)
    return Inspection(
        libraries=tuple(libraries.values()),
        requires=(Requirement("Windows NT", "{}.{}".format(*links.lowest_windows)),),
        modules=modules,
        hardening=hardening,
        advice=advice.advise(binary, image, subject, _needless_exports(links, files)),
        metadata=facts,
    )


def on_system(binary: Binary, files: Files, report: Report, named: NamedSystem) -> Verdict:
    """Only DLLs that ship with it count, not its toolchain's. A delayed one stops nothing."""
    links, reasons, assumed = pe_links.links(binary), [], dict[str, None]()
    if links.lowest_windows > (*named.version, 0):
        reasons.append("It needs Windows NT {}.{}.".format(*links.lowest_windows))
    hosts = _of_host(links, report, files)
    for user, (name, kind, names), _, dll in _tree(files, links, _own_folders(files)):
        if windows.is_system(name):
            continue
        if not dll and (kind == "delay_import" or name.lower() in hosts):
            assumed[name.lower()] = None
        elif not dll:
            absent = "does not lie beside it and is no part of Windows"
            reasons.append(f"{user or 'It'} needs {name}, which {absent}.")
        elif lacking := set(names).difference(*((e.name, f"#{e.ordinal}") for e in dll.exports)):
            reasons.append(f"{user or 'It'} needs {abridged(sorted(lacking))}, which {name} lacks.")
    return Verdict(tuple(reasons), tuple(assumed))


def _own_folders(files: Files) -> list[str]:
    """A repaired wheel adds its NAME.libs to the search when it is imported."""
    vendored = (each for each in files.output_folders() if os.path.splitext(each)[1] == ".libs")
    return [files.origin, *vendored]


def _of_host(links: Links, report: Report, files: Files) -> set[str]:
    """What an extension module, and any DLL that is shipped with one, finds in its interpreter."""
    if report.kind != "shared_library":
        return set()
    python = {name for each in links.imports if _PYTHON.fullmatch(name := each.library.lower())}
    is_for_python = python or files.origin.endswith(".libs") or ".whl/" in f"{files.origin}/"
    return {"node.exe", *python, *(_BESIDE_PYTHON if is_for_python else ())}


def _needless_exports(links: Links, files: Files) -> set[str]:
    """The exports that the build's other outputs do not import, if any of them imports one."""
    if not links.exports:
        return set()
    own = os.path.basename(files.artifact.path).lower()
    others = filter(None, (file.parsed(pe_links.links) for file in files.other_outputs()))
    taken = [e.names for other in others for e in other.imports if e.library.lower() == own]
    # A change to the exports would shift the ordinals.
    if not taken or any(map(pe_links.by_ordinal, taken)):
        return set()
    return {each.name for each in links.exports}.difference(*taken)


def _tree(files: Files, program: Links, folders: list[str]) -> Iterator[_Taken]:
    """Breadth first, with the imports of each DLL once."""
    own = os.path.basename(files.artifact.path).lower()
    seen = {own}
    queue = deque[tuple[str | None, Links]]([(None, program)])
    while queue:
        user, links = queue.popleft()
        for wanted in links.imports:
            name = wanted.library
            if name.lower() == own:
                continue
            file, dll = _search(files, folders, name, program.machine)
            yield _Taken(user, wanted, file, dll)
            if dll and name.lower() not in seen:
                queue.append((name, dll))
            seen.add(name.lower())
            check_library_count(len(seen))


def _search(
    files: Files, folders: list[str], name: str, machine: int
) -> tuple[File | None, Links | None]:
    for folder in () if windows.is_system(name) else folders:
        file = files.find_in_any_case(folder, name if "." in name else f"{name}.dll")
        if file and (dll := file.parsed(pe_links.links)) and dll.machine == machine:
            return file, dll
    return None, None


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


def _hardening(file: PE.Binary) -> tuple[str, ...]:
    header, flags = file.optional_header, PE.OptionalHeader.DLL_CHARACTERISTICS
    is_fixed = file.header.has_characteristic(PE.Header.CHARACTERISTICS.RELOCS_STRIPPED)
    moves = header.has(flags.DYNAMIC_BASE) and not is_fixed
    is_wide = header.magic == PE.PE_TYPE.PE32_PLUS
    has = {
        "aslr": moves,
        "high_entropy_aslr": moves and is_wide and header.has(flags.HIGH_ENTROPY_VA),
        "nx": header.has(flags.NX_COMPAT),
        "control_flow_guard": header.has(flags.GUARD_CF),
        "shadow_stack": any(
            isinstance(each, PE.ExDllCharacteristics)
            and each.has(PE.ExDllCharacteristics.CHARACTERISTICS.CET_COMPAT)
            for each in file.debug
        ),
        "signature": file.cert_dir is not None and file.cert_dir.rva,
    }
    return tuple(name for name, present in has.items() if present)
