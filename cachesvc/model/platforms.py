"""The compatibility report of a matrix, as records."""

from typing import Literal, NamedTuple

from cachesvc.model.errors import Problem
from cachesvc.model.result import Artifact, CacheOutcome, Candidate, Smoke, Status

CellStatus = Literal[Status, "not_installed", "wrong_platform", "smoke_failed"]


class Cell(NamedTuple):
    """One target, built with one toolchain."""

    toolchain: str
    target: str | None
    status: CellStatus
    summary: str
    hint: str | None
    build_id: str | None
    cache: CacheOutcome | None
    error_count: int
    warning_count: int
    artifacts: tuple[Artifact, ...]
    smoke: Smoke | None = None

    @property
    def title(self) -> str:
        return f"{self.toolchain} {self.target}" if self.target else self.toolchain


class PlatformError(NamedTuple):
    file: str | None
    line: int | None
    column: int | None
    code: str | None
    message: str
    toolchains: tuple[str, ...]
    everywhere: bool  # every toolchain that ran gave it


class Matrix(NamedTuple):
    status: Status  # never over_budget or timeout, which only a cell has
    summary: str
    cells: tuple[Cell, ...] = ()
    errors: tuple[PlatformError, ...] = ()  # first those that only some toolchains give
    candidates: tuple[Candidate, ...] = ()
    error: Problem | None = None
