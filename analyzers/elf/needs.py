"""Inspect an ELF file: its libraries, the versions that it needs, and its protections."""

import platform
from collections import defaultdict
from collections.abc import Iterator

from lief import ELF

from analyzers.advice.subject import Subject
from analyzers.elf import advice, runs_on, tables, usage
from analyzers.elf import links as elf_links
from analyzers.elf import loader as elf_loader
from analyzers.elf import system as elf_system
from analyzers.elf.loader import Process
from analyzers.elf.system import System
from analyzers.go import build_info
from analyzers.inspection import Fact, Inspection, Library, LibraryStatus, Requirement
from analyzers.reading import identity
from analyzers.reading.binary import Binary
from analyzers.reading.files import Files
from analyzers.report import Kind

_VERSIONED = {"GLIBC": "glibc", "GLIBCXX": "libstdc++", "CXXABI": "cxxabi"}
_FEATURES = {"IBT": "ibt", "SHSTK": "shadow_stack", "BTI": "bti", "PAC": "pac"}
_JUNK = "Section header 0 should be empty and is not. It was ignored, as the loader ignores it."


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    parsed = elf_links.parse(binary, with_symbols=False)
    image, links = parsed.image, elf_links.links_in(parsed)
    layout = tuple(_hardened_layout(parsed.file, subject.report.kind))
    features = set(_processor_features(parsed.file))
    facts = identity.in_elf(parsed.file).facts()
    del parsed  # lief's copy of the file, before the symbols and the libraries take memory
    own = elf_links.symbols(binary)
    if links.soname:
        facts.insert(0, Fact("soname", links.soname))
    if own.imports or own.exports:
        facts += (Fact("imports", str(len(own.imports))), Fact("exports", str(len(own.exports))))
    arch, is_library = subject.report.arch or "", subject.report.kind == "shared_library"
    system = elf_system.linked_for(links, arch, files)
    process = elf_loader.load(files, links, system)
    unused = usage.unused_libraries(process, system, own)
    info = image.section(".go.buildinfo")
    modules = build_info.modules(binary, info.offset, info.size) if info else ()
    needless = usage.needless_exports(process, files, own, is_library) if own.exports else set()
    # The binutils of x86-64 take its files of 32 bits too.
    is_own = system.is_native or (arch in ("x86", "x32") and platform.machine() == "x86_64")
    triple = None if is_own else elf_system.triple(arch)
    subject = subject._replace(language="go" if modules else "c", triple=triple)
    return Inspection(
        libraries=tuple(_libraries(process, system, files, unused)),
        requires=_requires(process),
        modules=modules,
        hardening=(*layout, *_hardened_code(own.imports, features)),
        advice=advice.advise(binary, image, subject, unused, needless),
        metadata=tuple(facts),
        notes=(_JUNK,) if tables.has_junk_in_first_section(binary) else (),
    )


def _libraries(
    process: Process, system: System, files: Files, unused: list[str]
) -> Iterator[Library]:
    lacks = defaultdict[str, dict[str, None]](dict)
    for _, library, version in runs_on.lacking_versions(process, system):
        lacks[library.name][version] = None
    for name, parent, file, _, _ in process.libraries:
        status: LibraryStatus = (
            "found" if file else "system" if system.may_have(name) else "missing"
        )
        needed_by = parent.name if parent and parent.parent else None
        path, lacking = file and file.path, tuple(lacks[name])
        yield Library(name, "needed", path, status, needed_by, name in unused, lacking)
    # Without its loader a program does not start, whatever else is found.
    loader = process.artifact.links and process.artifact.links.loader
    if loader and system.libc == "glibc" and system.is_native and not files.find(loader):
        yield Library(loader, "loader", None, "missing", None, False)


def _requires(process: Process) -> tuple[Requirement, ...]:
    """The system's own libraries do not count: on an older system they are older too."""
    numbers: dict[str, list[tuple[int, ...]]] = {name: [] for name in _VERSIONED}
    for each in (process.artifact, *process.libraries):
        for _, version in each.links.versions if each.links and each.is_private else ():
            prefix, number = runs_on.numbered(version) or ("", "")
            if prefix in numbers:
                numbers[prefix].append(tuple(map(int, number.split("."))))
    return tuple(
        Requirement(_VERSIONED[name], ".".join(map(str, max(found))))
        for name, found in numbers.items()
        if found
    )


def _hardened_layout(file: ELF.Binary, kind: Kind) -> Iterator[str]:
    stack, flags = file.get(ELF.Segment.TYPE.GNU_STACK), ELF.DynamicEntryFlags.FLAG
    binds_now = (
        elf_links.has_flag(file, flags.BIND_NOW)
        or elf_links.has_flag(file, flags.NOW)
        or file.has(ELF.DynamicEntry.TAG.BIND_NOW)
    )
    has = {
        "pie": kind in ("pie", "static_pie"),
        "nx": stack is not None and not stack.has(ELF.Segment.FLAGS.X),
        "full_relro" if binds_now else "partial_relro": file.has(ELF.Segment.TYPE.GNU_RELRO),
    }
    yield from (name for name, present in has.items() if present)


def _hardened_code(imports: frozenset[str], features: set[str]) -> Iterator[str]:
    has = {
        "stack_protector": "__stack_chk_fail" in imports,
        "fortify": any(name.startswith("__") and name.endswith("_chk") for name in imports),
    }
    yield from (name for name, present in has.items() if present)
    yield from (name for feature, name in _FEATURES.items() if feature in features)


def _processor_features(file: ELF.Binary) -> Iterator[str]:
    note = file.get(ELF.Note.TYPE.GNU_PROPERTY_TYPE_0)
    for each in note.properties if isinstance(note, ELF.NoteGnuProperty) else ():
        if isinstance(each, ELF.X86Features):
            yield from (feature.name for _, feature in each.features)
        elif isinstance(each, ELF.AArch64Feature):
            yield from (feature.name for feature in each.features)
