"""Measure, replace and remove files of the store, and say why one cannot be used."""

import contextlib
import errno
import os
import stat

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import digest_of

BLOCK = 4096  # the default of ext4, XFS, Btrfs and NTFS
_STAT_BLOCK = 512  # the unit of st_blocks, given in inode(7)
_NEARLY_FULL = 16 << 20  # a choice: more than one commit of the index writes


def blocks(size: int) -> int:
    """What a file of this size takes on a usual file system."""
    return -(-size // BLOCK) * BLOCK


def usage(path: str) -> int:
    """The bytes that `du` would count. What vanishes meanwhile counts for nothing."""
    total, pending = 0, [path]
    while pending:
        current = pending.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(current)
            total += (
                status.st_blocks * _STAT_BLOCK if os.name == "posix" else blocks(status.st_size)
            )
            if stat.S_ISDIR(status.st_mode):
                pending += (f"{current}/{name}" for name in os.listdir(current))
    return total


def unusable(message: str, path: str) -> CachesvcError:
    """Adds the cause, as far as the disk shows it. LMDB reports a full one as an I/O error."""
    import shutil

    hint = "Point CACHESVC_DIR at a folder that you can write, on a local disk."
    with contextlib.suppress(OSError):
        if shutil.disk_usage(nearest_existing(path)).free < _NEARLY_FULL:
            message, hint = f"{message} Its disk is full.", "Free some space."
    return CachesvcError("store_unusable", message, hint=hint, fixable=False)


def nearest_existing(path: str) -> str:
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def write_whole(path: str, data: bytes) -> None:
    """Readers see the old content or the new. The caller holds the lock on `path`."""
    with open(path + ".new", "wb") as file:
        file.write(data)
    os.replace(path + ".new", path)


def write_checked(path: str, data: bytes) -> None:
    write_whole(path, digest_of(data).encode() + b"\n" + data)


def read_checked(path: str) -> bytes | None:
    """None if the file is missing, or does not match the Digest on its first line."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        checksum, _, data = file.read().partition(b"\n")
        if checksum == digest_of(data).encode():
            return data
    return None


def move_folder(old: str, new: str) -> bool:
    """False for a folder that came with a container's image, which overlayfs does not rename."""
    try:
        os.rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def remove(path: str) -> None:
    """Remove whatever a build left, however deep or locked. Links are never followed."""
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
    except (FileNotFoundError, NotADirectoryError):
        return
    # Each folder is lifted to the top before it is emptied, so no path grows past PATH_MAX.
    os.chmod(path, 0o700)
    pending, lifted = [path], 0
    tag = os.urandom(4).hex()
    while pending:
        folder = pending.pop()
        with os.scandir(folder) as listed:
            entries = list(listed)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                lifted += 1
                os.chmod(entry.path, 0o700)
                if move_folder(entry.path, f"{path}/{tag}{lifted}"):
                    pending.append(f"{path}/{tag}{lifted}")
                else:
                    remove(entry.path)
            else:
                os.unlink(entry.path)
        if folder != path:
            os.rmdir(folder)
    os.rmdir(path)
