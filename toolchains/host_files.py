"""Reads the host's small files, such as a user's settings. An unreadable one is empty."""

import os

# A choice: one page holds a pyvenv.cfg, a JDK's release file or a version's name.
_START_BYTES = 4096
# A choice: far more than any file of settings, yet little to hold in memory.
_MAX_SETTINGS_BYTES = 1 << 20


def read_start(path: str, size: int = _START_BYTES) -> str:
    """The start of a regular file, or "" if there is none to read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(size))
    except OSError:
        return ""


def read_settings(path: str) -> str:
    return read_start(path, _MAX_SETTINGS_BYTES)


def read_version_file(folder: str, name: str, root: str) -> str:
    """A file that chooses a tool's version. The project's own may not be a link that leaves it."""
    path = f"{folder}/{name}"
    leaves = folder == root and os.path.islink(path) and not is_within(os.path.realpath(path), root)
    return "" if leaves else read_start(path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
