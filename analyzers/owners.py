"""Find who owns each byte of a file of any format, with the names that its debug files add."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from analyzers import formats, magic
from analyzers.archives import ar
from analyzers.debug import contents
from analyzers.debug_files import NO_DEBUG_FILES, DebugFile, DebugFiles
from analyzers.elf import symbols as elf_symbols
from analyzers.macho import symbols as macho_symbols
from analyzers.macho import tables as macho_tables
from analyzers.pe import symbols as pe_symbols
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part
from analyzers.references import anonymous
from analyzers.report import Format
from analyzers.symbols.known import Known
from analyzers.symbols.ownership import Ownership, RowRange, bracketed
from analyzers.symbols.unit import Unit
from analyzers.wasm import symbols as wasm_symbols

_READERS: dict[Format, Callable[[Binary, Sequence[Known]], Ownership]] = {
    "elf": elf_symbols.read,
    "pe": pe_symbols.of_image,
    "coff": lambda binary, _: pe_symbols.of_object(binary),
    "macho": macho_symbols.read,
    "wasm": lambda binary, _: wasm_symbols.read(binary),
}


def ownership_of(
    binary: Binary,
    format: Format,
    debug: DebugFiles = NO_DEBUG_FILES,
    *,
    by_unit: bool = False,
    with_data: bool = False,
    on_names: Callable[[Sequence[str]], None] | None = None,
) -> Ownership:
    """Each symbol has been charged its body. Damage is noted on `binary`, and never raised.

    With `by_unit`, the owners keep their numbers but have the names of their compile units.
    With `with_data`, they have been charged the anonymous data that they use too.
    `on_names` may hear of the names before that is done.
    """
    with binary.noting_damage():
        if format == "ar":
            return _of_archive(binary, by_unit)
        if format == "macho" and macho_tables.slices(binary):
            return _of_slices(binary, debug, by_unit, with_data)
        return _of_one(binary, format, debug, by_unit, with_data, on_names)
    return Ownership()


def _of_one(
    binary: Binary,
    format: Format,
    debug: DebugFiles,
    by_unit: bool,
    with_data: bool = False,
    on_names: Callable[[Sequence[str]], None] | None = None,
) -> Ownership:
    if format not in _READERS:
        return Ownership()
    arch = macho_tables.image(binary).arch if format == "macho" else ""
    file = next((each for each in debug.files if each.arch == arch), None)
    ownership = _READERS[format](binary, contents.symbols(file, binary) if file else ())
    ownership.charge_bodies()
    if on_names:
        on_names(ownership.names)
    if with_data:
        with binary.noting_damage():
            anonymous.charge(binary, format, ownership)
    if by_unit:
        from analyzers.symbols import units  # pyelftools is slow to load

        units.regroup(ownership, _units(binary, ownership, file, debug))
    return ownership


def _units(
    binary: Binary, ownership: Ownership, file: DebugFile | None, debug: DebugFiles
) -> list[Unit]:
    from analyzers.symbols import dwarf

    found: list[Unit] = []
    if ownership.has_addresses and not (file and file.format == "pdb"):  # which has every module
        with binary.noting_damage():
            found.extend(dwarf.units(binary, ownership, contents.shared_strings(debug.shared)))
    if file and not found:
        with suppress(Damage):  # the search has told of it
            found.extend(contents.units(file, binary, debug.shared))
    sources = dict(debug.split_units)
    return [
        unit._replace(name=sources.get(unit.split.id, unit.name)) if unit.split else unit
        for unit in found
    ]


def _of_slices(binary: Binary, debug: DebugFiles, by_unit: bool, with_data: bool) -> Ownership:
    """A symbol that several slices have gets one row."""
    ownership = Ownership()
    for one in macho_tables.slices(binary):
        with binary.noting_damage(), Part(binary, one.offset, one.size) as part:
            is_archive = part.head().startswith(magic.ARCHIVES)
            inner = (
                _of_archive(part, by_unit)
                if is_archive
                else _of_one(part, "macho", debug, by_unit, with_data)
            )
            ownership.merge(inner, part.offset, part.size, f"{one.arch}: ")
    return ownership


def _of_archive(binary: Binary, by_unit: bool) -> Ownership:
    ownership = Ownership()
    for member in ar.members(binary):
        if member.is_file and by_unit:
            ownership.charge(ownership.owner(member.name), member.offset, member.size)
        elif member.is_file:
            with binary.noting_damage(), Part(binary, member.offset, member.size) as part:
                ownership.merge(_of_member(part, by_unit), part.offset, part.size)
    return ownership


def _of_member(part: Part, by_unit: bool) -> Ownership:
    """What no symbol owns goes to the member's section, as [.text], not to the member."""
    row_ranges: list[RowRange] = []
    part.visit = lambda *row_range: row_ranges.append(row_range)
    format = formats.read(part).format
    if not row_ranges or format not in _READERS:
        return Ownership()
    ownership = _of_one(part, format, NO_DEBUG_FILES, by_unit)
    ownership.split_tables()
    ownership.zeroed.clear()  # an archive is not loaded
    ranges = []
    for (name, at, stop), (_, owned) in zip(
        row_ranges, ownership.split_by_owner(row_ranges), strict=True
    ):
        section = ownership.owner(bracketed(name))
        for start, end, owner in owned:
            if ownership.names[owner]:
                ranges += [(at, start, section), (start, end, owner)]
                at = end
        ranges.append((at, stop, section))
    ownership.ranges = [one for one in ranges if one[0] < one[1]]
    return ownership
