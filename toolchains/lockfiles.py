"""Reads a build's lockfiles, each by its own ecosystem."""

import posixpath
from collections.abc import Iterator, Mapping
from importlib import import_module

from toolchains.ecosystems import ECOSYSTEMS
from toolchains.locked import Lock


def locks_among(files: Mapping[str, bytes]) -> Iterator[tuple[str, Lock | str]]:
    """Each lockfile of those that `lockfiles_of` named, with its packages or what is wrong."""
    texts = {path: data.decode("utf-8-sig", "replace") for path, data in files.items()}
    for path in sorted(texts):
        for each in ECOSYSTEMS:
            if posixpath.basename(path) in each.lockfiles.names:
                yield path, _read(each.name, path, texts)


def _read(ecosystem: str, path: str, texts: Mapping[str, str]) -> Lock | str:
    """The readers take a file's form for granted. No error is quoted: it might hold a password."""
    reader = import_module(f"toolchains.{ecosystem}.lockfiles")
    try:
        lock: Lock = reader.read(path, texts)
        if all(each.name.strip("/ ") and each.version.isprintable() for each in lock.values()):
            return lock
    except NotImplementedError as error:
        return str(error)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return "it is not in the form that its tool writes"
