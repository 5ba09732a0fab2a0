"""Reads a build's lockfiles, each by its own ecosystem."""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping
from importlib import import_module

from toolchains.ecosystems import ECOSYSTEMS
from toolchains.locked import Lock

_MALFORMED = "it is not in the form that its tool writes"
_NAME = r"[@\w][\w.~+/()!*'-]*"  # which no URL fits


def locks_among(files: Mapping[str, bytes]) -> Iterator[tuple[str, Lock | str]]:
    """Each lockfile of those that `lockfiles_of` named, with its packages or what is wrong."""
    texts = {
        path: io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
        for path, data in files.items()
    }
    for path in sorted(texts):
        for each in ECOSYSTEMS:
            if posixpath.basename(path) in each.lockfiles.names:
                yield path, _read(each.name, path, texts)


def _read(ecosystem: str, path: str, texts: Mapping[str, str]) -> Lock | str:
    """The readers take a file's form for granted. No error is quoted: it might hold a password."""
    if "\0" in texts[path]:
        return "it is not UTF-8"
    reader = import_module(f"toolchains.{ecosystem}.lockfiles")
    try:
        lock: Lock = reader.read(path, texts)
        if all(
            re.fullmatch(_NAME, each.name) and each.version.isprintable() for each in lock.values()
        ):
            return lock
    except NotImplementedError as error:
        return str(error)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if line := re.search(r"\bline \d+", str(error.__cause__ or error)):
            return f"{_MALFORMED}, near {line[0]}"
    return _MALFORMED
