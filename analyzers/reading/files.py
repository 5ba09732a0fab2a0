"""See the host's files with a build's other outputs laid over them, and remember libraries."""

import os
import stat
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from analyzers.inspection import Surroundings
from analyzers.reading.binary import Binary, Damage

_T = TypeVar("_T")
# A choice, meant to lie far above any real program, so that a garbled one ends with a reason.
_MOST_LIBRARIES = 5000
# A choice: a hundred paths to try for each of those libraries.
_MOST_PROBES = 500_000
# Parsed files. A choice: the outputs of a build share libraries, but the worker's memory is
# limited.
_MOST_REMEMBERED = 512
_MOST_LINKS = 40  # on the way to one file, as in Linux


class File(NamedTuple):
    path: str  # as the loader would name it
    stored_at: str
    stamp: tuple[int, ...]
    is_output: bool

    @property
    def identity(self) -> object:
        """Equal for two names of one file."""
        return self.stamp[:2]

    def parsed(self, reader: Callable[[Binary], _T]) -> _T | None:
        """What `reader` makes of the file, or None if it is damaged or cannot be read."""
        result: _T | None = _parsed(reader, self.stored_at, self.stamp)
        return result


@lru_cache(maxsize=_MOST_REMEMBERED)
def _parsed(reader: Callable[[Binary], Any], path: str, _stamp: tuple[int, ...]) -> Any:
    try:
        with open(path, "rb") as file:
            return reader(Binary(file))
    except (Damage, OSError):
        return None


class Files:
    """The files that one Artifact's loader would see. A `sysroot` takes the host's place."""

    def __init__(self, path: str, surroundings: Surroundings, sysroot: str | None = None) -> None:
        self._sysroot = sysroot
        self.toolchain_folders = surroundings.library_folders
        self._outputs = surroundings.files
        self._listings: dict[str, dict[str, str]] = {}
        self._probes = 0
        self._shows = surroundings.shows
        place = surroundings.place
        self.artifact = File(place, path, stamp_of(path) or (), place in self._outputs)
        # Loaders follow the links to a program before they take its folder.
        self.origin = os.path.dirname(place if self.artifact.is_output else os.path.realpath(place))

    def find(self, path: str, *, is_shipped: bool = False) -> File | None:
        """Find a regular file. A relative path counts from the Artifact's folder.

        One that `is_shipped` with the Artifact lies beside it, whatever the sysroot.
        """
        self._probes += 1
        if self._probes > _MOST_PROBES:
            raise OSError(f"its libraries take more than {_MOST_PROBES} tries to find")
        path = os.path.join(self.origin, path)
        plain = "/" + os.path.normpath(path).lstrip("/")
        is_output = plain in self._outputs
        sysroot = None if is_output or is_shipped else self._sysroot
        stored_at = _within(sysroot, path) if sysroot else self._outputs.get(plain, path)
        stamp = stamp_of(stored_at)
        if stamp is None:
            return None
        if not (is_output or self._shows(os.path.realpath(stored_at))):
            return None
        if not (is_output or sysroot) and plain != path and stamp_of(plain) != stamp:
            # ".." follows a link
            plain = os.path.realpath(path)
        return File(plain, stored_at, stamp, is_output)

    def find_in_any_case(self, folder: str, name: str) -> File | None:
        if folder not in self._listings:
            names = [*listing(folder), *self._output_names.get(folder, ())]
            self._listings[folder] = {each.lower(): each for each in names}
        spelled = self._listings[folder].get(name.lower())
        return self.find(os.path.join(folder, spelled)) if spelled else None

    def output_folders(self) -> list[str]:
        return sorted(self._output_names)

    def other_outputs(self) -> list[File]:
        found = (self.find(path) for path in self._outputs)
        return [file for file in found if file and file.identity != self.artifact.identity]

    @cached_property
    def _output_names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for path in self._outputs:
            names.setdefault(os.path.dirname(path), []).append(os.path.basename(path))
        return names


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def check_library_count(libraries: int) -> None:
    if libraries > _MOST_LIBRARIES:
        raise OSError(f"it needs more than {_MOST_LIBRARIES} libraries")


def _within(root: str, path: str) -> str:
    """Where a path leads for a process whose root folder is `root`, or "" if its links loop."""
    done: list[str] = []
    waiting, links = path.split("/")[::-1], 0
    while waiting:
        name = waiting.pop()
        if name == "..":
            del done[-1:]
        elif name not in ("", "."):
            whole = os.path.join(root, *done, name)
            if not os.path.islink(whole):
                done.append(name)
                continue
            if (links := links + 1) > _MOST_LINKS:
                return ""
            target = os.readlink(whole)
            done = [] if target.startswith("/") else done
            waiting += target.split("/")[::-1]
    return os.path.join(root, *done)


def stamp_of(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(found.st_mode):  # opening a named pipe would block
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
