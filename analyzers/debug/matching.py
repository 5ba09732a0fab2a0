"""Prove that a debug file describes a program. Names from another build would all be wrong.

lief reads the program's marks. It would copy all of a debug file, which may have gigabytes, so
those are only searched for the same bytes.
"""

import uuid
import zlib

from analyzers import magic
from analyzers.debug import contents, msf, pdb
from analyzers.debug_files import DebugFile
from analyzers.macho import tables as macho_tables
from analyzers.reading.binary import Binary
from analyzers.reading.files import File
from analyzers.reading.identity import Identity
from analyzers.reading.parts import Part
from analyzers.symbols.ownership import MappedSection, Ownership

_LC_UUID = 0x1B
_CHUNK = 1 << 20
_ID_SECTIONS = (".note.gnu.build-id", ".notes", ".note", ".debug_sup")


class Mismatch(Exception):
    """The message follows the debug file's path in a sentence."""


def checked(program: Binary, format: str, identity: Identity, file: File) -> DebugFile:
    """Raises Mismatch, Damage or OSError."""
    with open(file.stored_at, "rb") as stream:
        binary = Binary(stream)
        head = Part(binary, 0, binary.size).head()
        if format == "pe" and head.startswith(msf.MAGIC):
            _check_pdb(binary, identity)
            return DebugFile(file.path, file.stored_at, "pdb")
        if format == "macho" and (head.startswith(magic.MACHO) or magic.is_fat(head)):
            arch = macho_tables.image(program).arch
            return DebugFile(file.path, file.stored_at, "macho", arch, _slice_at(binary, identity))
        if format == "elf" and head.startswith(magic.ELF):
            _check_linked(program, binary, format, identity)
            return DebugFile(file.path, file.stored_at, "elf")
        if format == "pe" and magic.is_pe(head):
            _check_linked(program, binary, format, identity)
            return DebugFile(file.path, file.stored_at, "pe")
    if head.startswith(b"BSJB"):
        raise Mismatch("is a portable PDB of .NET, which names no machine code")
    raise Mismatch("is not a debug file for a program of this format")


def has_id(binary: Binary, layout: Ownership, file_id: bytes) -> bool:
    notes = (one for one in layout.sections if one.name in _ID_SECTIONS)
    return any(file_id in binary.read(one.offset, one.size, "a note") for one in notes)


def _check_pdb(binary: Binary, identity: Identity) -> None:
    if not identity.codeview:
        raise Mismatch("is a PDB, and the program was linked without one")
    (guid, age), wanted = pdb.signature(binary), identity.codeview
    if (guid, age) != (wanted.guid, wanted.age):
        raise Mismatch(
            f"is from another build: it has GUID {guid} and age {age}, "
            f"not {wanted.guid} and {wanted.age}"
        )


def _slice_at(binary: Binary, identity: Identity) -> int:
    if not identity.uuid:
        raise Mismatch("cannot be checked: the program has no UUID")
    for offset in [one.offset for one in macho_tables.slices(binary)] or [0]:
        command = macho_tables.image(Part(binary, offset, binary.size)).command(_LC_UUID)
        if command and command.fields("16s")[0] == uuid.UUID(identity.uuid).bytes:
            return offset
    raise Mismatch(f"is from another build: it lacks the UUID {identity.uuid}")


def _check_linked(program: Binary, binary: Binary, format: str, identity: Identity) -> None:
    """A build id decides, since it outlasts tools such as dwz that change the checksum."""
    layout, link = contents.layout(binary, format), identity.debug_link
    if identity.build_id:
        if not has_id(binary, layout, bytes.fromhex(identity.build_id)):
            raise Mismatch(f"is from another build: it lacks the build id {identity.build_id}")
    elif link and _checksum(binary, 0, binary.size) == link.checksum:
        return
    elif _loaded(program, contents.layout(program, format)) != _loaded(binary, layout):
        raise Mismatch(
            "is from another build: its checksum is not that of the debug link"
            if link
            else "is not an unstripped copy, and the program has no build id or debug link"
        )


def _loaded(binary: Binary, layout: Ownership) -> dict[tuple[str, int], int]:
    """A checksum of each section that is loaded from the file. strip changes none of them."""

    def is_loaded(one: MappedSection) -> bool:
        return bool(one.size and one.memory_size) and one.name != ".gnu_debuglink"

    return {
        (one.name, one.address): _checksum(binary, one.offset, one.size)
        for one in filter(is_loaded, layout.sections)
    }


def _checksum(binary: Binary, offset: int, size: int) -> int:
    value = 0
    for at in range(offset, offset + size, _CHUNK):
        value = zlib.crc32(binary.read(at, min(_CHUNK, offset + size - at), "a section"), value)
    return value
