"""Reads and writes a job's writable folders from the host, by the container's paths.

The build runs meanwhile, and the supervisor may be root. So whatever is read or written is opened
with openat2, which refuses every link on the way.
"""

import ctypes
import os
import stat
import struct
import time

from blake3 import blake3

from cachesvc.sandbox.steps.states import FRESH, NOTHING, State
from cachesvc.sandbox.tracing.names import Names

_OPENAT2 = 437  # the same on every CPU
_NO_SYMLINKS, _BENEATH = 0x04, 0x08  # RESOLVE_* of linux/openat2.h
_CHUNK = 1 << 20  # blake3 is at its full speed well below this
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
# The kernel's coarse clock, which dates files, ticks every 10 ms at worst.
_TICK_NS = 10_000_000
_NAP_SECONDS = 0.0005  # a choice, well below the usual tick of 4 ms

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_long


class Unavailable(Exception):
    """No sound copy of some content is at hand."""


class Files:
    """`spool` is a private folder on the same file system. Copies are put in its `kept/`."""

    def __init__(
        self,
        areas: dict[str, str],
        spool: str,
        blobs: str,
        owner: tuple[int, int] | None,
        emptied_ns: int,
        names: Names,
    ) -> None:
        """`areas` has the host's folder for each writable one of the container."""
        self._names = names
        self._areas = [
            (target, target + "/", source, os.open(source, os.O_PATH | os.O_DIRECTORY))
            for target, source in sorted(areas.items(), reverse=True)
        ]
        self._prefixes = tuple(prefix for _, prefix, _, _ in self._areas)
        self._spool, self._owner, self._fresh_from = spool, owner, emptied_ns - _TICK_NS
        self._sources = (f"{spool}/kept", f"{spool}/parked", blobs)
        for folder in self._sources[:2]:
            os.makedirs(folder, 0o700, exist_ok=True)
        self._probe = os.open(f"{spool}/clock", os.O_WRONLY | os.O_CREAT, 0o600)
        self._latest_time = self._passed_time = self._temporaries = 0
        self._kept: set[str] = set()

    def status(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self._on_host(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def state(self, path: str, status: os.stat_result | None) -> State:
        """With a file's Digest left unknown."""
        if status is None:
            return NOTHING
        mode, moment = status.st_mode, status.st_mtime_ns
        if stat.S_ISLNK(mode):
            return mode, 0, os.readlink(self._on_host(path)), FRESH
        if self._fresh_from <= moment <= time.time_ns() + _TICK_NS:
            moment = FRESH
        return mode, status.st_size if stat.S_ISREG(mode) else 0, "", moment

    def names(self, path: str) -> dict[str, int]:
        folder = self.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(folder) as listed:
                return {entry.name: _kind(entry) for entry in listed}
        finally:
            os.close(folder)

    def open(self, path: str, flags: int = _READ) -> int:
        for target, prefix, _, root in self._areas:
            if path.startswith(prefix) or path == target:
                return open_beneath(root, path[len(prefix) :] or ".", flags)
        raise FileNotFoundError(path)

    def is_writable(self, path: str) -> bool:
        return self.usual_name(path).startswith(self._prefixes)

    def usual_name(self, path: str) -> str:
        """For a path that /proc shows, which is as the job sees it."""
        return os.fsdecode(self._names.usual(os.fsencode(path)))

    def name_as_seen(self, path: str) -> str:
        return os.fsdecode(self._names.seen(os.fsencode(path)))

    def has_kept(self, digest: str) -> bool:
        return digest in self._kept

    def keep(self, descriptor: int, start: int, digest: str) -> bool:
        """Copies the rest of a file to `kept/`. False if it no longer has that Digest."""
        if digest not in self._kept:
            copy = self._temporary()
            if _copied(descriptor, start, copy) != digest:
                os.unlink(copy)
                return False
            os.rename(copy, f"{self._sources[0]}/{digest}")
            self._kept.add(digest)
        return True

    def keep_bytes(self, chunks: list[bytes], digest: str) -> None:
        if digest not in self._kept:
            with open(f"{self._sources[0]}/{digest}", "wb") as file:
                file.writelines(chunks)
            self._kept.add(digest)

    def fetch(self, digest: str, size: int) -> str:
        """A verified private copy of some content, for `put` to use up."""
        copy = self._temporary()
        if not size:
            os.close(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600))
            return copy
        for folder in self._sources if digest.isalnum() else ():
            try:
                source = os.open(f"{folder}/{digest}", _READ | os.O_NOFOLLOW)
            except OSError:
                continue
            try:
                if _copied(source, 0, copy) == digest:
                    return copy
                os.unlink(copy)
            finally:
                os.close(source)
        raise Unavailable(digest)

    def scratch_file(self, size: int) -> int:
        """Opens a new file to write, which no path of the container leads to."""
        file = os.open(self._temporary(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        os.ftruncate(file, size)
        return file

    def put(self, path: str, state: State, copy: str | None, *, in_place: bool = False) -> None:
        """Makes a file from `copy`, a link or a folder, where nothing or a file is.

        A folder stays open to its owner until `finish_folder`.
        """
        mode, _, content, moment = state
        above, _, name = path.rpartition("/")
        folder = self.open(above, os.O_PATH | os.O_DIRECTORY)
        try:
            if stat.S_ISDIR(mode):
                os.mkdir(name, 0o700, dir_fd=folder)
            elif stat.S_ISLNK(mode):
                os.symlink(content, name, dir_fd=folder)
            elif copy and in_place:
                self._overwrite(path, copy, mode, moment)
            elif copy:
                self._describe(copy, mode, moment)
                os.rename(copy, name, dst_dir_fd=folder)
            if self._owner and not stat.S_ISREG(mode):
                os.chown(name, *self._owner, dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(folder)

    def finish_folder(self, path: str, mode: int, moment: int | None) -> None:
        folder = self.open(path, os.O_PATH | os.O_DIRECTORY)
        try:
            os.chmod(f"/proc/self/fd/{folder}", stat.S_IMODE(mode))
            if moment not in (None, FRESH):
                os.utime(f"/proc/self/fd/{folder}", ns=(moment or 0,) * 2)
        finally:
            os.close(folder)

    def remove(self, path: str, mode: int, park_as: str = "") -> None:
        """A file that is parked under its Digest can be put back later."""
        above, _, name = path.rpartition("/")
        folder = self.open(above, os.O_PATH | os.O_DIRECTORY)
        try:
            if stat.S_ISDIR(mode):
                os.rmdir(name, dir_fd=folder)
            elif park_as:
                os.rename(name, parked := f"{self._sources[1]}/{park_as}", src_dir_fd=folder)
                if os.path.samestat(os.lstat(parked), os.lstat(name, dir_fd=folder)):
                    os.unlink(name, dir_fd=folder)  # rename leaves two links to one file alone
            else:
                os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            return
        finally:
            os.close(folder)

    def fresh_times(self, ranks: list[int]) -> list[int]:
        """Times in that order, which are later than all that were given out before."""
        first = max(time.time_ns(), self._latest_time + 1)
        self._latest_time = first + max(ranks, default=0)
        return [first + rank for rank in ranks]

    def wait_for_clock(self) -> None:
        """Returns once a file that the build writes is newer than all that `put` has dated.

        `put` uses the fine clock, so that its files are newer than all before them.
        """
        if self._passed_time == self._latest_time:
            return
        self._passed_time = self._latest_time
        give_up = time.monotonic_ns() + 2 * _TICK_NS  # for a file system that keeps no fractions
        while True:
            for _ in range(2):  # from Linux 6.13, a time that was asked for is followed by a finer
                os.utime(self._probe)
                if os.fstat(self._probe).st_mtime_ns > self._latest_time:
                    return
            if time.monotonic_ns() > give_up:
                return
            time.sleep(_NAP_SECONDS)

    def _overwrite(self, path: str, copy: str, mode: int, moment: int) -> None:
        """Whoever has the file open goes on seeing it."""
        handle = self.open(path, os.O_PATH)
        try:
            place = f"/proc/self/fd/{handle}"
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise FileNotFoundError(path)
            os.chmod(place, 0o600)
            with open(copy, "rb") as source, open(place, "wb") as target:
                while chunk := source.read(_CHUNK):
                    target.write(chunk)
            self._describe(place, mode, moment)
        finally:
            os.close(handle)
        os.unlink(copy)

    def _describe(self, place: str, mode: int, moment: int) -> None:
        if self._owner:
            os.chown(place, *self._owner)
        os.chmod(place, stat.S_IMODE(mode))
        if moment == FRESH:
            (moment,) = self.fresh_times([0])
        os.utime(place, ns=(moment, moment))

    def _on_host(self, path: str) -> str:
        for target, prefix, source, _ in self._areas:
            if path.startswith(prefix) or path == target:
                return source + path[len(target) :]
        raise FileNotFoundError(path)

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"{self._spool}/{os.getpid()}-{self._temporaries}"


def open_beneath(folder: int, path: str, flags: int) -> int:
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _NO_SYMLINKS | _BENEATH)
    descriptor: int = _syscall(_OPENAT2, folder, os.fsencode(path), how, len(how))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return descriptor


def digest_from(descriptor: int, start: int = 0) -> str:
    hasher = blake3()
    while chunk := os.pread(descriptor, _CHUNK if start else 1 << 16, start):
        hasher.update(chunk)
        start += len(chunk)
    return hasher.hexdigest()


def _copied(source: int, start: int, path: str) -> str:
    """Gives the Digest of the bytes that were written."""
    hasher, size = blake3(), min(_CHUNK, os.fstat(source).st_size + 1)
    with open(path, "xb") as target:
        while chunk := os.pread(source, size, start):
            hasher.update(chunk)
            target.write(chunk)
            start += len(chunk)
    return hasher.hexdigest()


def _kind(entry: "os.DirEntry[str]") -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir(follow_symlinks=False) else stat.S_IFREG
