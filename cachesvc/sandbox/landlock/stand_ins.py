"""Makes a call in a build's place.

The build may change links meanwhile, and the supervisor has more rights. So a file or folder is
first opened with O_PATH, the kernel is asked which one that is, and the call goes to that.
"""

import ctypes
import errno
import os
import stat
import struct

from cachesvc.sandbox.landlock import kernel
from cachesvc.sandbox.tracing import syscalls
from cachesvc.sandbox.tracing.syscalls import AT_REMOVEDIR, CWD, INT, PATH_MAX
from cachesvc.sandbox.tracing.tasks import ADDRESS, Task

_STAT_BYTES = {"x86_64": 144, "aarch64": 128}  # struct stat of asm/stat.h
_STATX_BYTES, _STATFS_BYTES = 256, 120  # linux/stat.h and asm-generic/statfs.h

# The calls that `perform` knows.
PERFORMED = frozenset(
    "stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat "  # noqa: SIM905
    "mkdir mkdirat symlink symlinkat unlink unlinkat rmdir".split()
)


class Handle:
    """What is at a path that has no link on the way. Raises OSError if that is no longer so."""

    def __init__(self, path: bytes, *, is_descriptor: bool = False) -> None:
        self.number = os.open(path, os.O_PATH | (0 if is_descriptor else os.O_NOFOLLOW))
        self.own_path = b"/proc/self/fd/%d" % self.number
        self.path = os.readlink(self.own_path)
        if self.path != path and not is_descriptor:
            os.close(self.number)
            raise OSError(errno.ENOENT, "it was replaced")

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.number)


class Named(Handle):
    """The folder of a path. `own_path` is for a call that follows no link at its end."""

    def __init__(self, path: bytes) -> None:
        folder, _, name = path.rpartition(b"/")
        super().__init__(folder or b"/")
        self.own_path += b"/" + (name or b".")


class StandIns:
    """`rest` has a call's arguments that follow its path or descriptor."""

    def __init__(self, machine: str) -> None:
        self._numbers, self._stat_bytes = syscalls.numbers(machine), _STAT_BYTES[machine]

    def perform(self, task: Task, name: str, path: bytes, rest: tuple[int, ...], first: int) -> int:
        """`path` is where the call leads. `first` is its first argument."""
        if name.startswith("readlink"):
            with Named(path) as link:
                return write(task, rest[0], os.readlink(link.own_path)[: rest[1] & INT])
        if syscalls.ONE_PATH[name][2] == "look":
            with Handle(path) as file:
                return self._look(task, name, file.own_path, rest)
        with Named(path) as file:
            if name.startswith("mkdir"):
                os.mkdir(file.own_path, rest[0] & 0o7777 & ~_umask(task))
            elif name.startswith("symlink"):
                os.symlink(task.text(first)[:PATH_MAX], file.own_path)
            elif name == "rmdir" or (name == "unlinkat" and rest[0] & AT_REMOVEDIR):
                os.rmdir(file.own_path)
            else:
                os.unlink(file.own_path)
        return 0

    def _look(self, task: Task, name: str, path: bytes, rest: tuple[int, ...]) -> int:
        if "access" in name:
            return kernel.call(self._numbers["faccessat"], CWD, path, rest[0] & 7)
        size = {"statx": _STATX_BYTES, "statfs": _STATFS_BYTES}.get(name, self._stat_bytes)
        found = ctypes.create_string_buffer(size)
        if name == "statx":
            kernel.call(self._numbers[name], CWD, path, 0, rest[1] & INT, found)
        elif name == "statfs":
            kernel.call(self._numbers[name], path, found)
        else:
            kernel.call(self._numbers["newfstatat"], CWD, path, found, 0)
        write(task, rest[2 if name == "statx" else 0], found.raw)
        return 0

    def open(self, task: Task, path: bytes, flags: int, mode: int) -> int:
        """Never waits, even if a named pipe has taken the file's place."""
        added = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        # A descriptor with O_PATH cannot be handed over.
        flags = flags & (os.O_DIRECTORY | os.O_CLOEXEC) if flags & os.O_PATH else flags & INT
        with Named(path) as file:
            opened = os.open(file.own_path, flags | added, mode & 0o7777 & ~_umask(task))
        os.set_blocking(opened, not flags & os.O_NONBLOCK)
        return opened

    def modify(self, task: Task, name: str, file: Handle, rest: tuple[int, ...]) -> None:
        """Changes a file's mode, size or times. Its owner stays, as the build has but one user."""
        if "chmod" in name:
            if stat.S_ISLNK(os.fstat(file.number).st_mode):
                raise OSError(errno.EOPNOTSUPP, "a link has no mode")
            os.chmod(file.own_path, rest[0] & 0o7777)
        elif "chown" in name:
            own = (os.geteuid(), os.getegid())
            is_other = any(n & INT not in (INT, mine) for n, mine in zip(rest, own, strict=False))
            if is_other and own[0]:  # tar expects that root can give a file away
                raise OSError(errno.EPERM, "another owner")
        elif name == "truncate":
            kernel.call(self._numbers[name], file.own_path, rest[0])
        elif "time" in name:
            kernel.call(self._numbers["utimensat"], CWD, file.own_path, _times(task, name, rest), 0)
        else:
            raise OSError(errno.EOPNOTSUPP, "extended attributes")

    def move(self, name: str, old: bytes, new: bytes, flags: int) -> None:
        """A rename or a hard link."""
        with Named(old) as source, Named(new) as target:
            number = self._numbers["linkat" if name.startswith("link") else "renameat2"]
            kernel.call(number, CWD, source.own_path, CWD, target.own_path, flags)


def _times(task: Task, name: str, rest: tuple[int, ...]) -> bytes | None:
    """As utimensat takes them."""
    if not rest[0]:
        return None
    if name == "utime":
        accessed, modified = struct.unpack("qq", task.read(rest[0], 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    a, b, c, d = struct.unpack("4q", task.read(rest[0], 32))
    scale = 1 if name == "utimensat" else 1000
    return struct.pack("4q", a, b * scale, c, d * scale)


def _umask(task: Task) -> int:
    """The supervisor's own is 0."""
    return int(task.status(b"Umask")[0][0], 8)


def write(task: Task, address: int, data: bytes) -> int:
    try:
        return os.pwrite(task.memory, data, address & ADDRESS)
    except OSError:
        raise OSError(errno.EFAULT, "a bad address") from None
