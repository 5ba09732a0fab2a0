"""Report on WebAssembly modules, objects and components."""

from analyzers.reading.binary import Binary, Damage
from analyzers.reading.ranges import HEADERS, Claim, charge
from analyzers.report import Dependency, Kind, Report
from analyzers.wasm import tables
from analyzers.wasm.tables import Import, Section, find


def read(binary: Binary) -> Report:
    listed = sections(binary)
    imports: list[Import] = []
    arch = "wasm32"
    with binary.noting_damage():
        imports.extend(tables.imports(binary, listed))
        if any(one.is_64_bit for one in imports) or _has_64_bit_memory(binary, listed):
            arch = "wasm64"
    with binary.noting_damage():
        _check_complete(binary, listed)
    rows = charge(binary.size, claims(listed), binary.visit)
    return Report(
        format="wasm",
        kind=_kind(listed),
        arch=arch,
        size=binary.size,
        memory_size=sum(row.memory_size for row in rows),
        damaged=binary.damaged,
        dependencies=tuple(dict.fromkeys(Dependency(one.module, "import") for one in imports)),
        rows=rows,
    )


def sections(binary: Binary) -> list[Section]:
    """List the sections, up to the first that is damaged."""
    listed: list[Section] = []
    with binary.noting_damage():
        listed.extend(tables.sections(binary))
    return listed


def claims(listed: list[Section]) -> list[Claim]:
    found = [Claim(HEADERS, 0, tables.HEADER_SIZE)]
    for section in listed:
        size = section.end - section.offset
        found.append(Claim(HEADERS, section.header_at, section.offset - section.header_at))
        found.append(Claim(section.name, section.offset, size, 0 if section.is_custom else size))
    return found


def _kind(listed: list[Section]) -> Kind:
    if find(listed, "linking", True):
        return "object"
    is_shared = find(listed, "dylink.0", True) or find(listed, "dylink", True)
    return "shared_library" if is_shared else "executable"


def _has_64_bit_memory(binary: Binary, listed: list[Section]) -> bool:
    if not (section := find(listed, "memory")):
        return False
    cursor = section.open(binary)
    return cursor.number() > 0 and tables.limits(cursor)


def _check_complete(binary: Binary, listed: list[Section]) -> None:
    """A module has no total size, so only what it announces shows a cut between two sections."""
    for announcing, holding in (("function", "code"), ("data count", "data")):
        if announcement := find(listed, announcing):
            section = find(listed, holding)
            if announcement.length(binary) != (section.length(binary) if section else 0):
                raise Damage(f"section {holding} lacks what section {announcing} announces")
