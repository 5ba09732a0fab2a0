"""Patterns in the syntax of .gitignore, matched one folder at a time.

Going down a folder consumes one segment of each pattern, so a name is tested only against the
patterns that can still match it, and no pattern can make matching slow.

A project's own patterns match characters. Git's match bytes, perhaps in either case, so
`parse_file` spells them as `spelled` does the names that they are tested against.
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


def parse(lines: Iterable[str], *, loose_stars: bool = False) -> tuple[Pattern, ...]:
    patterns = []
    for raw in lines:
        line = raw.rstrip(" ")
        if line != raw and (len(line) - len(line.rstrip("\\"))) % 2:
            line += " "
        if not line or line.startswith("#"):
            continue
        text = line.removeprefix("!").removesuffix("/")
        if "/" not in text:
            readings = [[_ANY_DEPTH, "*" if _is_any_depth(text) else text]]
        else:
            text = text.removeprefix("/")
            readings = list(map(_segments, _loose_readings(text) if loose_stars else [text]))
        for segments in readings:
            patterns.append(Pattern(tuple(segments), line.startswith("!"), line.endswith("/")))
    return tuple(patterns)


def parse_file(data: bytes, ignores_case: bool, loose_stars: bool) -> tuple[Pattern, ...]:
    text = data.removeprefix(b"\xef\xbb\xbf").decode("ascii", "surrogateescape")
    lines = (line.removesuffix("\r") for line in text.split("\n"))
    patterns = parse(lines, loose_stars=loose_stars)
    if ignores_case:
        return tuple(p._replace(segments=tuple(map(_lowered, p.segments))) for p in patterns)
    return patterns


def spelled(name: str, ignores_case: bool) -> str:
    """A character for each byte. Only those of ASCII have a case, as in git."""
    if not name.isascii():
        name = os.fsencode(name).decode("ascii", "surrogateescape")
    return name.lower() if ignores_case else name


def _is_any_depth(segment: str) -> bool:
    return len(segment) > 1 and not segment.strip("*")


def _segments(text: str) -> list[str]:
    if "\\" in text or "/" in text.partition("[")[2]:
        parts = [""]
        for piece in re.findall(_PIECE, text, re.DOTALL):
            if piece == "\\/" and _is_any_depth(parts[-1]):
                parts.insert(-1, "*")  # before an escaped slash, the stars need a folder
            if piece in ("/", "\\/"):
                parts.append("")
            else:
                parts[-1] += piece
    else:
        parts = text.split("/")
    segments = [_ANY_DEPTH if _is_any_depth(part) else part for part in parts]
    return [*segments, "*"] if segments[-1] == _ANY_DEPTH else segments


def _loose_readings(text: str) -> list[str]:
    """Git before 2.52 cuts off a pattern's literal start, so that `**` after it stands alone."""
    start, stars, rest = text.partition("**")
    rest = rest.lstrip("*")
    if not stars or start[-1:] in ("", "/") or not _is_literal(start):
        return [text]
    if rest and not rest.startswith(("/", "\\/")):
        return [text]
    while rest.startswith("/") and _is_any_depth(following := rest.split("/", 2)[1]):
        rest = rest[1 + len(following) :]
    if rest.startswith("\\/"):
        return [f"{start}*/**{rest[1:]}"]
    return [start + (rest[1:] if rest else "*"), f"{start}*/**{rest}"]


def _lowered(segment: str) -> str:
    """For names in lower case. Git lowers no letter that is escaped, or alone in brackets."""
    if "[" not in segment and "\\" not in segment:
        return segment.lower()
    pieces = re.findall(_PIECE, segment, re.DOTALL)
    if "[" in pieces:
        return segment  # malformed, and it must stay so
    return "".join(
        piece.lower() if len(piece) == 1 else _widened(piece) if piece[0] == "[" else piece
        for piece in pieces
    )


def _widened(piece: str) -> str:
    """A class whose ranges also hold the lower case of their capitals."""
    opening = piece[: 1 + (piece[1] in "!^")]
    members = ""
    for named, low, high in re.findall(_CLASS_PIECE, piece[len(opening) : -1], re.DOTALL):
        if named:
            members += f"[:{'alpha' if named == 'upper' else named}:]"
            continue
        members += f"\\{low}-\\{high}" if high else f"\\{low}"
        first, last = max(low, "A"), min(high, "Z")
        if first <= last:
            members += f"{first}-{last}".lower()
    return f"{opening}{members}]"


class Rules:
    """The patterns in force in one folder. Equal patterns share one instance: see `rules`."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self.patterns = patterns
        steps = [(p, _without_any_depth(p.segments)) for p in patterns]
        self._final = [(_clue(r[0]), r[0], p) for p, r in reversed(steps) if len(r) == 1]
        self._steps = steps
        self._differs_inside = any(len(rest) > 1 or len(p.segments) == 1 for p, rest in steps)
        last = [segment for _, segment, _ in self._final]
        self._names = frozenset(filter(_is_literal, last))
        self._endings = tuple(s[1:] for s in last if _is_ending(s))
        self._others = [(_clue(s), s) for s in last if not _is_literal(s) and not _is_ending(s)]

    def matches(self, name: str, is_folder: bool) -> bool:
        """Whether the last pattern that fits this name selects it."""
        if name not in self._names and not name.endswith(self._endings):
            for clue, segment in self._others:
                if clue in name and _matcher(segment)(name):
                    break
            else:
                return False
        for clue, segment, pattern in self._final:
            if clue in name and (is_folder or not pattern.folders_only) and _matcher(segment)(name):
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
def _clue(segment: str) -> str:
    """Text that every fitting name holds. It spares a hit from compiling most patterns."""
    outside, *bracketed = segment.split("[")
    if bracketed and any(mark in segment for mark in ("\\", "[:", "[]", "[!]", "[^]")):
        bracketed = []  # a `]` may not end its class
    outside += "".join("*" + part.rpartition("]")[2] for part in bracketed if "]" in part)
    return max(outside.replace("?", "*").replace("\\", "*").split("*"), key=len)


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
