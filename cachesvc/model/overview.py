"""What the page of a store or of a team shows, as records."""

from typing import NamedTuple

from cachesvc.model.answers import Count, Worker
from cachesvc.model.findings import ReportRow
from cachesvc.model.result import Artifact, CacheOutcome, Result, Status
from cachesvc.model.steps import StepReport


class Day(NamedTuple):
    day: str  # YYYY-MM-DD
    hits: int
    misses: int
    saved_ms: int
    steps_saved_ms: int  # the part of it that misses saved
    build_ms: int


class Cost(NamedTuple):
    """Of a file, the misses that its changes caused. Of a Step, its runs."""

    name: str
    times: int
    ms: int


class Series(NamedTuple):
    path: str | None  # None for all the outputs together
    target: str  # or the command
    user: str  # whose Builds, if several users have a folder of the project's name
    points: tuple[tuple[int, int], ...]  # seconds since the epoch and bytes, oldest first


class ProjectUse(NamedTuple):
    name: str
    days: tuple[Day, ...]
    reasons: tuple[Count, ...]
    files: tuple[Cost, ...]
    steps: tuple[Cost, ...]
    sizes: tuple[Series, ...]


class UserUse(NamedTuple):
    name: str
    hits: int
    misses: int
    saved_ms: int
    build_ms: int


class ArtifactRows(NamedTuple):
    artifact: Artifact
    rows: tuple[ReportRow, ...]  # its largest sections, unless its Report has been evicted


class Opened(NamedTuple):
    """What a Build opens to."""

    result: Result
    log: str | None  # its end; None if it has been evicted
    is_log_cut: bool
    steps: tuple[StepReport, ...] | None  # the slowest; None if they have been evicted
    artifacts: tuple[ArtifactRows, ...]


class BuildLine(NamedTuple):
    build_id: str
    user: str
    project: str
    started: float
    command: str
    status: Status
    outcome: CacheOutcome | None
    cause: str  # of a failure, or else of a miss, in words
    duration_ms: int
    saved_ms: int
    opened: Opened | None = None  # None where a server can be asked for it


class Part(NamedTuple):
    name: str
    size: int


class Disk(NamedTuple):
    parts: tuple[Part, ...]
    cap: int | None
    users: tuple[Part, ...] = ()  # the same bytes by their owners, as far as they have one


class Workers(NamedTuple):
    alive: tuple[Worker, ...]
    problem: str = ""  # why they could not be asked


class Overview(NamedTuple):
    made: float
    first_day: str
    last_day: str
    zone: str  # in which days begin
    projects: tuple[ProjectUse, ...]  # busiest first
    users: tuple[UserUse, ...]
    builds: tuple[BuildLine, ...]  # newest first
    notes: tuple[str, ...]
