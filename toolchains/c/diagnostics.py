"""Reads errors and warnings from the log of gcc, clang and the build tools that run them."""

import itertools
import re

from toolchains.c.linkers import Linker
from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.records import Diagnostic, Severity

# A longer line loses its middle: the place is at its start, and the code at its end.
# A choice: this much of the end holds any [-Wflag] with the words before it.
_LINE_END = 200
# A choice: room for find_package's long advice, but not for a whole log that a message quotes.
_CMAKE_MESSAGE_LINES = 40
_SOURCES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".m", ".mm", ".s", ".S", ".i", ".ii")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".inc", ".inl", ".ipp", ".tcc", ".y", ".l")

_KIND = (
    r"((?:[Ff]atal |internal compiler )?[Ee]rror|ERROR|fatal|sorry, unimplemented"
    r"|[Ww]arning|WARNING|DEPRECATION|note)"
)
_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))?")
_LOCATED = re.compile(rf"([^\s:][^:]*):(\d{{1,9}})(?::(\d{{1,9}}))?: {_KIND}: (.*)")
_UNLOCATED = re.compile(rf"(?:([^\s:]+): )?{_KIND}: (.*)")
_INCLUDED = re.compile(r"(In file included| +) from ([^:]+)(?::\d+)*[:,]$")
_CODE = re.compile(r" \[(-[Wf][^\s\[\]]*)\]$")
_CARET = re.compile(r"[ \t~]*\^[ ~]*$")
_SNIPPET = re.compile(r"\s|\d+ \|")
_FOLDER = re.compile(r"[\w.-]+(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'$")
_MAKE = re.compile(r"(?:[^\s:]*[/-])?g?make(?:\[\d+\])?: (\*\*\* )?(.*)")
_MAKEFILE = re.compile(r"([^\s:][^:]*):(\d{1,9}): \*\*\* (.*)")
_PLACE = re.compile(r"\[?([^\s:]+):(\d{1,9}): (.*)")
_CMAKE = re.compile(
    r"CMake (?:Deprecation )?(Error|Warning)(?: \(dev\))?"
    r"(?: (?:at|in) ([^:]+)(?::(\d{1,9}))?(?: \(\w+\))?)?:(.*)"
)
# An echo only repeats that an inner tool failed. It is reported if nothing else says why.
_ECHOES = (
    *("ld returned ", "linker command failed", "too many errors emitted", "assembler command"),
    *("failed with exit status", "rebuilding 'build.ninja'"),
)
_NOT_RUN = (": not found", ": command not found", "No such file or directory", "Permission denied")


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    lines = [
        line if len(line) <= MAX_LINE_LENGTH + _LINE_END else _shortened(line)
        for line in _ANSI.sub("", text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    ]
    paths = LogPaths(context)
    reader = _Reader(paths)
    resume = 0
    for index, (line, following) in enumerate(itertools.pairwise([*lines, ""])):
        if index < resume or not (":" in line or line.startswith(">>> ")):
            continue
        # clang quotes source as it stands, and only the caret below gives it away.
        if "^" in following and _CARET.match(following):
            continue
        if cmake := _CMAKE.match(line):
            body = _indented(lines, index + 1)
            reader.read_cmake(cmake, body)
            resume = index + 1 + len(body)
        else:
            if place := _LOCATED.match(line):
                paths.prefer_folder_by_quote(place[1], int(place[2]), following)
            reader.read(line)
    return reader.result(context.has_error)


def _shortened(line: str) -> str:
    return f"{line[:MAX_LINE_LENGTH]} ... {line[-_LINE_END:]}"


def _indented(lines: list[str], start: int) -> list[str]:
    end = start
    while end < len(lines) and lines[end][:1] in ("", " "):
        end += 1
    return lines[start:end]


def _severity(kind: str) -> Severity:
    return "warning" if kind.lower() in ("warning", "deprecation") else "error"


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None


def _split_code(message: str) -> tuple[str | None, str]:
    """Gives a warning one code, whether or not -Werror promoted it."""
    if not (match := _CODE.search(message)):
        return None, message
    code = match[1].rpartition(",")[2].replace("-Werror=", "-W").removesuffix("=")
    return code, message[: match.start()]


class _Units:
    """Follows "In file included from" chains to the file that was being compiled."""

    def __init__(self) -> None:
        self._chain: list[str] = []  # outermost first
        self._includers: dict[str, str] = {}
        self._current: str | None = None

    def add(self, file: str, *, is_outer: bool) -> None:
        """clang lists a chain from the outside in, and gcc from the inside out."""
        if is_outer and self._chain:
            self._chain.append(self._chain[0])
            self._chain[0] = file
        else:
            self._chain.append(file)

    def end_compile(self) -> None:
        self._current = None

    def unit_of(self, file: str) -> str | None:
        chain, self._chain = self._chain, []
        outermost = chain[0] if chain else file
        # gcc leaves out a chain, or its outer part, that it has printed before.
        unit = self._includers.get(outermost, outermost)
        if outermost.endswith(_SOURCES) and unit != self._current:
            unit = outermost
        if chain:
            self._includers.update(dict.fromkeys((*chain, file), unit))
        elif unit == file and not file.endswith(_SOURCES + _HEADERS):
            return None
        self._current = unit
        return None if unit.startswith(("/", "<")) else unit


class _Reader:
    """Takes a log line by line."""

    def __init__(self, paths: LogPaths) -> None:
        self._paths = paths
        self._found: list[Diagnostic] = []
        self._not_run: list[Diagnostic] = []  # harmless, unless something then failed
        self._echoes: list[Diagnostic] = []
        self._linker = Linker(paths, self._found)
        self._units = _Units()

    def result(self, has_error: bool) -> list[Diagnostic]:
        if has_error or not self._echoes or any(d.severity == "error" for d in self._found):
            return self._found
        # Later echoes are the outer tools passing the same failure on.
        return self._found + (self._not_run or self._echoes[:1])

    def read(self, line: str) -> None:
        if match := _INCLUDED.match(line):
            if not match[2].startswith("<"):
                self._units.add(self._paths.file(match[2]), is_outer=match[1].isspace())
        elif _SNIPPET.match(line):
            return
        elif match := _FOLDER.match(line):
            self._units.end_compile()
            (self._paths.enter if match[1] == "Entering" else self._paths.leave)(match[2])
        elif self._linker.read(line):
            return
        elif match := _LOCATED.match(line):
            self._read_located(*match.groups())
        elif match := _UNLOCATED.match(line, max(line.find("configure: "), 0)):
            self._read_unlocated(*match.groups())
        else:
            self._read_build_tool(line)

    def read_cmake(self, match: re.Match[str], body: list[str]) -> None:
        kind, path, line, start = match.groups()
        message = " ".join(" ".join((start, *body[:_CMAKE_MESSAGE_LINES])).split())
        self._found.append(self._of_tool(message, path, line, _severity(kind)))

    def _read_located(self, path: str, line: str, column: str | None, kind: str, text: str) -> None:
        file = None if path.startswith(("<", "{")) else self._paths.file(path)
        unit = self._units.unit_of(file or "<none>")
        if kind == "note":
            return
        code, message = _split_code(text)
        place = (_number(line), _number(column) or None) if file else (None, None)
        message = self._paths.without_workspace(message)
        self._found.append(Diagnostic(_severity(kind), file, *place, code, message, unit))

    def _read_unlocated(self, program: str | None, kind: str, text: str) -> None:
        if kind == "note" or (kind == "fatal" and program != "ninja"):  # git, mostly in $(shell)
            return
        if program == "configure" and text.startswith("in ") and text.endswith(":"):
            return
        if any(sign in text for sign in _ECHOES):
            self._echoes.append(self._of_tool(f"{program}: {text}" if program else text))
            return
        code, message = _split_code(text)
        path, line = None, None
        if program == "ninja" and (place := _PLACE.match(message)):
            path, line, message = place.groups()
        elif program and "." in program and self._paths.existing(program):
            path = program
        self._found.append(self._of_tool(message, path, line, _severity(kind))._replace(code=code))

    def _read_build_tool(self, line: str) -> None:
        make = _MAKE.match(line)
        if match := _MAKEFILE.match(line):
            self._found.append(self._of_tool(match[3].removesuffix("  Stop."), match[1], match[2]))
        elif make and make[1]:
            self._read_make_failure(make[2])
        elif line.startswith(("FAILED: ", "ninja: build stopped")):
            self._units.end_compile()
            self._echoes.append(self._of_tool(line))
        elif line.endswith(_NOT_RUN):
            self._not_run.append(self._of_tool(line))

    def _read_make_failure(self, text: str) -> None:
        if text.endswith("Stop.") or text.startswith("No rule"):
            self._found.append(self._of_tool(text.removesuffix("  Stop.")))
        elif text.startswith("[") and "Deleting file" not in text:
            place = _PLACE.match(text)
            path, line, message = (place[1], place[2], f"[{place[3]}") if place else ("", "", text)
            self._echoes.append(self._of_tool(message, path, line))

    def _of_tool(
        self,
        message: str,
        path: str | None = None,
        line: str | None = None,
        severity: Severity = "error",
    ) -> Diagnostic:
        file = self._paths.file(path) if path else None
        message = self._paths.without_workspace(message)
        return Diagnostic(severity, file, _number(line), None, None, message, None)


PARSER = LogParser(diagnostics)
