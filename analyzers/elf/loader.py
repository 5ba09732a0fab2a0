"""Find the libraries of an ELF file as its loader would: breadth first, each of them once."""

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from analyzers.elf import links as elf_links
from analyzers.elf import system as elf_system
from analyzers.elf.links import Links
from analyzers.elf.system import System
from analyzers.reading.files import File, Files, check_library_count

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})")

# What suggests a path: the system, the toolchain, or a relative search path of a private file.
_Source = Literal["system", "toolchain", "relative"]


class Loaded(NamedTuple):
    name: str
    parent: "Loaded | None"  # the first to need it; None for the Artifact
    file: File | None = None
    links: Links | None = None
    is_private: bool = False  # it comes with the Artifact, not with the system


class Process(NamedTuple):
    artifact: Loaded
    libraries: list[Loaded]
    by_name: dict[str, Loaded]  # a library may go by several


def load(files: Files, links: Links, system: System) -> Process:
    artifact = Loaded(links.soname or "", None, files.artifact, links, True)
    order, by_name = [artifact], {artifact.name: artifact}
    by_identity = {files.artifact.identity: artifact}
    for parent in order:
        for name in parent.links.needed if parent.links else ():
            if name in by_name:
                continue
            check_library_count(len(by_name))
            found = _search(files, system, links, parent, name)
            known = by_identity.setdefault(found.file.identity, found) if found.file else found
            by_name[name] = known
            if known is found:
                order.append(found)
                if found.links and found.links.soname and system.libc != "musl":
                    by_name.setdefault(found.links.soname, found)
    return Process(artifact, order[1:], by_name)


def _search(files: Files, system: System, program: Links, parent: Loaded, name: str) -> Loaded:
    for path, source in _candidates(files, system, parent, name):
        file = files.find(path, is_shipped=source == "relative")
        is_private = source == "relative" or bool(file and file.is_output)
        if system.is_unseen and not is_private:
            continue
        links = file and file.parsed(elf_links.links)
        if not file or not links or links.target != program.target:
            continue
        # A wrapper such as musl-gcc names the folders of the glibc compiler behind it.
        if source == "toolchain" and system.libc == "musl" and "libc.so.6" in links.needed:
            continue
        return Loaded(name, parent, file, links, is_private)
    return Loaded(name, parent)


def _candidates(
    files: Files, system: System, parent: Loaded, name: str
) -> Iterator[tuple[str, _Source]]:
    """Yield each path that would be tried, and what suggests it."""
    assert parent.links is not None
    if "/" in name:
        yield from _expanded(name, files, system, parent)
        return
    if system.loader and system.is_the_loader(name):
        yield system.loader, "system"
        for folder in system.toolchain_folders:
            yield f"{folder}/{os.path.basename(system.loader)}", "toolchain"
        if system.libc == "musl":
            return
    for owner, folder in _search_path(system, parent):
        yield from _expanded(os.path.join(folder, name), files, system, owner)
    skipped = system.default_folders if parent.links.skips_default_folders else ()
    if system.libc == "glibc":
        for path in elf_system.cached(files, name):
            if not path.startswith(tuple(f"{folder}/" for folder in skipped)):
                yield path, "system"
    if not skipped:
        yield from ((f"{folder}/{name}", "system") for folder in system.default_folders)
        yield from ((f"{folder}/{name}", "toolchain") for folder in system.toolchain_folders)


def _search_path(system: System, parent: Loaded) -> Iterator[tuple[Loaded, str]]:
    """With glibc, RPATH is inherited and RUNPATH is not. With musl, both are."""
    if parent.links and parent.links.runpath is not None and system.libc != "musl":
        yield from ((parent, folder) for folder in parent.links.runpath)
        return
    owner: Loaded | None = parent
    while owner and owner.links:
        inherited = owner.links.runpath if system.libc == "musl" else None
        for folder in inherited or owner.links.rpath:
            yield owner, folder
        owner = owner.parent


def _expanded(
    path: str, files: Files, system: System, owner: Loaded
) -> Iterator[tuple[str, _Source]]:
    origin = os.path.dirname(owner.file.path) if owner.parent and owner.file else files.origin
    source: _Source = "relative" if owner.is_private and not path.startswith("/") else "system"
    # Each distribution builds its loader with one of these for $LIB.
    choices = (f"lib/{elf_system.multiarch(system.arch)}", "lib64", "lib")
    for lib in choices if "LIB" in path else choices[:1]:
        yield _with_values(path, {"ORIGIN": origin, "LIB": lib, "PLATFORM": system.arch}), source


def _with_values(path: str, values: dict[str, str]) -> str:
    return _TOKEN.sub(lambda token: values[token[1] or token[2]], path)
