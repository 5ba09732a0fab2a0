"""Read the marks that tie a program to its debug file. This imports lief."""

import contextlib
import os
import uuid
from typing import NamedTuple

from lief import ELF, PE, MachO

from analyzers.inspection import Fact
from analyzers.reading import parsed
from analyzers.reading.binary import Binary

# Choices. lief copies all that it is given, and the worker may use 2 GiB. Of a larger file it gets
# the start, where linkers put the build id.
_LARGEST_COPY, _START = 1 << 30, 1 << 20


class DebugLink(NamedTuple):
    name: str
    checksum: int  # the CRC-32 of the whole debug file


class CodeView(NamedTuple):
    path: str  # of the PDB, as the linker wrote it; GNU ld may leave it empty
    guid: str  # with hyphens, in lower case
    age: int


class Identity(NamedTuple):
    build_id: str | None = None  # ELF, in hexadecimal
    debug_link: DebugLink | None = None  # ELF, and MinGW's PE
    codeview: CodeView | None = None  # PE
    uuid: str | None = None  # Mach-O, with hyphens, in lower case

    def facts(self) -> list[Fact]:
        link, record = self.debug_link, self.codeview
        values = {
            "build_id": self.build_id,
            "debug_link": link and link.name,
            "pdb": record and record.path,
            "pdb_id": record and f"{record.guid}, age {record.age}",
        }
        return [Fact(name, value) for name, value in values.items() if value]


def of_elf(binary: Binary) -> Identity:
    """Like the two below, it raises Damage."""
    return in_elf(parsed.elf(binary, size=_START if binary.size > _LARGEST_COPY else None))


def of_pe(binary: Binary) -> Identity:
    return in_pe(parsed.pe(binary))


def of_macho(binary: Binary) -> Identity:
    """Of a thin file, or of a Part that is one slice of a fat one."""
    return in_macho(parsed.macho(binary))


def in_elf(file: ELF.Binary) -> Identity:
    note, section = file.get(ELF.Note.TYPE.GNU_BUILD_ID), file.get_section(".gnu_debuglink")
    is_big = file.header.identity_data == ELF.Header.ELF_DATA.MSB
    link = None if section is None else _debug_link(bytes(section.content), is_big)
    return Identity(None if note is None else note.description.hex() or None, link)


def in_pe(file: PE.Binary) -> Identity:
    link, record = None, file.codeview_pdb
    for section in file.sections:
        with contextlib.suppress(UnicodeDecodeError):  # lief's, for a name that is some other
            if section.coff_string is not None and section.coff_string.string == ".gnu_debuglink":
                link = _debug_link(bytes(section.content), False)
    if record is None:
        return Identity(debug_link=link)
    guid = str(uuid.UUID(bytes_le=bytes(record.signature)))
    return Identity(None, link, CodeView(os.fsdecode(record.filename), guid, record.age))


def in_macho(file: MachO.Binary) -> Identity:
    command = file.uuid
    return Identity(uuid=None if command is None else str(uuid.UUID(bytes=bytes(command.uuid))))


def _debug_link(data: bytes, is_big_endian: bool) -> DebugLink | None:
    """A name, padding to four bytes, and the checksum."""
    name = data.partition(b"\0")[0]
    checksum = data[len(name) // 4 * 4 + 4 :][:4]
    if not name or len(checksum) < 4:
        return None
    order = 1 if is_big_endian else -1
    return DebugLink(os.fsdecode(name), int.from_bytes(checksum[::order], "big"))
