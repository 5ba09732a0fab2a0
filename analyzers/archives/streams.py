"""Walk through the members of a zip file, a tarball or a Debian package."""

import bz2
import gzip
import io
import lzma
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, Literal, NamedTuple, cast

from analyzers import magic
from analyzers.archives import ar, tar
from analyzers.archives.member import CHUNK, Member
from analyzers.archives.zip import has_directory, stated_entries
from analyzers.contents import MOST_MEMBERS
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What the standard library raises for a garbled archive. zipfile has RuntimeError for encryption
# and for methods that it lacks, and ValueError for a name or an offset that makes no sense.
GARBLED = (
    *(Damage, EOFError, OSError, OverflowError, RuntimeError, ValueError),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError),
)
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_LONGEST_LINK = 4096  # Linux's PATH_MAX


class Walk(NamedTuple):
    format: Literal["zip", "tar", "deb"]
    members: Iterator[Member]  # raises one of GARBLED


def walk(binary: Binary) -> Walk | None:
    """None if it is no such archive."""
    whole = Part(binary, 0, binary.size)
    head = whole.head()
    if head.startswith(magic.ZIP) or (head.startswith(b"#!") and has_directory(binary)):
        return Walk("zip", _of_zip(whole))
    if head.startswith(magic.ARCHIVES[0] + b"debian-binary"):
        return Walk("deb", _of_deb(binary))
    try:
        is_tar = tar.has_header(_inflated(whole).read(tar.BLOCK))
    except GARBLED:
        return None
    return Walk("tar", tar.members(_inflated(whole))) if is_tar else None


def _of_zip(part: Part) -> Iterator[Member]:
    if stated_entries(part) > MOST_MEMBERS:  # before zipfile takes seconds to list them
        raise Damage(f"it has more than {MOST_MEMBERS:,} members")
    with zipfile.ZipFile(_file(part)) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith("/"):
                yield Member(entry.filename)
            elif stat.S_ISLNK(entry.external_attr >> 16):
                with archive.open(entry) as link:
                    target = link.read(_LONGEST_LINK).decode(errors="surrogateescape")
                yield Member(entry.filename, link=target)
            else:
                yield Member(entry.filename, entry.file_size, partial(_unzipped, archive, entry))


def _unzipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as file:  # which gives no more than the stated size
        yield file.read(magic.HEAD)
        yield from iter(partial(file.read, CHUNK), b"")


def _of_deb(binary: Binary) -> Iterator[Member]:
    data = next((each for each in ar.members(binary) if each.name.startswith("data.tar")), None)
    if data is None:
        raise Damage("it has no data.tar")
    yield from tar.members(_inflated(Part(binary, data.offset, data.size)))


def _inflated(part: Part) -> IO[bytes]:
    head, file = part.head(), _file(part)
    if tar.has_header(head):  # its first name may start as a compressor's mark does
        return file
    opener = next((each for mark, each in _DECOMPRESSORS.items() if head.startswith(mark)), None)
    return opener(file) if opener else file


def _file(part: Part) -> IO[bytes]:
    return cast(IO[bytes], io.BufferedReader(_Window(part), 1 << 16))


class _Window(io.RawIOBase):
    """A Part as a file, for the standard library."""

    def __init__(self, part: Part) -> None:
        self._part, self._at = part, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, self._part.size)[whence]
        if at < 0:
            raise OSError("an offset lies before its start")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._part.size - self._at))
        buffer[:size] = self._part.read(self._at, size, "the archive")
        self._at += size
        return size
