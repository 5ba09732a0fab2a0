"""Finds where and why a test failed, in what it printed."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from toolchains.records import Sources
from toolchains.testing.records import Case

# A choice: a failure's story is at the end of its output, and patterns must stay quick.
_MOST_TEXT, _LONGEST_LINE = 200_000, 1000
_PLACE = r"(?<![\w./@+-])(?P<file>[\w./@+-]+\.\w+):(?P<line>\d{1,9})"
# Those that give a place and a message together, the most telling first.
_STATEMENTS = (
    rf"{_PLACE}: (?:.*?: )??(?P<message>Assertion .* failed)",  # glibc's assert
    r"(?P<message>Assertion failed: .*) \((?P<file>\S+): \w+: (?P<line>\d{1,9})\)",  # musl's
    rf"panicked at {_PLACE}:\d+:\n(?P<message>.*(?:\n +(?:left|right):.*)*)",
    rf"(?s)panicked at '(?P<message>.{{0,2000}}?)', {_PLACE}",  # before Rust 1.73
    rf"{_PLACE}:(?P<message>[^:\s]+:FAIL\b.*)",  # Unity
    rf"{_PLACE}: Failure\n(?P<message>(?:[^\[\n].*\n?){{1,8}})",  # GoogleTest
    rf"{_PLACE}(?::\d+)?: (?P<message>runtime error: .*)",  # UndefinedBehaviorSanitizer
)
_SANITIZER = r"(?:ERROR|WARNING): (\w+Sanitizer: .*?)(?: on (?:unknown )?address .*| \(pid=.*)?$"
_TRACEBACK = r'File "(?P<file>[^"\n]+)", line (?P<line>\d{1,9})'
_MENTION = rf"{_PLACE}(?::\d+)?(?:: +(?P<message>.*))?"
_GO_NOTE = rb"^\s*(?:defer )?[\w.()]*(?:\.Logf?|\blog\.Print\w*)\("
_SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".cxx", ".sh", ".py", ".test", "")


class Finder(NamedTuple):
    """`directory` is where the command ran. Paths of the workspace come relative to its top."""

    sources: Sources
    directory: str

    def located(self, case: Case) -> Case:
        """With the file as a path from the project's root, or else None."""
        lines = case.text[-_MOST_TEXT:].splitlines()
        text = "\n".join(line[:_LONGEST_LINE] for line in lines)
        if case.file and (file := self._path_of(case.file, case.folder)):
            return case._replace(file=file, message=case.message or _last_line(text))
        if report := re.search(_SANITIZER, text, re.MULTILINE):
            places = self._places(_PLACE, text[report.end() :], case.folder)
            file, line, _ = next(places, (self._namesake(case.name), None, ""))
            return case._replace(file=file, line=line, message=report[1])
        for pattern in _STATEMENTS:
            for file, line, message in self._places(pattern, text, case.folder):
                return case._replace(file=file, line=line, message=" ".join(message.split()))
        innermost = list(self._places(_TRACEBACK, text, case.folder))[-1:]
        mentions = self._places(_MENTION, text, case.folder)
        for file, line, message in innermost or (m for m in mentions if not self._logs(*m[:2])):
            message = case.message or message or _last_line(text)
            return case._replace(file=file, line=line, message=message)
        message = case.message or _last_line(text)
        return case._replace(file=self._namesake(case.name), line=None, message=message)

    def _places(self, pattern: str, text: str, folder: str) -> Iterator[tuple[str, int, str]]:
        known: dict[str, str | None] = {}
        for match in re.finditer(pattern, text):
            if (named := match["file"]) not in known:
                known[named] = self._path_of(named, folder)
            if file := known[named]:
                yield file, int(match["line"]), match.groupdict().get("message") or ""

    def _logs(self, file: str, line: int) -> bool:
        """Go prints a test's notes just as it prints its failures."""
        lines = self.sources.read(file).split(b"\n") if file.endswith(".go") else []
        return bool(re.search(_GO_NOTE, b"".join(lines[line - 1 : line])))

    def _path_of(self, named: str, folder: str) -> str | None:
        """The one source that a path can mean, whichever folder it was printed in."""
        if named.startswith("/"):
            return None
        tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(named))
        found = self.sources.named(posixpath.basename(tail), "")
        found = [path for path in found if f"/{path}".endswith((f"/{tail}", f" {tail}"))]
        near = [p for p in found if folder and f"/{folder}/{tail}".endswith(f"/{p}")]
        near += (p for p in found if folder and f"/{p}".endswith(f"/{folder}/{tail}"))
        near += (p for p in found if p in (posixpath.join(self.directory, tail), tail))
        return max(near, key=len) if near else found[0] if len(found) == 1 else None

    def _namesake(self, name: str) -> str | None:
        """A program that crashed says nothing, but is often named after its source."""
        stem = re.split(r"[/: ]", name)[-1]
        found = (self._path_of(stem + ending, "") for ending in _SOURCE_ENDINGS if stem)
        return next(filter(None, found), None)


def _last_line(text: str) -> str:
    lines = (line.strip() for line in reversed(text.splitlines()))
    return next((line for line in lines if line and not re.match(r"g?make(\[\d+\])?: ", line)), "")
