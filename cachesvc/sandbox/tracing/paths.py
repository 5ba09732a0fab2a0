"""Resolves paths in a container as its kernel does, one name at a time."""

import errno
import os
from stat import S_IFIFO, S_ISDIR, S_ISLNK

from cachesvc.sandbox.tracing.names import Names
from cachesvc.sandbox.tracing.record import IncompleteTrace
from cachesvc.sandbox.tracing.syscalls import FOLLOW, MOST_LINKS, NAME
from cachesvc.sandbox.tracing.tasks import Task

# What a walk finds, in place of a file's mode.
ABSENT = 0  # its folder is there, so it can be made
UNREACHABLE = -1  # a folder on the way is missing
REFUSED = -2  # the call fails here: a loop, a closed folder, a file with a slash after it
NAMELESS = -3  # a descriptor of something that is in no folder
ALIAS = -4  # only during a walk: the name stands for another path, though it is no link

READ_ONLY, WRITABLE, VIRTUAL = range(3)

_LONGEST_NAME = 255  # NAME_MAX of linux/limits.h
_FOLDER = 0o040755
_LINK = 0o120777
_OWN_ENTRIES = (b"/proc/self", b"/proc/thread-self")
# A logged call has no thread to ask. A link may still lead it to these, which name no new file.
_ANYONES_ENTRIES = {
    **dict.fromkeys((b"/proc/self", b"/proc/self/fd"), _FOLDER),
    **{b"/proc/self/" + name: S_IFIFO for name in (b"fd/0", b"fd/1", b"fd/2", b"mounts")},
}

Found = tuple[bytes, int]  # a path and its mode


class View:
    """The file system of one step. Inside this class the root folder is the empty path."""

    def __init__(
        self, root: int, task: Task | None, mounts: list[tuple[bytes, bool]], names: Names
    ) -> None:
        self.root, self.usual_name = root, names.usual
        self.traversed: list[Found] = []  # the links and the folders left by "..", of the last walk
        self.is_stable = True  # whether the last walk would go the same way at any time
        self._fixed: dict[bytes, tuple[int, bytes]] = {}
        self._lay_out([])
        real = {path: self.walk(task, b"", path, FOLLOW)[0] for path, _ in mounts}
        # A read-only mount with a link on its way must not make the link's target read-only.
        self._lay_out([(real[path], rw) for path, rw in mounts if rw or real[path] == path])

    def _lay_out(self, mounts: list[tuple[bytes, bool]]) -> None:
        areas = dict.fromkeys((b"/proc/", b"/sys/", b"/dev/"), VIRTUAL)
        areas |= {path + b"/": WRITABLE if rw else READ_ONLY for path, rw in mounts}
        self._areas = sorted(areas.items(), reverse=True)  # a mount before those above it
        self._changing = tuple(top for top, kind in self._areas if kind != READ_ONLY)
        # Where the folders of absolute paths have led, for good, and what lay on the way.
        self._folders: dict[bytes, tuple[bytes, tuple[Found, ...]]] = {}
        # No step can move a folder that leads to a mount: see layout._pins.
        self._fixed = {
            path[:n]: (_FOLDER, b"")
            for path, _ in mounts
            for n in range(1, len(path))
            if path[n : n + 1] == b"/"
        }
        self._fixed |= {path: self._lstat(path) for path, _ in mounts}

    def shortcuts(self) -> bytes:
        """Where the library may mark a call. Empty for everywhere."""
        return b""

    def area(self, path: bytes) -> tuple[bytes, int]:
        """The mount that holds the path, and its kind."""
        path += b"/"
        if path.startswith(self._changing):
            for area in self._areas:
                if path.startswith(area[0]):
                    return area
        return b"/", READ_ONLY

    def walk(
        self, task: Task | None, start: bytes, raw: bytes, last_link: int, top: bytes = b""
    ) -> tuple[bytes, int]:
        """Where `raw` leads from the folder `start`, and the mode of what is there."""
        self.traversed, self.is_stable = [], True
        here = top if raw[:1] == b"/" else start.rstrip(b"/")
        folder, _, last = raw.rpartition(b"/")
        plain = raw[:1] == b"/" and bool(last) and not top
        if plain and folder in self._folders:
            here, traversed = self._folders[folder]
            self.traversed, names, plain = [*traversed], [last], False
        else:
            names = _names(raw.rstrip(b"/") if last_link == NAME else raw)
        mode, links, fixed = _FOLDER, 0, self._fixed
        while names:
            name = names.pop()
            if plain and not names:
                plain = False
                if self.is_stable:
                    self._folders[folder] = here, tuple(self.traversed)
            if name == b"..":
                self.traversed.append((here or b"/", _FOLDER))
                here = here if here == top else here[: here.rfind(b"/")]
            if name in (b".", b".."):
                mode = _FOLDER
                continue
            if len(name) > _LONGEST_NAME:
                return here or b"/", REFUSED
            path = here + b"/" + name
            mode, target = fixed.get(path) or self._look_up(task, path)
            if mode == ALIAS:
                names += _names(target)
                here, mode = b"", _FOLDER
            elif target and (names or last_link == FOLLOW):
                self.traversed.append((path, mode))
                links += 1
                if links > MOST_LINKS:
                    return path, REFUSED
                if path.startswith(b"/proc/") and self.is_nameless(target):
                    return path, NAMELESS
                names += _names(target)
                here, mode = top if target[:1] == b"/" else here, _FOLDER
            elif names and (mode <= 0 or not S_ISDIR(mode)):
                return self._unreachable(path, mode, names)
            else:
                here = path
        return here or b"/", mode

    def _unreachable(self, path: bytes, mode: int, names: list[bytes]) -> tuple[bytes, int]:
        sought = path
        for name in reversed(names):
            if name == b".." or len(name) > _LONGEST_NAME:
                break
            if name != b".":
                sought += b"/" + name
        if mode == REFUSED or (mode != ABSENT and sought == path):
            return path, REFUSED
        if mode != ABSENT:
            self.traversed.append((path, mode))
        return sought, UNREACHABLE

    def _look_up(self, task: Task | None, path: bytes) -> tuple[int, bytes]:
        if self.area(path)[1] == READ_ONLY:
            found = self._fixed[path] = self._lstat(path)
            return found
        self.is_stable = False
        if task is None:
            if path in _ANYONES_ENTRIES:
                return _ANYONES_ENTRIES[path], b""
            if path.startswith(_OWN_ENTRIES):
                raise IncompleteTrace(f"a link led a program to {os.fsdecode(path)}")
        elif path in _OWN_ENTRIES:
            process, thread = task.inner_ids()
            return _LINK, process if path == b"/proc/self" else process + b"/task/" + thread
        return self._lstat(path)

    def _lstat(self, path: bytes) -> tuple[int, bytes]:
        """The mode of a path that has no link on the way, and its target if it is one itself."""
        try:
            mode = os.lstat(path[1:], dir_fd=self.root).st_mode
            return mode, os.readlink(path[1:], dir_fd=self.root) if S_ISLNK(mode) else b""
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESRCH):
                return ABSENT, b""
            if error.errno == errno.EINVAL:  # no longer a link
                return self._lstat(path)
            if error.errno == errno.EACCES and self.area(path)[1] == READ_ONLY:
                return REFUSED, b""
            # The build may still get there, from a folder that it has open.
            raise IncompleteTrace(
                f"cannot examine {os.fsdecode(path[:200])!r}: {error.strerror}"
            ) from None

    def is_nameless(self, target: bytes) -> bool:
        """Whether what /proc shows for a descriptor is a file that has been unlinked."""
        return target.endswith(b" (deleted)") and self._lstat(target)[0] == ABSENT

    def mode(self, path: bytes) -> int:
        return self._lstat(path)[0] if path != b"/" else _FOLDER

    def open(self, path: bytes) -> int:
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
        return os.open(path[1:], flags, dir_fd=self.root)


def _names(raw: bytes) -> list[bytes]:
    """The names of a path, last first. A trailing slash asks for a folder, as "/." does."""
    names = [name for name in raw.split(b"/") if name]
    if raw[-1:] == b"/":
        names.append(b".")
    names.reverse()
    return names
