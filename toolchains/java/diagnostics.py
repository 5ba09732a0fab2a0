"""Reads errors and warnings from the logs of javac, Maven and Gradle."""

import re
from collections.abc import Iterator

from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.records import Diagnostic, Severity

# javac follows a message with the source, a caret, and then up to three details, such as
# required, found and reason.
_DETAIL_LINES = 5
_CAUSE_LINES = 7  # a choice: Gradle nests one cause on each line, and the first few say enough
_JAVAC = re.compile(r"([^\s:][^:]*\.java):(\d{1,9}): (error|warning): (.*)")
_MAVEN = re.compile(
    r"\[(ERROR|WARNING)\] ([^:]+\.java):\[(\d{1,9})(?:,(\d{1,9}))?\] (?:error: )?(.*)"
)
_KOTLIN = re.compile(r"([ew]): (?:file://)?(/[^:]+\.kts?):(\d{1,9}):(\d{1,9}):? (.*)")
_LINT = re.compile(r"\[([a-z][\w-]*)\] (.*)")
_DETAIL = re.compile(r"(?:\[ERROR\])? +((?:symbol|location|required|found|reason):.*)")
_GOAL = re.compile(r"\[ERROR\] (Failed to execute goal .*?)(?: -> \[Help 1\])?$")
_SCRIPT = re.compile(r"(?:Build file|Settings file|Script) '(.*)' line: (\d{1,9})")
_OWN_MESSAGE = re.compile(
    r"\[(?:ERROR|WARNING|INFO)\]|\s*[^\s:][^:]*\.java:\d+: |[ew]: |error: warnings found and"
)
_SIGNS_OF_USE = (".java:", "[ERROR] ", "* What went wrong:", ".kt:")


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    if not any(mark in text for mark in _SIGNS_OF_USE):
        return []
    lines, paths = [line[:MAX_LINE_LENGTH] for line in text.splitlines()], LogPaths(context)
    # Maven says each error again in its summary.
    found = list({each[:4]: each for each in _compiled(lines, paths)}.values())
    if not any(each.severity == "error" for each in found):
        found += _failures(lines, paths)
    return found


def without_own_messages(text: str) -> str:
    if not any(mark in text for mark in _SIGNS_OF_USE):
        return text
    return "\n".join(
        line for line in text.splitlines() if not _OWN_MESSAGE.match(line[:MAX_LINE_LENGTH])
    )


def _compiled(lines: list[str], paths: LogPaths) -> Iterator[Diagnostic]:
    for index, line in enumerate(lines):
        after = lines[index + 1 : index + 1 + _DETAIL_LINES]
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
        place = paths.file(file), int(number), column
        yield Diagnostic(severity, *place, code, paths.without_workspace(message), None)


def _failures(lines: list[str], paths: LogPaths) -> Iterator[Diagnostic]:
    """The build tool's own account, for a failure that is no compiler's."""
    file, number = None, None
    for index, line in enumerate(lines):
        if match := _GOAL.match(line):
            yield Diagnostic(
                "error", None, None, None, None, paths.without_workspace(match[1]), None
            )
        elif match := _SCRIPT.match(line):
            file, number = paths.file(match[1]), int(match[2])
        elif line == "* What went wrong:":
            said = "\n".join(lines[index + 1 : index + 1 + _CAUSE_LINES]).partition("\n\n")[0]
            message = paths.without_workspace(
                " ".join(word for word in said.split() if word != ">")
            )
            yield Diagnostic("error", file, number, None, None, message, None)
            file, number = None, None


PARSER = LogParser(diagnostics, without_own_messages)
