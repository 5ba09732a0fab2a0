"""The sizes of a project's artifacts over a range of commits, as records."""

from typing import NamedTuple


class HistoryArtifact(NamedTuple):
    """One artifact at one commit. Changes are from the last commit before it that built."""

    path: str
    size: int
    series: str = ""  # the same at every commit, also where the path has a hash or a version
    size_delta: int | None = None
    memory_size: int | None = None
    flash_size: int | None = None
    ram_size: int | None = None
    compressed_size: int | None = None


class HistoryCommit(NamedTuple):
    commit: str
    subject: str
    artifacts: tuple[HistoryArtifact, ...]
    failure: str | None = None  # why it has no artifacts
    build_id: str | None = None
    size_delta: int | None = None  # of all artifacts together


class Jump(NamedTuple):
    """A change of one artifact at one commit."""

    commit: str
    path: str
    size_delta: int
    cause: str


class History(NamedTuple):
    commits: tuple[HistoryCommit, ...]  # oldest first
    jumps: tuple[Jump, ...]  # largest first
    notes: tuple[str, ...] = ()
    cancelled: bool = False  # it ends before the range does, or lacks causes
