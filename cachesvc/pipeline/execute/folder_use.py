"""Find where an output speaks of the folder that it was built in, and what must follow from that.

In text, restore puts the checkout's path in its place. In debug information it becomes a relative
path. As the name of a compiled source it is harmless. Anywhere else, it binds the build.
"""

import mmap
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from analyzers.client import AnalysisFailed
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.placement import FOLDER_IN_TEXT
from cachesvc.pipeline.resolve.scan import looks_compiled
from cachesvc.sandbox.spec import WORKSPACE

_FOLDER = WORKSPACE.encode()
NAME_IN_TEXT = rb"(?<![A-Za-z0-9/-])workspace(?![A-Za-z0-9])"
_SHORT_BYTES = 16 << 10  # a choice: a longer text may well have the word from a package
_TEXT_HEAD = 8000  # as git does, a file with no NUL among this many bytes is taken for text
_MOST_TEXT_BYTES = 256 << 20  # a choice: restore holds it in memory, twice
# A bundle may hold a route of that name, from a package that is no source.
_WEB = (".js", ".mjs", ".cjs", ".html", ".css", ".map")


class Use(NamedTuple):
    stored: str  # the file to store: the output itself, or a copy
    is_located: bool = False  # restore must put the checkout's path into its text
    needed_for: str = ""  # what binds the build to its place
    erasure: str = ""  # how Landlock's steady folder was taken out: "text", "padded" or "failed"


def use_in(context: Context, top: str, path: str, copy: str) -> Use:
    """For the output at `path` in the workspace `top`. It may write the file `copy`."""
    place = f"{top}/{path}"
    if is_text(place):
        return use_of_text(place, path)
    return use_of_binary(context, top, path, copy, WORKSPACE)


def is_text(place: str) -> bool:
    with open(place, "rb") as file:
        return b"\0" not in file.read(_TEXT_HEAD)


def use_of_text(place: str, path: str) -> Use:
    if not (size := os.path.getsize(place)):
        return Use(place)
    with open(place, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data.find(_FOLDER) < 0 or not re.search(FOLDER_IN_TEXT, data):
            return Use(place)
        if size > _MOST_TEXT_BYTES or path.endswith(_WEB) or data.find(b"\0", 0) >= 0:
            return Use(place, needed_for=f"the path in {path}")
    return Use(place, is_located=True)


def use_of_binary(context: Context, top: str, path: str, copy: str, folder: str) -> Use:
    place = f"{top}/{path}"
    try:
        needed_for, is_rewritten = context.analyzer.settle_folder(place, folder, top, copy)
    except AnalysisFailed:
        return Use(place, needed_for=f"{path} could not be searched for it")
    return Use(copy if is_rewritten else place, False, needed_for and f"{needed_for} in {path}")


def is_named_in(top: str, path: str) -> bool:
    """Whether a short text has the folder's bare name, as `$(notdir $(CURDIR))` gives it."""
    place = f"{top}/{path}"
    is_short = os.path.getsize(place) <= _SHORT_BYTES and not path.endswith(_WEB)
    return is_short and holds(top, [path], NAME_IN_TEXT) and not looks_compiled(place)


def holds(top: str, paths: Iterable[str], pattern: bytes) -> bool:
    """For a pattern of the folder. If a source holds it, an output may have it from there."""
    for place in (f"{top}/{path}" for path in paths):
        if os.path.isfile(place) and not os.path.islink(place) and os.path.getsize(place):
            with (
                open(place, "rb") as file,
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
            ):
                if data.find(_FOLDER[1:]) >= 0 and re.search(pattern, data):
                    return True
    return False
