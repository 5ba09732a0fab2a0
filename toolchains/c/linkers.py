"""Reads the messages of GNU ld, gold and lld."""

import posixpath
import re

from toolchains.log_paths import LogPaths
from toolchains.records import Diagnostic, Severity

_MAX_LINE_DIGITS = 9  # a choice, as in the patterns for compilers: more is no line number
_PROGRAM = re.compile(r"(?:[^\s:]*[/-])?ld(?:\.bfd|\.gold|\.lld)?(?:-\d+)?: ")
_ABOUT_SYMBOL = re.compile(
    r": (?:error: )?(undefined reference to |multiple definition of |relocation truncated )"
)
_LLD_PLACE = re.compile(r">>> (?:referenced by|defined at) (?:[^(]* \(([^()]*)\)$|(.*))")
_CMAKE_OBJECT = re.compile(r"CMakeFiles/[^/]*\.dir/")
_FOLLOW_UPS = ("previous definition here", "more undefined references to", "NOTE: ", "note: ")
_SUMMARIES = ("final link failed: bad value", "error adding symbols: DSO missing")


class Linker:
    """Remembers the object last named, since without -g ld gives only a source's base name."""

    def __init__(self, paths: LogPaths, found: list[Diagnostic]) -> None:
        self._paths = paths
        self._found = found
        self._object = ""
        self._last = -1

    def read(self, line: str) -> bool:
        """Whether the line was a linker's."""
        if line.startswith(">>> "):
            if place := _LLD_PLACE.match(line):
                self._place_last(place[1] or place[2] or "")
            return True
        program = _PROGRAM.match(line)
        text = line[program.end() :] if program else line
        if ": in function " in text and text.endswith(":"):
            self._object = text.partition(": in function ")[0]
        elif about := _ABOUT_SYMBOL.search(text):
            where = text[: about.start()].removeprefix("error: ")
            self._add("error", text[about.start(1) :], where)
        elif not program and ":(." not in text.partition(": ")[0]:
            return False
        elif "warning: " in text:
            where, _, message = text.partition("warning: ")
            self._add("warning", message, where.removesuffix(": "))
        elif text.startswith(("skipping incompatible", "mode ", "total time")):
            self._add("warning", text, "")
        elif not any(sign in text for sign in (*_FOLLOW_UPS, *_SUMMARIES)):
            self._add("error", text.removeprefix("fatal ").removeprefix("error: "), "")
        return True

    def _add(self, severity: Severity, message: str, where: str) -> None:
        file, line = self._source(where)
        self._last = len(self._found)
        message = self._paths.without_workspace(message)
        self._found.append(Diagnostic(severity, file, line, None, None, message, None))

    def _place_last(self, where: str) -> None:
        if self._last >= 0 and self._found[self._last].file is None:
            file, line = self._source(where)
            self._found[self._last] = self._found[self._last]._replace(file=file, line=line)

    def _source(self, where: str) -> tuple[str | None, int | None]:
        """The source and line in a place like "a.o:a.c:(.text+0x5)" or "/src/a.c:3"."""
        parts = where.split(":", 4)[:4]
        for part, following in zip(parts, (*parts[1:], ""), strict=True):
            if part.endswith((".o", ".obj", ".o)")):
                self._object = part
            elif "." in part and not part.startswith("(") and (file := self._find(part)):
                is_line = following.isdecimal() and len(following) <= _MAX_LINE_DIGITS
                return file, int(following) if is_line else None
        return None, None

    def _find(self, name: str) -> str | None:
        """Tries the places that Make, CMake and Meson derive an object's path from."""
        folder, base = posixpath.split(self._object)
        guesses = [name]
        if "/" not in name:
            beside = _CMAKE_OBJECT.sub("", f"{folder}/").removesuffix(".libs/")
            guesses.insert(0, posixpath.join(beside, name) if folder else name)
            if folder.endswith(".p") and name in base:
                below = base.rpartition(name)[0].replace("_", "/")
                guesses.insert(0, posixpath.join(posixpath.dirname(folder), below, name))
        return next(filter(None, map(self._paths.existing, guesses)), None)
