"""Applies the layers of an image to a folder, by the OCI image specification's layer.md.

Nothing outside the folder is read or changed. Each call gets a path whose folder `resolve` has
worked out, so no link lies on its way, and whatever stood at its end is removed first. Nobody else
writes the folder meanwhile.

The files belong to whoever unpacks them, and the build may be that user or another. So a file's
mode gives everybody the rights that the build's user has by the layer's owner and mode, and what
that user could not open is left empty. The result is the same on every machine.
"""

import errno
import io
import os
import stat
import tarfile
from collections.abc import Callable
from typing import IO, cast

from cachesvc.sandbox.images import Refused, too_large
from cachesvc.sandbox.images.paths import resolve
from cachesvc.sandbox.view import BUILD_ID

# Choices. The largest public images for building have about half as many files.
MOST_ENTRIES = 2_000_000
MOST_DEPTH = 200  # far beyond any node_modules, and within Python's limit on recursion
_MOST_HEADER_BYTES = 1 << 20  # of one entry, with its names and extended attributes
_CHUNK = 1 << 20
_BLOCK = 4096  # what a small file or a folder takes on a usual file system
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_NOT_THE_IMAGES_FAULT = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENOMEM)


class Root:
    """An image's file system in the making: `apply` each layer, lowest first, and `finish`."""

    def __init__(self, folder: str, most_bytes: int, check_cancelled: Callable[[], None]) -> None:
        self._top, self._most_bytes, self._check_cancelled = folder, most_bytes, check_cancelled
        self._bytes = self._entries = 0
        self._folders: dict[str, tuple[int, float]] = {}  # the mode and time that each is to get
        self._resolved: dict[str, str] = {}  # folders that exist, by a layer's name for them
        self._of_layer: set[str] = set()  # what this layer holds, which its whiteouts spare
        self._left_out: set[str] = set()  # devices and pipes
        os.mkdir(folder, 0o700)

    def apply(self, layer: IO[bytes]) -> None:
        """Takes an uncompressed tar stream. Raises Refused, or OSError if the disk fails."""
        self._of_layer, stream, name = set(), _Rationed(layer), ""
        try:
            with tarfile.open(fileobj=stream, mode="r|", tarinfo=_Entry, encoding="utf-8") as tar:
                while entry := tar.next():
                    name = entry.name
                    tar.members.clear()  # type: ignore[attr-defined]
                    self._count(entry.size)
                    stream.ration = entry.size + _MOST_HEADER_BYTES
                    self._take(tar, entry)
        except (OSError, tarfile.TarError, ValueError, OverflowError, EOFError) as error:
            if isinstance(error, OSError) and error.errno in _NOT_THE_IMAGES_FAULT:
                raise
            why = getattr(error, "strerror", None) or error
            raise Refused(f"a layer is unsound at {name[:200]!r} ({why})") from error

    def provide(self, path: str, text: str | None) -> None:
        """Puts an empty folder or a file of that text at a path, whatever the layers had there."""
        folder, _, name = path.rpartition("/")
        place = f"{self._folder(folder)}/{name}"
        self._remove(place)
        if text is None:
            self._make_folder(place)
        else:
            self._write(place, io.BytesIO(text.encode()), 0o644, 0)

    def finish(self) -> None:
        """Until now every folder was open, since a later layer may add to any."""
        self._finish("")

    def _finish(self, folder: str) -> None:
        mode, time = self._folders[folder] if folder else (0o755, 0)
        with os.scandir(self._top + folder) as listed:
            entries = [(f"{folder}/{e.name}", e.is_dir(follow_symlinks=False)) for e in listed]
        for path, is_folder in entries:
            if not mode & stat.S_IXOTH:
                self._remove(path)
            elif is_folder:
                self._finish(path)
        os.utime(self._top + folder, (time, time))
        os.chmod(self._top + folder, mode)

    def _count(self, size: int) -> None:
        self._check_cancelled()
        if size < 0:
            raise ValueError("its size is negative")
        self._entries += 1
        self._bytes += -(-size // _BLOCK) * _BLOCK or _BLOCK
        if self._bytes > self._most_bytes:
            raise too_large(self._most_bytes)
        if self._entries > MOST_ENTRIES:
            raise Refused(f"it has more than {MOST_ENTRIES:,} files")

    def _take(self, tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        above, name = _split(entry.name)
        if not name or f"/{_WHITEOUT}" in f"/{above}":  # the top, or the bookkeeping of aufs
            return
        folder = self._folder(above)
        self._hold(folder)
        if name == _OPAQUE:
            self._remove_lower(folder)
        elif name.startswith(_WHITEOUT):
            if (name := name.removeprefix(_WHITEOUT)) in ("", ".", ".."):
                raise ValueError("this whiteout names no file")
            self._remove_lower(f"{folder}/{name}")
        else:
            self._place(tar, entry, f"{folder}/{name}")
            self._hold(f"{folder}/{name}")

    def _place(self, tar: tarfile.TarFile, entry: tarfile.TarInfo, path: str) -> None:
        place, mode, time = self._top + path, _mode_for_build(entry), entry.mtime
        if entry.isdir():
            if path not in self._folders:
                self._remove(path)
                self._make_folder(path)
            self._folders[path] = mode, min(max(time, 0), 1 << 33)
            return
        self._remove(path)
        if entry.isreg():
            self._write(path, tar.extractfile(entry) if mode else None, mode, time)
        elif entry.issym():
            os.symlink(entry.linkname, place)
            os.utime(place, (time, time), follow_symlinks=False)
        elif entry.islnk() and (other := self._linked(entry)) not in self._left_out:
            os.link(self._top + other, place, follow_symlinks=False)
        else:
            self._left_out.add(path)

    def _linked(self, entry: tarfile.TarInfo) -> str:
        above, name = _split(entry.linkname)
        return f"{resolve(self._top, above)}/{name}"

    def _write(self, path: str, content: IO[bytes] | None, mode: int, time: float) -> None:
        with open(self._top + path, "xb") as file:
            while content and (chunk := content.read(_CHUNK)):
                self._check_cancelled()
                file.write(chunk)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.utime(file.fileno(), (time, time))

    def _folder(self, named: str) -> str:
        """Makes it if need be."""
        if named not in self._resolved:
            path = ""
            for name in resolve(self._top, named).split("/")[1:]:
                path += f"/{name}"
                if path not in self._folders:
                    self._count(0)
                    self._make_folder(path)
            self._resolved[named] = path
        return self._resolved[named]

    def _make_folder(self, path: str) -> None:
        if path.count("/") > MOST_DEPTH:
            raise Refused(f"its folders lie more than {MOST_DEPTH} deep")
        os.mkdir(self._top + path, 0o700)
        self._folders[path] = 0o755, 0

    def _hold(self, path: str) -> None:
        while path not in self._of_layer:
            self._of_layer.add(path)
            path = path.rpartition("/")[0]

    def _remove_lower(self, path: str) -> None:
        if path not in self._of_layer:
            self._remove(path)
        elif not path or path in self._folders:
            for name in os.listdir(self._top + path):
                self._remove_lower(f"{path}/{name}")

    def _remove(self, path: str) -> None:
        self._left_out.discard(path)
        try:
            mode = os.lstat(self._top + path).st_mode
        except FileNotFoundError:
            return
        if not stat.S_ISREG(mode):
            self._resolved.clear()
        if stat.S_ISDIR(mode):
            for name in os.listdir(self._top + path):
                self._remove(f"{path}/{name}")
            os.rmdir(self._top + path)
            self._folders.pop(path, None)
        else:
            os.unlink(self._top + path)


def _split(name: str) -> tuple[str, str]:
    """The folder and the last name. A path that is absolute starts at the image's top too."""
    names = [each for each in name.split("/") if each not in ("", ".")]
    if ".." in names:
        raise ValueError("a path holds `..`")
    return "/".join(names[:-1]), names[-1] if names else ""


def _mode_for_build(entry: tarfile.TarInfo) -> int:
    """With no setuid, setgid or sticky bit. The owner's right to write shows in a copy's mode."""
    shift = 6 if entry.uid == BUILD_ID else 3 if entry.gid == BUILD_ID else 0
    rights = entry.mode >> shift & 0o5
    return rights * 0o111 | entry.mode & 0o200 if rights else 0


class _Entry(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_Entry":
        """Left alone, tarfile takes a garbled header for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise ValueError(f"the next entry is garbled: {error}") from None


class _Rationed(io.BytesIO):
    """Keeps tarfile from reading a header of any size into memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.ration = stream, _MOST_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(cast(int, size))
        self.ration -= len(data)
        if self.ration < 0:
            raise ValueError("the next header is too long")
        return data
