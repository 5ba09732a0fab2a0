"""Inspect an ELF file: its libraries, the versions that it needs, and its protections."""

import platform
import re
from collections.abc import Iterator

from analyzers.advice.subject import Subject
from analyzers.elf import advice, loader_tables, usage
from analyzers.elf import links as elf_links
from analyzers.elf import loader as elf_loader
from analyzers.elf import system as elf_system
from analyzers.elf.loader import Process
from analyzers.elf.loader_tables import LoaderImage
from analyzers.elf.system import System
from analyzers.go import build_info
from analyzers.inspection import Inspection, Library, LibraryStatus, Version
from analyzers.reading.binary import Binary
from analyzers.reading.files import Files
from analyzers.report import Kind

_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI)_([0-9]{1,6}(?:\.[0-9]{1,6}){0,3})")
_VERSIONED = {"GLIBC": "glibc", "GLIBCXX": "libstdc++", "CXXABI": "cxxabi"}
_VERSION_ALIASES = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_DT_BIND_NOW, _DT_FLAGS, _DF_BIND_NOW, _DF_1_NOW = 24, 30, 8, 1
_EXECUTABLE = 1
_LONGEST_NOTE = 4096  # a choice: a real one has a few properties, of 16 bytes or so each
_X86_FEATURES = (0xC0000002, ("ibt", "shadow_stack"))
_FEATURES = {3: _X86_FEATURES, 62: _X86_FEATURES, 183: (0xC0000000, ("bti", "pac"))}


def inspect(binary: Binary, files: Files, subject: Subject) -> Inspection:
    image, links, own = (
        loader_tables.image(binary),
        elf_links.links(binary),
        elf_links.symbols(binary),
    )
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
        hardening=tuple(_hardening(binary, image, subject.report.kind, own.imports)),
        advice=advice.advise(binary, image, subject, unused, needless),
    )


def _libraries(
    process: Process, system: System, files: Files, unused: list[str]
) -> Iterator[Library]:
    for name, parent, file, _, _ in process.libraries:
        status: LibraryStatus = (
            "found" if file else "system" if system.may_have(name) else "missing"
        )
        needed_by = parent.name if parent and parent.parent else None
        yield Library(name, "needed", file and file.path, status, needed_by, name in unused)
    # Without its loader a program does not start, whatever else is found.
    loader = process.artifact.links and process.artifact.links.loader
    if loader and system.libc == "glibc" and system.is_native and not files.find(loader):
        yield Library(loader, "loader", None, "missing", None, False)


def _requires(process: Process) -> tuple[Version, ...]:
    """The system's own libraries do not count: on an older system they are older too."""
    numbers: dict[str, list[tuple[int, ...]]] = {name: [] for name in _VERSIONED}
    for each in (process.artifact, *process.libraries):
        for _, version in each.links.versions if each.links and each.is_private else ():
            if match := _VERSION.fullmatch(_VERSION_ALIASES.get(version, version)):
                numbers[match[1]].append(tuple(map(int, match[2].split("."))))
    return tuple(
        Version(_VERSIONED[name], ".".join(map(str, max(found))))
        for name, found in numbers.items()
        if found
    )


def _hardening(
    binary: Binary, image: LoaderImage, kind: Kind, imports: frozenset[bytes]
) -> Iterator[str]:
    stack = image.segment(loader_tables.STACK)
    binds_now = (
        image.tag(_DT_FLAGS) & _DF_BIND_NOW
        or image.tag(loader_tables.DT_FLAGS_1) & _DF_1_NOW
        or any(tag == _DT_BIND_NOW for tag, _ in image.dynamic)
    )
    has = {
        "pie": kind in ("pie", "static_pie"),
        "nx": stack and not stack.flags & _EXECUTABLE,
        "full_relro" if binds_now else "partial_relro": image.segment(loader_tables.RELRO),
        "stack_protector": b"__stack_chk_fail" in imports,
        "fortify": any(name.startswith(b"__") and name.endswith(b"_chk") for name in imports),
    }
    yield from (name for name, present in has.items() if present)
    yield from _processor_features(binary, image)


def _processor_features(binary: Binary, image: LoaderImage) -> Iterator[str]:
    note, (order, _, machine) = image.segment(loader_tables.PROPERTY), image.target
    if note is None or machine not in _FEATURES:
        return
    wanted, names = _FEATURES[machine]
    at = note.offset + 16  # past the note's header and its owner, "GNU"
    while at + 12 <= min(note.end, note.offset + _LONGEST_NOTE):
        type, size, bits = binary.record(f"{order}III", at, "a property")
        if type == wanted:
            yield from (name for bit, name in enumerate(names) if bits >> bit & 1)
        at += 8 + size + -size % image.target.word_size
