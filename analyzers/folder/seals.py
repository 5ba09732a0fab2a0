"""Keep true what vouches for a rewritten file's bytes, or refuse the rewrite."""

import os
import struct
import zlib

from analyzers.folder import layouts
from analyzers.folder.draft import Target
from analyzers.folder.layouts import Layout, Region
from analyzers.folder.mentions import Needed, chunks
from analyzers.formats import opened
from analyzers.macho import tables as macho
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part

SIGNED = "debug information under a signature"

# What a whole program is called when it is kept as the debug file of its stripped copy.
_DEBUG_FILES = (".debug", ".dbg", ".sym", ".syms", ".full", ".unstripped")
_CRC_POLYNOMIAL = 0xEDB88320
_PE_CHECKSUM_AT = 88  # from the PE signature
# As in cs_blobs.h of Apple's xnu.
_SIGNATURE, _CODE_DIRECTORY, _AD_HOC = 0xFADE0CC0, 0xFADE0C02, 0x2
_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
_MOST_BLOBS, _PAGE_BITS = 64, range(9, 21)  # choices, well around those of any signature


def repair(original: Binary, layout: Layout, target: Target, name: str) -> None:
    if layout.is_signed:
        raise Needed(SIGNED)
    written = Part(target.writable().written(), target.offset, original.size)
    if layout.format == "pe":
        _sum_pe(written, target)
    elif layout.format == "macho":
        try:
            _sign_macho(written, target)
        except Damage as damage:
            raise Needed(SIGNED) from damage
    if layout.format in ("elf", "pe") and _keeps_crc(layout, name):
        if not target.is_whole:
            raise Needed("a debug file inside an archive")
        target.write(original.size, _crc_ending(_crc(written), _crc(original)))


def check_debug_link(binary: Binary, region: Region, path: str) -> None:
    """Refuse a program whose debug file would be rewritten as if nothing held its checksum."""
    name = os.path.basename(region.of(binary).string(0, region.size, "the debug link"))
    for folder in ("", ".debug"):
        try:
            with opened(os.path.join(os.path.dirname(path), folder, name)) as linked:
                layout = layouts.read(linked, Part(linked, 0, linked.size).head())
        except OSError:
            continue
        if any(each.role == "debug" for each in layout.regions) and not _keeps_crc(layout, name):
            raise Needed(f"the checksum of the debug file {name[:100]}")


def _keeps_crc(layout: Layout, name: str) -> bool:
    """Tell whether a program's .gnu_debuglink is likely to hold the CRC of this file."""
    return layout.is_debug_only or name.endswith(_DEBUG_FILES)


def _crc(binary: Binary) -> int:
    crc = 0
    for chunk in chunks(binary):
        crc = zlib.crc32(chunk, crc)
    return crc


def _crc_ending(crc: int, wanted: int) -> bytes:
    """Return the four bytes that take a CRC-32 to the wanted one, by running it backwards."""
    state = wanted ^ 0xFFFFFFFF
    for _ in range(32):
        state = (state ^ _CRC_POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1
    return struct.pack("<I", state ^ crc ^ 0xFFFFFFFF)


def _sum_pe(written: Binary, target: Target) -> None:
    at = written.record("<I", 60, "the DOS header")[0] + _PE_CHECKSUM_AT
    if written.record("<I", at, "the optional header") == (0,):
        return
    target.write(at, bytes(4))
    # Adding 16-bit words with their carries is taking the remainder by 0xFFFF.
    total = sum(int.from_bytes(chunk, "little") % 0xFFFF for chunk in chunks(written))
    target.write(at, struct.pack("<I", ((total % 0xFFFF or 0xFFFF) + written.size) & 0xFFFFFFFF))


def _sign_macho(written: Binary, target: Target) -> None:
    """Hash the pages again. That is all of an ad hoc signature, which linkers give for arm64."""
    import hashlib

    if not (command := macho.image(written).command(macho.CODE_SIGNATURE)):
        return
    start, what = command.fields("I")[0], "the signature"
    mark, count = written.record(">I4xI", start, what)
    if mark != _SIGNATURE or count > _MOST_BLOBS:
        raise Needed(SIGNED)
    for (offset,) in written.table(">4xI", start + 12, count, what):
        at = start + offset
        if written.record(">I", at, what) != (_CODE_DIRECTORY,):
            continue
        flags, hashes_at, pages, end, size, kind, bits = written.record(">12x2I8x2I2BxB", at, what)
        is_known = kind in _HASHES and bits in _PAGE_BITS and pages == -(-end >> bits)
        if not flags & _AD_HOC or not is_known or end > start:
            raise Needed(SIGNED)
        written.require(at + hashes_at, pages * size, what)
        for page in range(pages):
            data = written.read(page << bits, min(1 << bits, end - (page << bits)), what)
            digest = hashlib.new(_HASHES[kind], data).digest()
            target.write(at + hashes_at + page * size, digest[:size])
