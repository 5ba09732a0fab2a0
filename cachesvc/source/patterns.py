"""Patterns in the syntax of .gitignore, matched one folder at a time.

Going down a folder consumes one segment of each pattern, so a name is tested only against the
patterns that can still match it, and no pattern can make matching slow.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

_ANY_DEPTH = "**"
_PIECE = r"\\.|\[(?>[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]|."
_CLASS_PIECE = r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?"
_NAMED_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_CACHE_SIZE = 4096  # a choice: ample for a checkout's patterns, and a bound for a resident process


class Pattern(NamedTuple):
    segments: tuple[str, ...]
    negated: bool
    folders_only: bool


def parse(lines: Iterable[str]) -> tuple[Pattern, ...]:
    patterns = []
    for raw in lines:
        line = raw.rstrip(" ")
        if line != raw and (len(line) - len(line.rstrip("\\"))) % 2:
            line += " "
        if not line or line.startswith("#"):
            continue
        text = line.removeprefix("!").removesuffix("/")
        segments = [
            _ANY_DEPTH if len(segment) > 1 and not segment.strip("*") else segment
            for segment in text.replace("\\/", "/").removeprefix("/").split("/")
        ]
        if "/" not in text:
            segments = [_ANY_DEPTH, "*" if segments == [_ANY_DEPTH] else text]
        if segments[-1] == _ANY_DEPTH:
            segments.append("*")
        patterns.append(Pattern(tuple(segments), line.startswith("!"), line.endswith("/")))
    return tuple(patterns)


def parse_file(data: bytes) -> tuple[Pattern, ...]:
    text = os.fsdecode(data).removeprefix("\ufeff")
    return parse(line.removesuffix("\r") for line in text.split("\n"))


class Rules:
    """The patterns in force in one folder. Equal patterns share one instance: see `rules`."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self.patterns = patterns
        steps = [(p, _without_any_depth(p.segments)) for p in patterns]
        self._final = [(rest[0], p) for p, rest in reversed(steps) if len(rest) == 1]
        self._steps = steps
        self._differs_inside = any(len(rest) > 1 or len(p.segments) == 1 for p, rest in steps)
        last = [segment for segment, _ in self._final]
        self._names = frozenset(filter(_is_literal, last))
        self._endings = tuple(s[1:] for s in last if _is_ending(s))
        others = [_regex(s) for s in last if not _is_literal(s) and not _is_ending(s)]
        self._others = re.compile("|".join(others), re.DOTALL).fullmatch if others else None

    def matches(self, name: str, is_folder: bool) -> bool:
        """Whether the last pattern that fits this name selects it."""
        if (
            name in self._names
            or name.endswith(self._endings)
            or (self._others and self._others(name))
        ):
            for segment, pattern in self._final:
                if (is_folder or not pattern.folders_only) and _matcher(segment)(name):
                    return not pattern.negated
        return False

    def enter(self, name: str) -> "Rules":
        """The Rules inside the folder of this name."""
        if not self._differs_inside:
            return self
        inside = []
        for pattern, rest in self._steps:
            if pattern.segments[0] == _ANY_DEPTH:
                inside.append(pattern)
            if len(rest) > 1 and _matcher(rest[0])(name):
                inside.append(pattern._replace(segments=rest[1:]))
        # Of equal patterns only the last can decide.
        return rules(tuple(reversed(dict.fromkeys(reversed(inside)))))

    def covers(self, path: str) -> bool:
        """Whether the file at a relative path, or a folder above it, is selected."""
        *folders, name = path.split("/")
        current = self
        for folder in folders:
            if current.matches(folder, True):
                return True
            current = current.enter(folder)
        return current.matches(name, False)


@lru_cache(maxsize=_CACHE_SIZE)
def rules(patterns: tuple[Pattern, ...]) -> Rules:
    return Rules(patterns)


def _without_any_depth(segments: tuple[str, ...]) -> tuple[str, ...]:
    while segments[0] == _ANY_DEPTH:
        segments = segments[1:]
    return segments


def _is_literal(segment: str) -> bool:
    return set(segment).isdisjoint("*?[\\")


def _is_ending(segment: str) -> bool:
    return segment.startswith("*") and _is_literal(segment[1:])


@lru_cache(maxsize=_CACHE_SIZE)
def _matcher(segment: str) -> Callable[[str], object]:
    if _is_literal(segment):
        return segment.__eq__
    if _is_ending(segment):
        return lambda name: name.endswith(segment[1:])
    return re.compile(_regex(segment), re.DOTALL).fullmatch


def _regex(segment: str) -> str:
    """Each run between two stars takes its first match for good, so nothing backtracks."""
    runs = [""]
    for piece in re.findall(_PIECE, segment, re.DOTALL):
        if piece == "*":
            runs.append("")
        elif piece == "?":
            runs[-1] += "."
        elif piece in ("[", "\\"):
            return "(?!)"  # as in git, a malformed pattern matches nothing
        else:
            runs[-1] += _character_class(piece) if piece[0] == "[" else re.escape(piece[-1])
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>.*?{run})" for run in runs[1:-1]) + ".*" + runs[-1]


def _character_class(piece: str) -> str:
    negated = piece[1] in "!^"
    members = ""
    for named, low, high in re.findall(_CLASS_PIECE, piece[1 + negated : -1], re.DOTALL):
        if named:
            if named not in _NAMED_CLASSES:
                return "(?!)"
            members += _NAMED_CLASSES[named]
        else:
            members += re.escape(low) + (f"-{re.escape(high)}" if high > low else "")
    return f"[{'^' if negated else ''}{members}]" if members else "(?!)"
