"""Reads a build backend's exceptions, Cython's errors and missing wheels from pip's log."""

import re
from collections.abc import Iterator

from toolchains.places import Places
from toolchains.records import Diagnostic, Origin

_MARKS = ("Installing build dependencies", "Preparing metadata (", "* Getting build dependencies")
_RELAYED = re.compile(r" *(?:Running command |╰─> )")
_OWN = re.compile(
    r" *(?:error: subprocess-exited|error: metadata-generation|error: [Cc]ommand '|note: Th"
    r"|ERROR: |WARNING: |DEPRECATION: |error: failed-wheel|warning: no )"
)
_FRAME = re.compile(r' *File "([^"]+)", line (\d{1,9})')
_RAISED = re.compile(r" *(?:\w+\.)*([A-Z]\w*)(?:: (.*))?$")
_CYTHON = re.compile(r" *(warning: )?([^\s:][^:]*\.(?:pyx|pxd|pxi)):(\d{1,9}):(\d{1,9}): (.*)")
_MISSING = re.compile(r" *ERROR: No matching distribution found for (.*)")
_LONGEST = 4000


def diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    if not any(mark in text for mark in _MARKS):
        return []
    places = Places(origin)
    lines = [line[:_LONGEST] for line in text.splitlines()]
    has_failed = "did not run successfully" in text or "ERROR" in text
    found = list(_exceptions(lines, places)) if has_failed else []
    for line in lines:
        if match := _CYTHON.match(line):
            place = places.file(match[2]), int(match[3]), int(match[4]) + 1
            found.append(
                Diagnostic("warning" if match[1] else "error", *place, None, match[5], None)
            )
        elif match := _MISSING.match(line):
            message = f"{match[1]} was not fetched. Add it to build-system.requires."
            file = places.known("pyproject.toml")
            found.append(Diagnostic("error", file, None, None, None, message, None))
    return found


def without_own(text: str) -> str:
    """pip indents what it relays, which would make a compiler's errors pass for quoted source."""
    if not any(mark in text for mark in _MARKS):
        return text
    kept, indent = [], ""
    for line in text.splitlines():
        if _RELAYED.match(line):
            indent = " " * (6 if line.lstrip()[0] == "╰" else line.index("R"))
        if not _OWN.match(line) and not _CYTHON.match(line[:_LONGEST]):
            kept.append(line.removeprefix(indent))
    return "\n".join(kept)


def _exceptions(lines: list[str], places: Places) -> Iterator[Diagnostic]:
    """Each is placed at its innermost frame within the project."""
    file, number, depth = None, None, None
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if frame := _FRAME.match(line):
            depth = indent
            # setuptools runs setup.py as a string.
            if known := places.known("setup.py" if frame[1] == "<string>" else frame[1]):
                file, number = known, int(frame[2])
        elif depth is not None and indent < depth:
            if raised := _RAISED.match(line):
                message = places.plain(raised[2] or raised[1])
                yield Diagnostic("error", file, number, None, raised[1], message, None)
            file, number, depth = None, None, None
