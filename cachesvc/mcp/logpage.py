"""One page of a build's log, small enough for a reply."""

import re
from typing import NamedTuple

from cachesvc.mcp.reply import encodable, json_size
from cachesvc.model.result import Build, Status

MAX_PAGE = 7_400  # characters as JSON: a reply's 8,000, less room for the other fields
MAX_LINE = 1_000  # escaping can make a line seven times as long, and one must always fit


class LogPage(NamedTuple):
    build_id: str
    status: Status
    line_count: int
    match_count: int | None  # in the whole log, when searching
    offset: int
    next_offset: int | None  # None at the end of a finished build's log
    text: str


def page(build: Build, log: str, contains: str | None, offset: int, limit: int) -> LogPage:
    """`offset` counts lines of the whole log, so a match's number leads to its surroundings."""
    lines = log.removesuffix("\n").split("\n") if log else []
    offset = max(0, len(lines) + offset) if offset < 0 else min(offset, len(lines))
    pattern = re.compile(re.escape(contains), re.IGNORECASE) if contains else None
    matches = [n for n, line in enumerate(lines) if pattern.search(line)] if pattern else None
    wanted = range(offset, len(lines)) if matches is None else [n for n in matches if n >= offset]
    shown: list[str] = []
    size = 0
    for number in wanted[:limit]:
        line = _excerpt(lines[number], pattern)
        line = f"{number + 1}: {line}" if pattern else line
        size += json_size(line)  # its two quotes pay for the escaped line break
        if size > MAX_PAGE:
            break
        shown.append(line)
    status = build.result.status
    end = len(lines) if status == "running" else None
    return LogPage(
        build_id=build.build_id,
        status=status,
        line_count=len(lines),
        match_count=None if matches is None else len(matches),
        offset=offset,
        next_offset=wanted[len(shown)] if len(shown) < len(wanted) else end,
        text="\n".join(shown),
    )


def _excerpt(line: str, pattern: re.Pattern[str] | None) -> str:
    """Of a long line, its start or the part around the match."""
    if len(line) <= MAX_LINE:
        return encodable(line)
    found = pattern.search(line) if pattern else None
    start = max(0, min(found.start() - MAX_LINE // 4, len(line) - MAX_LINE)) if found else 0
    after = len(line) - start - MAX_LINE
    return (
        (f"[{start} characters]…" if start else "")
        + encodable(line[start : start + MAX_LINE])
        + (f"…[{after} characters]" if after else "")
    )
