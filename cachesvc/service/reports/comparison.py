"""What has changed between an artifact and the file that it is paired with."""

import contextlib
import heapq
from collections.abc import Callable, Sequence

from analyzers.client import AnalysisFailed
from analyzers.inspection import Inspection
from analyzers.report import Report, Row, plain
from cachesvc.model.findings import ArtifactReport, ReportRequest, ReportRow
from cachesvc.model.renames import stem
from cachesvc.pipeline.deliver import measures
from cachesvc.service.reports import filtering
from cachesvc.service.reports.files.subjects import Subject, Subjects
from cachesvc.store.blobs import Damaged

_LOADED = ("executable", "pie", "static", "static_pie", "shared_library")


def base_of(request: ReportRequest, old: Subject | None) -> tuple[Report, Sequence[Row]] | None:
    """None where a change would mislead: half of a binary is no saving, and no base either."""
    if old is None:
        return (plain(0), ()) if request.against else None
    with contextlib.suppress(AnalysisFailed, *(() if request.against else (Damaged,))):
        report = old.report()
        if not report.damaged:
            return report, old.rows(report, request.by)
    return None


def inspection_of(current: Subjects, new: Subject, old: Subject | None) -> Inspection | None:
    """The old file's, if it differs, and both are sound programs or libraries of one format."""
    if old is None or (old.node and new.node and old.node.content == new.node.content):
        return None
    with contextlib.suppress(AnalysisFailed, Damaged):
        now, then = new.report(), old.report()
        if now.format == then.format and all(
            each.kind in _LOADED and not each.damaged for each in (now, then)
        ):
            return current.inspect(old)
    return None


def with_measures(
    artifact: ArtifactReport, report: Report, old: Subject | None, base: Report | None
) -> ArtifactReport:
    """With the measures besides size, and their changes from `base`, the old file's Report."""
    artifact = artifact._replace(flash_size=report.flash_size, ram_size=report.ram_size)
    if base is None:
        return artifact
    now = measures.of(report)
    change = now.less(measures.of(base)) if old else now
    is_renamed = old and old.path != artifact.path and stem(old.path) == stem(artifact.path)
    return _changed(artifact, change)._replace(
        previous_path=old.path if old and is_renamed else None
    )


def _changed(artifact: ArtifactReport, change: measures.Measures) -> ArtifactReport:
    return artifact._replace(
        memory_delta=change.memory,
        flash_delta=change.flash,
        ram_delta=change.ram,
        compressed_delta=change.gzip,
    )


def gone(request: ReportRequest, old: Subject | None) -> ArtifactReport:
    """An artifact that only the base has."""
    assert old
    report, rows = base_of(request, old) or (old.report(), ())
    artifact = ArtifactReport(
        *(old.path, report.format, report.kind, report.arch, 0, -report.size, 0, None, ()),
        rows=shown_rows(request, (), rows, filtering.matcher(request, old)),
        by=request.by,
        against=request.against,
        dependencies_lost=tuple(each.name for each in report.dependencies),
    )
    return _changed(artifact, measures.Measures._make(n and -n for n in measures.of(report)))


def shown_rows(
    request: ReportRequest,
    rows: Sequence[Row],
    before: Sequence[Row] | None,
    matches: Callable[[str], bool] | None = None,
) -> tuple[ReportRow, ...]:
    """Those that do not match or are past the limit become one, so that all still adds up."""
    limit = request.limit
    if before is None:
        kept = [row for row in rows if matches(row.name)] if matches else rows
        shown = [ReportRow(*row, None) for row in kept[: limit or None]]
        count, change = len(rows), None
    else:
        old = {row.name: row.size for row in before}
        every = [ReportRow(*row, row.size - old.pop(row.name, 0)) for row in rows]
        every += (ReportRow(name, 0, 0, -size) for name, size in old.items() if size)
        count, change = len(every), sum(row.size_delta or 0 for row in every)
        every = [row for row in every if matches(row.name)] if matches else every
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
