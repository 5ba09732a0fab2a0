"""Bind symbols as the loader would, to find the libraries and exports that nothing uses."""

from analyzers.elf import links as elf_links
from analyzers.elf.links import Symbols
from analyzers.elf.loader import Loaded, Process
from analyzers.elf.system import System
from analyzers.reading.files import Files


def unused_libraries(process: Process, system: System, own: Symbols) -> list[str]:
    """The direct libraries that could be left out of the link. In doubt, a library is used."""
    assert process.artifact.links is not None
    direct = [each for each in process.libraries if each.parent is process.artifact]
    used = {name for name, _ in process.artifact.links.versions}
    suspects = [
        each
        for each in direct
        if each.name not in used and not system.is_the_loader(each.name) and _symbols(each)
    ]
    if not suspects:
        return []
    providers = _providers(process, own.imports)
    unused = {each.name for each in suspects} - providers
    # One may be there for a library that forgot to name it, or for what it brings along.
    while unused:
        kept = _closure(process, [each for each in direct if each.name not in unused])
        wanted = set().union(*(table.imports for each in kept if (table := _symbols(each))))
        lost = (providers | _providers(process, wanted - own.exports)) - {e.name for e in kept}
        if not lost:
            break
        suspects = [each for each in suspects if each.name in unused]
        unused -= (unused & lost) or {
            each.name
            for each in suspects
            if any(brought.name in lost for brought in _closure(process, [each]))
        }
    return [each.name for each in direct if each.name in unused]


def needless_exports(process: Process, files: Files, own: Symbols, is_library: bool) -> set[str]:
    """The exports that no known file refers to. A library's users are the build's other outputs."""
    tables = [_symbols(each) for each in process.libraries]
    others = [
        (file, links) for file in files.other_outputs() if (links := file.parsed(elf_links.links))
    ]
    if is_library:
        names = {process.artifact.name, files.artifact.path.rpartition("/")[2]}
        if not any(n.rpartition("/")[2] in names for _, links in others for n in links.needed):
            return set()
    # The libraries among the outputs may be a program's plugins.
    tables += [
        file.parsed(elf_links.symbols) for file, links in others if is_library or not links.loader
    ]
    needless = set(own.exports)
    for table in tables:
        if table is None:
            return set()
        needless -= table.imports
        needless -= table.exports  # it may stand in for theirs, as a program's own malloc does
    return needless


def _symbols(library: Loaded) -> Symbols | None:
    return library.file.parsed(elf_links.symbols) if library.file else None


def _providers(process: Process, names: frozenset[str] | set[str]) -> set[str]:
    """The libraries that are the first to define one of the names."""
    waiting, found = set(names), set()
    for library in process.libraries:
        if (table := _symbols(library)) and (given := waiting & table.exports):
            found.add(library.name)
            waiting -= given
    return found


def _closure(process: Process, roots: list[Loaded]) -> list[Loaded]:
    found, seen = list(roots), {process.artifact.name, *(each.name for each in roots)}
    for library in found:
        for name in library.links.needed if library.links else ():
            if (needed := process.by_name[name]).name not in seen:
                seen.add(needed.name)
                found.append(needed)
    return found
