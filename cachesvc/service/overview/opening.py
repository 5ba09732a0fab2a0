"""What a Build opens to: its Result, the end of its log, its Steps and its sizes."""

import contextlib
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRow
from cachesvc.model.overview import ArtifactRows, Opened
from cachesvc.model.result import Artifact
from cachesvc.service import builds
from cachesvc.service.overview.sources import Source
from cachesvc.store import history, reports, step_reports
from cachesvc.store.blobs import Damaged
from cachesvc.store.history import Record
from cachesvc.store.store import Store

_MOST_ROWS = 8  # a choice: a glance. The report page has them all.
_LONGEST_COMMAND = 400  # a choice: a few lines


class Limits(NamedTuple):
    log: int  # characters
    steps: int
    messages: int
    artifacts: int


# Choices. A file holds all of its Builds at once, and a server sends one when it is asked for.
IN_A_FILE, SERVED = Limits(16_000, 100, 20, 5), Limits(200_000, 1000, 200, 20)


def find(source: Source, build_id: str) -> Record:
    with source.reading() as store:
        for record in history.with_id(store, build_id) if build_id else ():
            if record.build.build_id == build_id and source.shows(record.build.root):
                return record
    raise CachesvcError("unknown_build", "That build is not in the history.", field="build_id")


def opened(store: Store, record: Record, limits: Limits) -> Opened:
    result, log, steps = record.build.result, None, None
    with contextlib.suppress(Damaged):
        log = builds.log_in(store, record.build)
    with contextlib.suppress(Damaged):
        slowest = step_reports.get(store, record.step_reports) if record.step_reports else ()
        steps = tuple(
            each._replace(command=step_reports.cut(each.command, _LONGEST_COMMAND))
            for each in slowest[: limits.steps]
        )
    return Opened(
        result._replace(
            errors=result.errors[: limits.messages],
            warnings=result.warnings[: limits.messages],
            artifacts=(),
            tail_log="",
            smoke=result.smoke and result.smoke._replace(screenshot=None),  # a path of the host
        ),
        log and log[-limits.log :],
        len(log or "") > limits.log,
        steps,
        tuple(
            ArtifactRows(each, _rows(store, each, (record.previous or {}).get(each.path)))
            for each in result.artifacts[: limits.artifacts]
        ),
    )


def _rows(store: Store, artifact: Artifact, previous: str | None) -> tuple[ReportRow, ...]:
    """Only from Reports that are stored, so that no analyzer starts."""
    report = reports.get(store, artifact.digest, artifact.path)
    if report is None or report.format == "other":
        return ()
    before = reports.get(store, previous, artifact.path) if previous else None
    sizes = {row.name: row.size for row in before.rows} if before else None
    return tuple(
        ReportRow(*row, None if sizes is None else row.size - sizes.get(row.name, 0))
        for row in report.rows[:_MOST_ROWS]
    )
