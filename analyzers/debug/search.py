"""Find the debug files of an Artifact, and say why any other in their places is refused."""

import ntpath
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

from analyzers import formats, magic
from analyzers.debug import contents, matching
from analyzers.debug.matching import Mismatch
from analyzers.debug.places import Places
from analyzers.debug_files import NO_DEBUG_FILES, DebugFile, DebugFiles, Refusal
from analyzers.inspection import Surroundings
from analyzers.macho import tables as macho_tables
from analyzers.reading import identity
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.cursor import Cursor
from analyzers.reading.files import File
from analyzers.reading.parts import Part
from analyzers.symbols.ownership import Ownership
from analyzers.symbols.unit import Unit

_IDENTITIES = {"elf": identity.of_elf, "pe": identity.of_pe, "macho": identity.of_macho}
_LINKED = ("executable", "pie", "static", "static_pie", "shared_library", "debug_info")
_DWARF = (".debug_info", ".zdebug_info", "__DWARF,__debug_info", "__DWARF,__zdebug_info")


def search(
    path: str, surroundings: Surroundings, named: Sequence[str] = (), with_units: bool = True
) -> DebugFiles:
    """`named` are the user's files and folders. Without `with_units`, only symbols are wanted."""
    with formats.opened(path) as binary:
        report = formats.read(binary)
        if report.damaged or report.format not in _IDENTITIES or report.kind not in _LINKED:
            return NO_DEBUG_FILES
        places = Places(path, surroundings, named)
        found = _Search(places, report.format, with_units or bool(named))
        slices = macho_tables.slices(binary) if report.format == "macho" else []
        parts: list[Binary] = [Part(binary, one.offset, one.size) for one in slices]
        for program in parts or [binary]:
            with suppress(Damage):  # the program's own, which its report tells
                found.add(program, DebugFile(surroundings.place, path, "elf"))
        return found.result()


class _Search:
    def __init__(self, places: Places, format: str, with_units: bool) -> None:
        self._places, self._format, self._with_units = places, format, with_units
        self._named = places.named()
        self._files: list[DebugFile] = []
        self._shared: str | None = None
        self._sources: dict[int, str] = {}
        self._used: list[str] = []
        self._refused: dict[str, str] = {}
        self._flawed: list[Refusal] = []
        self._missing: list[str] = []

    def result(self) -> DebugFiles:
        used = dict.fromkeys(self._used)
        refused = [Refusal(*each) for each in self._refused.items() if each[0] not in used]
        return DebugFiles(
            tuple(self._files),
            self._shared,
            tuple(self._sources.items()),
            tuple(used),
            (*refused, *self._flawed),
            tuple(dict.fromkeys(self._missing)),
        )

    def add(self, program: Binary, itself: DebugFile) -> None:
        layout = contents.layout(program, self._format)
        names = {section.name for section in layout.sections}
        wanted = _DWARF if self._with_units else (".symtab",)
        # A PE may have a PDB, and DWARF only of the libraries that MinGW brought.
        has_own = self._format != "pe" and not names.isdisjoint(wanted)
        file = None if has_own and not self._named else self._main(program, has_own)
        if not self._with_units:
            return
        try:
            if self._format == "elf":
                self._add_parts(file or itself, program, file is not None)
            elif file:
                contents.units(file, program, None)
        except Damage as damage:
            if file:
                self._flawed.append(Refusal(file.path, f"names no units: {damage}"))

    def _main(self, program: Binary, only_named: bool) -> DebugFile | None:
        marks = _IDENTITIES[self._format](program)
        near: Iterable[File] = ()
        if not only_named:
            near = chain(
                self._places.pdbs(marks.codeview) if marks.codeview else (),
                self._places.bundles() if self._format == "macho" else self._places.linked(marks),
            )
        before = dict(self._refused)
        for candidate in chain(self._named, near):
            with self._refusing(candidate):
                file = matching.checked(program, self._format, marks, candidate)
                if not any(name for name, _, _ in contents.symbols(file, program)):
                    self._require_units(file)
                self._files.append(file)
                self._used.append(file.path)
                self._forgive(before)
                return file
        wanted = marks.debug_link.name if marks.debug_link else ""
        wanted = wanted or (marks.codeview.path if marks.codeview else "")
        is_stale = self._refused.keys() - before.keys() - {file.path for file in self._named}
        if wanted and not only_named and not is_stale:
            self._missing.append(ntpath.basename(wanted))
        return None

    def _require_units(self, file: DebugFile) -> None:
        if file.format != "pdb":
            with contents.opened(file) as binary:
                if any(one.name in _DWARF for one in contents.layout(binary, file.format).sections):
                    return
        raise Mismatch("has neither symbols nor debug information")

    def _forgive(self, before: dict[str, str]) -> None:
        """Once the right file is found, a stale one that nobody named is not worth a note."""
        kept = {*before, *(file.path for file in self._named)}
        self._refused = {path: why for path, why in self._refused.items() if path in kept}

    def _add_parts(self, holder: DebugFile, program: Binary, is_apart: bool) -> None:
        """Find what the DWARF of an ELF file leaves to further files."""
        from analyzers.symbols import dwarf  # pyelftools is slow to load

        with contents.opened(holder) as binary:
            layout = contents.layout(binary, "elf")
            if link := _shared_link(binary, layout):
                self._add_shared(*link, holder.path)
            if not is_apart and not dwarf.may_be_split(binary, layout):
                return
        split = [unit for unit in contents.units(holder, program, self._shared) if unit.split]
        if split:
            self._add_split(split, holder.path if is_apart else None)

    def _add_shared(self, name: str, file_id: bytes, holder: str) -> None:
        before = dict(self._refused)
        for file in self._places.shared(name, file_id, holder):
            with self._refusing(file), formats.opened(file.stored_at) as binary:
                if file.path in self._used:
                    continue
                if not matching.has_id(binary, _elf_layout(binary), file_id):
                    raise Mismatch(f"is from another build: it lacks the id {file_id.hex()}")
                contents.shared_strings(file.stored_at)
                self._shared = file.stored_at
                self._used.append(file.path)
                self._forgive(before)
                return
        self._missing.append(os.path.basename(name))

    def _add_split(self, units: list[Unit], debug_file: str | None) -> None:
        from analyzers.debug import split

        wanted = {unit.split.id for unit in units if unit.split}

        def take(file: File) -> None:
            with self._refusing(file), formats.opened(file.stored_at) as binary:
                _elf_layout(binary)
                own = {id: name for id, name in split.sources(binary).items() if id in wanted}
                if not own:
                    raise Mismatch("is from another build: it has none of the program's units")
                self._sources |= own
                self._used.append(file.path)

        for file in chain(self._named, self._places.packages(debug_file)):
            take(file)
        for unit in units:
            assert unit.split
            before = dict(self._refused)
            candidates = self._places.split(unit)
            while unit.split.id not in self._sources and (candidate := next(candidates, None)):
                take(candidate)
            if unit.split.id in self._sources:
                self._forgive(before)
            elif self._refused == before and unit.name == unit.split.file:
                self._missing.append(os.path.basename(unit.split.file))

    @contextmanager
    def _refusing(self, file: File) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self._refused.setdefault(file.path, str(mismatch))
        except Damage as damage:
            self._refused[file.path] = f"cannot be read: {damage}"
        except OSError as error:
            self._refused[file.path] = f"cannot be read: {error.strerror or error}"


def _elf_layout(binary: Binary) -> Ownership:
    if not Part(binary, 0, binary.size).head().startswith(magic.ELF):
        raise Mismatch("is not a debug file for a program of this format")
    return contents.layout(binary, "elf")


def _shared_link(binary: Binary, layout: Ownership) -> tuple[str, bytes] | None:
    """The name and the id of dwz's file, in GNU's form or in that of DWARF 5."""
    for one in layout.sections:
        if one.name in (".gnu_debugaltlink", ".debug_sup"):
            data = binary.read(one.offset, one.size, one.name)
            name, _, file_id = data[3 * (one.name == ".debug_sup") :].partition(b"\0")
            if one.name == ".debug_sup":
                cursor = Cursor(file_id, 0, one.name)
                file_id = cursor.take(cursor.number())
            if name and file_id:
                return os.fsdecode(name), file_id
    return None
