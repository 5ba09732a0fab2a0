"""Take the steady folder's path out of what a job made, which leaves the container's own paths.

Text loses it. In a compiled file it becomes as many slashes, which lead to the same place.
"""

import contextlib
import mmap
import os
import re
import stat

from analyzers import magic
from analyzers.client import AnalysisFailed
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute import folder_use
from cachesvc.pipeline.execute.folder_use import Use
from cachesvc.sandbox.spec import WORKSPACE

# Formats with no checksum that a loader heeds: ELF, ar, Wasm, PE, and gcov's notes in both orders.
_UNSEALED = (b"\x7fELF", *magic.ARCHIVES, b"\0asm", b"MZ", b"oncg", b"gcno")
_CHUNK = 1 << 20


def use_in(context: Context, top: str, path: str, copy: str, steady: str, seen_at: str) -> Use:
    """As folder_use.use_in, for a build that saw its workspace at `steady` + `seen_at`."""
    place = f"{top}/{path}"
    if folder_use.is_text(place):
        is_erased = _erase(place, copy, steady)
        place = copy if is_erased else place
        use = folder_use.use_of_text(place, path) if seen_at == WORKSPACE else Use(place)
        is_left = os.path.getsize(place) and _holds_in_any_spelling(place, steady)
        return use._replace(erasure="failed" if is_left else "text" if is_erased else "")
    folder, padded = steady + seen_at, f"{copy}.padded"
    use = folder_use.use_of_binary(context, top, path, copy, folder)
    use = use._replace(needed_for=use.needed_for.replace(steady, ""))
    if not use.needed_for:
        return use
    with open(place, "rb") as file:
        is_unsealed = file.read(8).startswith(_UNSEALED)
    if is_unsealed and _erase(place, padded, steady):
        try:
            with contextlib.suppress(AnalysisFailed):
                left, is_rewritten = context.analyzer.settle_folder(padded, folder, top, copy)
                if not is_rewritten:
                    os.replace(padded, copy)
                return Use(copy, False, use.needed_for, "failed" if left else "padded")
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(padded)
    return use._replace(erasure="failed")


def from_all_below(top: str, steady: str) -> None:
    """For fetched dependencies, which later jobs see in any folder or sandbox."""
    for above, folders, files in os.walk(top):
        for place in (f"{above}/{name}" for name in (*folders, *files)):
            status = os.lstat(place)
            if stat.S_ISLNK(status.st_mode):
                if (target := os.readlink(place)).startswith(steady + "/"):
                    os.unlink(place)
                    os.symlink(target[len(steady) :], place)
            elif stat.S_ISREG(status.st_mode) and os.access(place, os.R_OK):
                with open(place, "rb") as file:
                    is_unsealed = file.read(8).startswith(_UNSEALED)
                copy = f"{top}.erased"
                if (is_unsealed or folder_use.is_text(place)) and _erase(place, copy, steady):
                    os.chmod(copy, stat.S_IMODE(status.st_mode))
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
                    os.replace(copy, place)


def is_in_name(path: str, steady: str) -> bool:
    """Tools name files after absolute paths, as gcov does."""
    return bool(steady and re.search(_any_spelling(steady), os.fsencode(path)))


def _holds_in_any_spelling(place: str, steady: str) -> bool:
    with open(place, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return re.search(_any_spelling(steady), data) is not None


def _any_spelling(steady: str) -> bytes:
    """Its last names, with what an escape or an identifier may have for a slash between them."""
    names = (re.escape(os.fsencode(name)) for name in steady.split("/")[-3:])
    return rb"(?:[\W_]{1,4}|%2[Ff]|\\u002[Ff]|&#x?\w+;)".join(names)


def _erase(place: str, copy: str, steady: str) -> bool:
    """Writes the copy only if there is something to take out."""
    if not os.path.getsize(place):
        return False
    sought = os.fsencode(steady) + b"/"
    with open(place, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data.find(sought) < 0:
            return False
        slashes, start = b"/" * (len(sought) if data.find(b"\0", 0) >= 0 else 1), 0
        with open(copy, "wb") as target:
            while start < len(data):
                found = data.find(sought, start, start + _CHUNK + len(sought))
                end = found if found >= 0 else start + _CHUNK
                target.write(data[start:end] + (slashes if found >= 0 else b""))
                start = end + (len(sought) if found >= 0 else 0)
    return True
