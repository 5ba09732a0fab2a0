"""Reads errors and warnings from the logs of javac, Maven and Gradle."""

import re
from collections.abc import Iterator

from toolchains.places import Places
from toolchains.records import Diagnostic, Origin, Severity

_LONGEST = 4000
_JAVAC = re.compile(r"([^\s:][^:]*\.java):(\d{1,9}): (error|warning): (.*)")
_MAVEN = re.compile(
    r"\[(ERROR|WARNING)\] ([^:]+\.java):\[(\d{1,9})(?:,(\d{1,9}))?\] (?:error: )?(.*)"
)
_KOTLIN = re.compile(r"([ew]): (?:file://)?(/[^:]+\.kts?):(\d{1,9}):(\d{1,9}):? (.*)")
_LINT = re.compile(r"\[([a-z][\w-]*)\] (.*)")
_DETAIL = re.compile(r"(?:\[ERROR\])? +((?:symbol|location|required|found|reason):.*)")
_GOAL = re.compile(r"\[ERROR\] (Failed to execute goal .*?)(?: -> \[Help 1\])?$")
_SCRIPT = re.compile(r"(?:Build file|Settings file|Script) '(.*)' line: (\d{1,9})")
_OWN = re.compile(
    r"\[(?:ERROR|WARNING|INFO)\]|\s*[^\s:][^:]*\.java:\d+: |[ew]: |error: warnings found and"
)
_MARKS = (".java:", "[ERROR] ", "* What went wrong:", ".kt:")


def diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    if not any(mark in text for mark in _MARKS):
        return []
    lines, places = [line[:_LONGEST] for line in text.splitlines()], Places(origin)
    # Maven says each error again in its summary.
    found = list({each[:4]: each for each in _compiled(lines, places)}.values())
    if not any(each.severity == "error" for each in found):
        found += _failures(lines, places)
    return found


def without_own(text: str) -> str:
    if not any(mark in text for mark in _MARKS):
        return text
    return "\n".join(line for line in text.splitlines() if not _OWN.match(line[:_LONGEST]))


def _compiled(lines: list[str], places: Places) -> Iterator[Diagnostic]:
    for index, line in enumerate(lines):
        after = lines[index + 1 : index + 6]
        if match := _JAVAC.match(line):
            file, number, kind, message = match.groups()
            caret = "".join(after[1:2])
            column = len(caret) if caret.strip() == "^" else None
            after = after[2:]
        elif match := _MAVEN.match(line):
            kind, file, number, digits, message = match.groups()
            column = int(digits) if digits else None
        elif match := _KOTLIN.match(line):
            kind, file, number, digits, message = match.groups()
            column = int(digits)
        else:
            continue
        code = None
        if lint := _LINT.match(message):
            code, message = lint.groups()
        for detail in map(_DETAIL.match, after):
            if not detail:
                break
            message += f"; {' '.join(detail[1].split())}"
        severity: Severity = "error" if kind[0] in "eE" else "warning"
        place = places.file(file), int(number), column
        yield Diagnostic(severity, *place, code, places.plain(message), None)


def _failures(lines: list[str], places: Places) -> Iterator[Diagnostic]:
    """The build tool's own account, for a failure that is no compiler's."""
    file, number = None, None
    for index, line in enumerate(lines):
        if match := _GOAL.match(line):
            yield Diagnostic("error", None, None, None, None, places.plain(match[1]), None)
        elif match := _SCRIPT.match(line):
            file, number = places.file(match[1]), int(match[2])
        elif line == "* What went wrong:":
            said = "\n".join(lines[index + 1 : index + 8]).partition("\n\n")[0]
            message = places.plain(" ".join(word for word in said.split() if word != ">"))
            yield Diagnostic("error", file, number, None, None, message, None)
            file, number = None, None
