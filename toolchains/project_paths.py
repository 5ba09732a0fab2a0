"""Works with paths from a project's root, where the root itself is ""."""

import posixpath
from collections.abc import Iterator


def upwards(folder: str) -> Iterator[str]:
    """A folder of the project, and each above it up to the root."""
    yield folder
    while folder:
        folder = folder.rpartition("/")[0]
        yield folder


def join_path(folder: str, path: str) -> str:
    whole = posixpath.normpath(posixpath.join(folder, path))
    return "" if whole == "." else whole


def join_within_root(folder: str, path: str) -> str:
    """As `join_path`, but the root stands for /, so the result never leaves the project."""
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")
