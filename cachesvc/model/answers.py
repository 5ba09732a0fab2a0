"""The answers of the operations other than a build or a report, as records."""

from typing import Literal, NamedTuple

from cachesvc.model.errors import Problem
from cachesvc.model.result import Candidate, Result

FileKind = Literal["file", "executable", "link", "folder"]


class Difference(NamedTuple):
    """An output that a clean build does not give as it is cached."""

    path: str
    change: Literal["content", "mode", "only_cached", "only_rebuilt"]
    sections: tuple[str, ...]  # of a binary, those that differ


class Verification(NamedTuple):
    result: Result
    differences: tuple[Difference, ...]


class TargetInfo(NamedTuple):
    name: str
    command: str | None
    default: bool


class ToolInfo(NamedTuple):
    name: str
    version: str


class Description(NamedTuple):
    """What a build in some folder would be. `problem` says why none could start."""

    root: str
    cwd: str  # where the command runs, relative to the root
    command: str | None
    targets: tuple[TargetInfo, ...]
    candidates: tuple[Candidate, ...]
    tools: tuple[ToolInfo, ...]
    file_count: int
    sandbox: str
    allowed_commands: tuple[str, ...]
    latest_build_id: str | None
    problem: Problem | None
    notes: tuple[str, ...] = ()


class Listed(NamedTuple):
    """One name in a folder of the Tree."""

    name: str
    kind: FileKind
    size: int | None


class Tally(NamedTuple):
    """The requests of one project (by its folder) or of one day (as YYYY-MM-DD)."""

    name: str
    hits: int
    misses: int
    saved_ms: int
    build_ms: int


class Count(NamedTuple):
    name: str
    misses: int


class Worker(NamedTuple):
    name: str
    platform: str
    toolchains: tuple[str, ...]
    running: int
    builds: int  # the most at once


class Stats(NamedTuple):
    hits: int
    misses: int
    hit_rate: float | None  # from 0 to 1
    saved_ms: int
    build_ms: int
    entries: int
    size_bytes: int
    max_size_bytes: int
    store: str
    projects: tuple[Tally, ...]  # busiest first
    days: tuple[Tally, ...]  # oldest first; days without a request are left out
    reasons: tuple[Count, ...] = ()  # commonest first
    files: tuple[Count, ...] = ()  # those whose changes caused most misses
    local_hits: int = 0
    remote_hits: int = 0
    pulled_bytes: int = 0
    pushed_bytes: int = 0
    steps_saved_ms: int = 0  # the part of `saved_ms` that misses saved by reusing Steps
    saved_files_bytes: int = 0  # the part of `size_bytes` in files that restores replaced
    workers: tuple[Worker, ...] = ()
    notes: tuple[str, ...] = ()


class Prewarmed(NamedTuple):
    """One target of one git ref. With no ref, the checkout as it is."""

    ref: str | None
    commit: str | None
    target: str | None
    result: Result
