"""Settle the members of a zip file, and write it anew if one of them changes."""

import base64
import copy
import hashlib
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from analyzers.folder import packing
from analyzers.folder.draft import Draft, Held, Target
from analyzers.folder.mentions import Needed, chunks
from analyzers.folder.seals import SIGNED
from analyzers.reading.binary import Binary
from analyzers.reading.parts import Part

Settle = Callable[[Binary, Target, str], None]

# An APK's signature lies outside its members.
_SIGNATURE = re.compile(
    r"META-INF/[^/]*\.SF|.*/RECORD\.(jws|p7s)|\.signature\.p7s|AndroidManifest\.xml", re.IGNORECASE
)
_RECORD = re.compile(r"[^/]*\.dist-info/RECORD")
_LARGEST_RECORD = 32 << 20  # a choice: some 300,000 files
# The standard library unpacks the other methods with no bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def settle(binary: Binary, target: Target, scratch: packing.Scratch, member: Settle) -> None:
    try:
        archive = zipfile.ZipFile(packing.as_file(binary))
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise Needed(packing.UNREADABLE) from error
    entries = archive.infolist()
    launcher_size = max(0, min((entry.header_offset for entry in entries), default=0))
    # Without its "#!", by which it would be taken for a zip file again.
    member(Part(binary, 2, max(0, launcher_size - 2)), Target(None), "")
    with archive, scratch.file() as changed:
        names = "".join(f"{entry.filename}\n" for entry in entries).encode(errors="replace")
        with scratch.filled([b"\n", names, archive.comment]) as file:
            member(Held(file), Target(None), "")
        places: dict[zipfile.ZipInfo, tuple[int, int]] = {}
        for entry in entries:
            with scratch.filled(_contents(archive, entry)) as file:
                original = Held(file)
                with Draft(original, scratch.file) as draft:
                    member(original, Target(draft), entry.filename)
                    if draft.file is not None:
                        written = draft.written()
                        places[entry] = changed.tell(), written.size
                        for chunk in chunks(written):
                            changed.write(chunk)
        if not places:
            return
        if any(_SIGNATURE.fullmatch(entry.filename) for entry in entries):
            raise Needed(SIGNED)
        if launcher_size or not target.is_whole:
            raise Needed("debug information inside an archive")
        new = {entry: Part(Held(changed), *place) for entry, place in places.items()}
        _write(archive, new, target.writable().blank())


def _contents(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type not in _METHODS:
        raise Needed(packing.UNREADABLE)
    return packing.drained(lambda: archive.open(entry))


def _write(archive: zipfile.ZipFile, new: dict[zipfile.ZipInfo, Part], file: IO[bytes]) -> None:
    """Keep the order, times, modes and methods of the members."""
    with zipfile.ZipFile(file, "w") as written:
        written.comment = archive.comment
        for entry in archive.infolist():
            pieces: Iterable[bytes] = _contents(archive, entry)
            if entry in new:
                pieces = chunks(new[entry])
            elif _RECORD.fullmatch(entry.filename):
                if entry.file_size > _LARGEST_RECORD:
                    raise Needed("debug information under a hash in a wheel's RECORD")
                pieces = [_record(b"".join(pieces), new)]
            with written.open(copy.copy(entry), "w") as stream:
                for piece in pieces:
                    stream.write(piece)


def _record(record: bytes, new: dict[zipfile.ZipInfo, Part]) -> bytes:
    """Bring a wheel's list of hashes up to date."""
    by_name = {entry.filename.encode(): contents for entry, contents in new.items()}
    lines = []
    for line in record.splitlines(keepends=True):
        row = line.rstrip(b"\r\n")
        field, *rest = row.rsplit(b",", 2)
        name = field[1:-1].replace(b'""', b'"') if field.startswith(b'"') else field
        if name in by_name and rest:
            hasher = hashlib.sha256()
            for chunk in chunks(by_name[name]):
                hasher.update(chunk)
            digest = base64.urlsafe_b64encode(hasher.digest()).rstrip(b"=")
            line = b"%s,sha256=%s,%d%s" % (field, digest, by_name[name].size, line[len(row) :])
        lines.append(line)
    return b"".join(lines)
