"""Read with lief what each slice of a Mach-O file asks of dyld, and how it is signed."""

from typing import Any, NamedTuple

from lief import MachO

from analyzers import magic
from analyzers.macho import tables
from analyzers.macho.tables import Image
from analyzers.reading import identity, parsed
from analyzers.reading.binary import Binary, text
from analyzers.reading.parts import Part
from analyzers.report import DependencyKind

_SYSTEMS = {1: "macOS", 2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 11: "visionOS"}
_OLD_VERSION_COMMANDS = {0x24: 1, 0x25: 2, 0x2F: 3, 0x30: 4}  # and the system that each is for
_DEBUGGING, _TYPE, _PRIVATE, _EXTERNAL = 0xE0, 0x0E, 0x10, 0x01  # bits of a symbol's type
_AD_HOC, _HARDENED_RUNTIME = 0x2, 0x10000  # flags of a code directory
_FIRST_WITH_TEAM = 0x20200


class Signature(NamedTuple):
    signer: str
    has_hardened_runtime: bool


class Links(NamedTuple):
    dylibs: list[tuple[str, DependencyKind]]  # in the order that symbols count them from 1
    rpaths: list[str]
    lowest_system: tuple[str, str] | None  # such as macOS and 11.0


class Slice(NamedTuple):
    part: Binary
    image: Image
    links: Links
    imports: list[tuple[str, int]]  # with the number of the library that each comes from
    export_count: int
    uuid: str | None
    signature: Signature | None


def slices(binary: Binary) -> list[Slice]:
    """lief has one slice at a time."""
    return [_slice(part, image, parsed.macho(part)) for part, image in _images(binary)]


def by_arch(binary: Binary) -> dict[str, Links]:
    return {image.arch: _links(parsed.macho(part)) for part, image in _images(binary)}


def _images(binary: Binary) -> list[tuple[Binary, Image]]:
    """The programs and libraries in a file. A fat file may hold archives instead."""
    parts = [Part(binary, one.offset, one.size) for one in tables.slices(binary)]
    thin = [p for p in parts or [Part(binary, 0, binary.size)] if p.head().startswith(magic.MACHO)]
    found = [(part, tables.image(part)) for part in thin]
    for part, image in found:
        for segment in image.segments:
            part.require(segment.offset, segment.size, segment.name)
    return [*found]


def _slice(part: Binary, image: Image, file: MachO.Binary) -> Slice:
    imports, exports = [], 0
    for symbol in file.symbols:
        if symbol.raw_type & (_DEBUGGING | _PRIVATE | _EXTERNAL) == _EXTERNAL:
            if symbol.raw_type & _TYPE:
                exports += 1
            else:
                imports.append((text(symbol.name), symbol.description >> 8))
    command = file.code_signature
    signature = command and _signature(Part(part, command.data_offset, command.data_size))
    uuid = identity.in_macho(file).uuid
    return Slice(part, image, _links(file), imports, exports, uuid, signature or None)


def _links(file: MachO.Binary) -> Links:
    with parsed.decoding("a load command"):
        kinds = ((each.name, tables.DYLIBS.get(each.command.value)) for each in file.libraries)
        dylibs = [(name, kind) for name, kind in kinds if kind]
        return Links(dylibs, [each.path for each in file.rpaths], _lowest_system(file))


def _lowest_system(file: MachO.Binary) -> tuple[str, str] | None:
    if (build := file.build_version) is not None:
        # For a platform that it does not know, lief gives the bare number.
        platform: Any = build.platform
        system, version = getattr(platform, "value", platform), build.minos
    elif (old := file.version_min) is not None:
        system, version = _OLD_VERSION_COMMANDS.get(old.command.value, 0), old.version
    else:
        return None
    number = ".".join(map(str, version)).removesuffix(".0")
    return _SYSTEMS.get(system, f"platform {system}"), number


def _signature(blob: Binary) -> Signature:
    """lief finds the signature, but does not look into it."""
    what = "the code signature"
    (count,) = blob.record(">8xI", 0, what)
    for slot, at in blob.table(">II", 12, count, what):
        if slot == 0:  # the code directory
            version, flags, team_at = blob.record(">8xII32xI", at, what)
            signer = "ad hoc" if flags & _AD_HOC else "by a certificate"
            if version >= _FIRST_WITH_TEAM and team_at:
                signer = f"by team {blob.string(at + team_at, blob.size, what)}"
            return Signature(signer, bool(flags & _HARDENED_RUNTIME))
    return Signature("empty", False)
