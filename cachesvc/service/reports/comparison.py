"""What has changed between an artifact and the file that it is paired with."""

import contextlib
import heapq
from collections.abc import Sequence

from analyzers.client import AnalysisFailed
from analyzers.report import Report, Row, plain
from cachesvc.model.findings import ArtifactReport, ReportRequest, ReportRow
from cachesvc.service.reports.subjects import Subject
from cachesvc.store.blobs import Damaged


def base_of(request: ReportRequest, old: Subject | None) -> tuple[Report, Sequence[Row]] | None:
    """None where a change would mislead: half of a binary is no saving, and no base either."""
    if old is None:
        return (plain(0), ()) if request.against else None
    with contextlib.suppress(AnalysisFailed, *(() if request.against else (Damaged,))):
        report = old.report()
        if not report.damaged:
            return report, old.rows(report, request.by)
    return None


def gone(request: ReportRequest, old: Subject | None) -> ArtifactReport:
    """An artifact that only the base has."""
    assert old
    report, rows = base_of(request, old) or (old.report(), ())
    return ArtifactReport(
        *(old.path, report.format, report.kind, report.arch, 0, -report.size, 0, None, ()),
        rows=shown_rows(request, (), rows),
        by=request.by,
        against=request.against,
        dependencies_lost=tuple(each.name for each in report.dependencies),
    )


def shown_rows(
    request: ReportRequest, rows: Sequence[Row], before: Sequence[Row] | None
) -> tuple[ReportRow, ...]:
    """Those past the limit become one, so the sizes and their changes still add up."""
    limit = request.limit
    if before is None:
        shown = [ReportRow(*row, None) for row in rows[: limit or None]]
        count, change = len(rows), None
    else:
        old = {row.name: row.size for row in before}
        every = [ReportRow(*row, row.size - old.pop(row.name, 0)) for row in rows]
        every += (ReportRow(name, 0, 0, -size) for name, size in old.items() if size)
        count, change = len(every), sum(row.size_delta or 0 for row in every)
        shown = every[: limit or None]
        if request.against:
            listed = [row for row in every if row.size_delta] if limit else every
            shown = heapq.nlargest(limit or count, listed, key=lambda row: abs(row.size_delta or 0))
    if len(shown) == count:
        return tuple(shown)
    others = ReportRow(
        f"[{count - len(shown)} others]",
        sum(row.size for row in rows) - sum(row.size for row in shown),
        sum(row.memory_size for row in rows) - sum(row.memory_size for row in shown),
        None if change is None else change - sum(row.size_delta or 0 for row in shown),
    )
    return (*shown, others)
