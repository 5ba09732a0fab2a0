"""Turns the paths in a log into the project's, following the build from folder to folder."""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator

from toolchains.log_parser import LogContext

# A choice: room for a long message, while it bounds the time that a pattern can spend on a line.
MAX_LINE_LENGTH = 4000
# A choice: each parallel sub-make holds a folder open, and few builds run more jobs than this.
# The bound keeps each look-up constant.
_MAX_OPEN_FOLDERS = 128
# A choice: the messages about one file come together, so only the last few files are read again.
_CACHED_FILES = 8


class LogPaths:
    """The folders that a build is in, at one point of its log."""

    def __init__(self, context: LogContext) -> None:
        self._workspace = context.workspace
        self._directory = context.directory
        self._exists = functools.cache(context.exists)
        self._lines = functools.lru_cache(_CACHED_FILES)(
            lambda path: context.read(path).split("\n")
        )
        self._open: dict[str, int] = {}  # how often each was entered, the latest last
        self._prefix = re.compile(
            rf"(?:(?<![\w./-])|(?<=-[IL])){re.escape(context.workspace)}(/|(?![\w.-]))"
        )

    def enter(self, folder: str) -> None:
        if (inside := self._inside(self._directory, folder)) is not None:
            self._open[inside] = self._open.pop(inside, 0) + 1

    def leave(self, folder: str) -> None:
        if (inside := self._inside(self._directory, folder)) in self._open:
            self._open[inside] -= 1
            if not self._open[inside]:
                del self._open[inside]

    def prefer_folder_by_quote(self, path: str, number: int, quote: str) -> None:
        """Where several open folders hold a file of this name, the line quoted says which."""
        folders = itertools.islice(reversed(self._open), _MAX_OPEN_FOLDERS)
        files = {folder: self._inside(folder, path) for folder in folders}
        holding = {folder: file for folder, file in files.items() if file and self._exists(file)}
        for folder, file in holding.items() if len(set(holding.values())) > 1 else ():
            line = "".join("".join(self._lines(file)[number - 1 : number]).split())
            if line and "".join(quote.split()).endswith(line):
                self._open[folder] = self._open.pop(folder)
                return

    def existing(self, path: str) -> str | None:
        """The file of the project that a path means, if there is one."""
        return next(filter(self._exists, self._readings(path)), None)

    def file(self, path: str) -> str:
        """As `existing`, else the likeliest path in the project, else the path as printed."""
        return self.existing(path) or next(self._readings(path), posixpath.normpath(path))

    def without_workspace(self, message: str) -> str:
        return self._prefix.sub(lambda match: "" if match[1] else ".", message).strip()

    def _readings(self, path: str) -> Iterator[str]:
        folders = itertools.islice(reversed(self._open), _MAX_OPEN_FOLDERS)
        for folder in itertools.chain(folders, [self._directory]):
            if inside := self._inside(folder, path):
                yield inside
        # A tool may run in a build folder without saying so.
        if path.startswith("../"):
            below = posixpath.normpath(path).rpartition("../")[2]
            if (inside := self._inside(self._directory, below)) and self._exists(inside):
                yield inside

    def _inside(self, folder: str, path: str) -> str | None:
        whole = posixpath.normpath(posixpath.join(self._workspace, folder, path))
        if whole == self._workspace:
            return ""
        prefix = f"{self._workspace}/"
        return whole[len(prefix) :] if whole.startswith(prefix) else None
