"""Reads a build backend's exceptions, Cython's errors and missing wheels from pip's log."""

import re
from collections.abc import Iterator

from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.records import Diagnostic

_SIGNS_OF_USE = (
    "Installing build dependencies",
    "Preparing metadata (",
    "* Getting build dependencies",
)
_RELAYED = re.compile(r" *(?:Running command |╰─> )")
_OWN_MESSAGE = re.compile(
    r" *(?:error: subprocess-exited|error: metadata-generation|error: [Cc]ommand '|note: Th"
    r"|ERROR: |WARNING: |DEPRECATION: |error: failed-wheel|warning: no )"
)
_FRAME = re.compile(r' *File "([^"]+)", line (\d{1,9})')
_RAISED = re.compile(r" *(?:\w+\.)*([A-Z]\w*)(?:: (.*))?$")
_CYTHON = re.compile(r" *(warning: )?([^\s:][^:]*\.(?:pyx|pxd|pxi)):(\d{1,9}):(\d{1,9}): (.*)")
_MISSING = re.compile(r" *ERROR: No matching distribution found for (.*)")


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    if not any(mark in text for mark in _SIGNS_OF_USE):
        return []
    paths = LogPaths(context)
    lines = [line[:MAX_LINE_LENGTH] for line in text.splitlines()]
    has_failed = "did not run successfully" in text or "ERROR" in text
    found = list(_exceptions(lines, paths)) if has_failed else []
    for line in lines:
        if match := _CYTHON.match(line):
            place = paths.file(match[2]), int(match[3]), int(match[4]) + 1
            found.append(
                Diagnostic("warning" if match[1] else "error", *place, None, match[5], None)
            )
        elif match := _MISSING.match(line):
            message = f"{match[1]} was not fetched. Add it to build-system.requires."
            file = paths.existing("pyproject.toml")
            found.append(Diagnostic("error", file, None, None, None, message, None))
    return found


def missing_wheels(text: str) -> list[str]:
    return [match[1].strip() for line in text.splitlines() if (match := _MISSING.match(line))]


def without_own_messages(text: str) -> str:
    """pip indents what it relays, which would make a compiler's errors pass for quoted source."""
    if not any(mark in text for mark in _SIGNS_OF_USE):
        return text
    kept, indent = [], ""
    for line in text.splitlines():
        if _RELAYED.match(line):
            indent = " " * (6 if line.lstrip()[0] == "╰" else line.index("R"))
        if not _OWN_MESSAGE.match(line) and not _CYTHON.match(line[:MAX_LINE_LENGTH]):
            kept.append(line.removeprefix(indent))
    return "\n".join(kept)


def _exceptions(lines: list[str], paths: LogPaths) -> Iterator[Diagnostic]:
    """Each is placed at its innermost frame within the project."""
    file, number, depth = None, None, None
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if frame := _FRAME.match(line):
            depth = indent
            # setuptools runs setup.py as a string.
            if known := paths.existing("setup.py" if frame[1] == "<string>" else frame[1]):
                file, number = known, int(frame[2])
        elif depth is not None and indent < depth:
            if raised := _RAISED.match(line):
                message = paths.without_workspace(raised[2] or raised[1])
                yield Diagnostic("error", file, number, None, raised[1], message, None)
            file, number, depth = None, None, None


PARSER = LogParser(diagnostics, without_own_messages)
