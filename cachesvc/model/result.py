"""The outcome of a build, as records. `as_json` gives the form that users see."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from cachesvc.model.errors import Problem
from cachesvc.model.steps import StepCounts

R = TypeVar("R", bound=NamedTuple)

# 124 and 125 mean what they do for timeout(1), 123 is the next free one, and 130 is 128 + SIGINT.
OVER_BUDGET_EXIT = 123
USAGE_EXIT = 125
TIMEOUT_EXIT = 124
CANCELLED_EXIT = 130

Status = Literal[
    "success", "over_budget", "failed", "timeout", "cancelled", "running", "need_input", "error"
]
SmokeStatus = Literal["passed", "failed", "timeout", "not_run", "cancelled", "running"]
CacheOutcome = Literal["hit", "miss", "bypass"]
Tier = Literal["local", "remote"]
WorkspaceState = Literal["warm", "empty"]
LimitName = Literal["time", "memory", "cpu", "processes", "log"]
Guard = Literal[
    "reads",
    "writes",
    "modes_and_times",
    "network",
    "host_sockets",
    "signals",
    "leftover_processes",
    "hidden_metadata",
    "process_list",
    "host_name",
]
MissReason = Literal[
    "new",
    "input_changed",
    "outside_changed",
    "command_changed",
    "environment_changed",
    "toolchain_changed",
    "dependencies_changed",
    "settings_changed",
    "evicted",
    "damaged",
    "clean",
]


class Cache(NamedTuple):
    """What the cache made of a request."""

    outcome: CacheOutcome | None = None
    reason: MissReason | None = None
    changed: tuple[str, ...] = ()
    key: str | None = None
    tier: Tier | None = None
    saved_ms: int = 0
    workspace: WorkspaceState | None = None
    producer: str | None = None  # of a shared Entry, with the commit that it built
    commit: str | None = None
    worker: str | None = None  # that ran the build, with the versions of the tools that it used
    toolchain: str | None = None
    steps: StepCounts | None = None  # of a build that ran
    sandbox: str | None = None  # the kind that ran it
    enforced: tuple[Guard, ...] | None = None  # what that kept the build from


# Version 0.1.0 crashes on a field of a Result that it does not know. Wherever it may be the reader,
# these fields of Cache go beside the Result, as `tests` does: see `released_json` and `added_json`.
_ADDED = ("steps", "sandbox", "enforced")


class Message(NamedTuple):
    """An error or warning of the build's."""

    file: str | None
    line: int | None
    column: int | None
    code: str | None
    message: str
    new: bool | None = None  # of a warning: the previous build that passed did not give it


class Artifact(NamedTuple):
    """An output file. `size_delta` is against the project's previous build that made it."""

    path: str
    size: int
    size_delta: int | None
    digest: str
    format: str
    dependencies: tuple[str, ...]


class Candidate(NamedTuple):
    """One way to settle an ambiguous request: ask again with this target, or this folder."""

    target: str | None
    cwd: str | None
    command: str | None


class Smoke(NamedTuple):
    """The outcome of a command that was run against a build's outputs, or of a page among them."""

    status: SmokeStatus
    command: str  # or the page
    runner: str | None = None  # native, wine, qemu-aarch64, ...
    exit_code: int | None = None
    duration_ms: int = 0
    tail_log: str = ""
    reason: str | None = None  # why it was not run, or why a page did not pass
    url: str | None = None  # at which the page was served
    title: str | None = None
    console_errors: tuple[str, ...] = ()  # uncaught exceptions too
    failed_requests: tuple[str, ...] = ()
    screenshot: str | None = None  # a PNG's path; only its name for a team server's user


_OF_PAGE = Smoke._fields[Smoke._fields.index("url") :]  # they go beside the Result, like _ADDED


class TestFailure(NamedTuple):
    name: str
    file: str | None
    line: int | None
    message: str


class Tests(NamedTuple):
    """The outcome of the tests that followed a build."""

    passed: int
    failed: int
    skipped: int
    failures: tuple[TestFailure, ...]


class Result(NamedTuple):
    """The outcome of a Build, in one shape whatever the status."""

    status: Status
    summary: str
    build_id: str | None = None
    exit_code: int | None = None
    duration_ms: int = 0
    cache: Cache = Cache()
    errors: tuple[Message, ...] = ()
    error_count: int = 0
    warnings: tuple[Message, ...] = ()
    warning_count: int = 0
    tail_log: str = ""
    artifacts: tuple[Artifact, ...] = ()  # binaries first, largest first
    artifact_count: int = 0
    notes: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    error: Problem | None = None
    links: dict[str, str | None] = {"log": None, "report": None}  # noqa: RUF012
    limits: tuple[LimitName, ...] = ()  # those that were really enforced, when a build ran
    smoke: Smoke | None = None
    tests: Tests | None = None  # once the build has passed, if they were asked for

    @property
    def has_outputs(self) -> bool:
        return self.status in ("success", "over_budget") or self.tests is not None

    @property
    def exit_status(self) -> int:
        return USAGE_EXIT if self.exit_code is None else self.exit_code


class Build(NamedTuple):
    """A request and its outcome, as the history keeps it."""

    build_id: str
    started: float  # seconds since the epoch
    project: str  # the same for all worktrees of one repository
    root: str
    command: str
    target: str | None
    log: str | None  # the Digest of the log
    result: Result


class Freed(NamedTuple):
    entries: int
    freed_bytes: int
    size_bytes: int  # what the store takes now


def as_json(value: Any) -> Any:
    """Records become objects and other tuples arrays, at any depth."""
    if isinstance(value, tuple | list):
        items = [as_json(item) if isinstance(item, tuple | list) else item for item in value]
        fields = getattr(value, "_fields", None)
        return items if fields is None else dict(zip(fields, items, strict=True))
    return value


def from_fields(record: type[R], data: Mapping[str, Any]) -> R:
    """Ignores the fields that the record lacks, which a later version may have sent."""
    make: Callable[..., R] = record
    return make(**{name: data[name] for name in record._fields if name in data})


def released_json(result: Result) -> dict[str, Any]:
    """The fields that every version knows."""
    data: dict[str, Any] = as_json(result)
    for name in _ADDED:
        del data["cache"][name]
    for name in _OF_PAGE if result.smoke else ():
        del data["smoke"][name]
    del data["tests"]
    return data


def added_json(result: Result) -> dict[str, Any]:
    """What `released_json` leaves out, less what is null."""
    values = {name: getattr(result.cache, name) for name in _ADDED}
    if result.smoke and result.smoke.url:
        values["page"] = {name: as_json(getattr(result.smoke, name)) for name in _OF_PAGE}
    values["tests"] = result.tests
    return {name: as_json(value) for name, value in values.items() if value is not None}


def result_from_json(data: Mapping[str, Any], added: Mapping[str, Any] | None = None) -> Result:
    fields = {**(added or {}), **data["cache"]}
    steps = fields.get("steps")
    cache = from_fields(Cache, fields)._replace(steps=steps and from_fields(StepCounts, steps))
    enforced = None if cache.enforced is None else tuple(cache.enforced)
    return from_fields(Result, data)._replace(
        cache=cache._replace(changed=tuple(cache.changed), enforced=enforced),
        errors=tuple(from_fields(Message, item) for item in data["errors"]),
        warnings=tuple(from_fields(Message, item) for item in data["warnings"]),
        artifacts=tuple(
            from_fields(Artifact, {**item, "dependencies": tuple(item["dependencies"])})
            for item in data["artifacts"]
        ),
        notes=tuple(data["notes"]),
        candidates=tuple(from_fields(Candidate, item) for item in data["candidates"]),
        error=data["error"] and from_fields(Problem, data["error"]),
        limits=tuple(data["limits"]),
        smoke=data["smoke"] and _smoke_from_json({**data["smoke"], **fields.get("page", {})}),
        tests=_tests_from_json(data.get("tests") or fields.get("tests")),
    )


def _smoke_from_json(data: Mapping[str, Any]) -> Smoke:
    lists = {name: tuple(data.get(name, ())) for name in ("console_errors", "failed_requests")}
    return from_fields(Smoke, {**data, **lists})


def _tests_from_json(data: Mapping[str, Any] | None) -> Tests | None:
    if not data:
        return None
    failures = tuple(from_fields(TestFailure, item) for item in data["failures"])
    return from_fields(Tests, {**data, "failures": failures})


def released_build_json(build: Build) -> dict[str, Any]:
    return build._asdict() | {"result": released_json(build.result)}


def build_from_json(data: Mapping[str, Any], added: Mapping[str, Any] | None = None) -> Build:
    return from_fields(Build, {**data, "result": result_from_json(data["result"], added)})


def refusal(problem: Problem) -> Result:
    """The Result of a request that could not be carried out."""
    return Result("error", problem.message, error=problem)
