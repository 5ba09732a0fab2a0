"""What a report says of a script or a style sheet, whose debug file is its source map."""

import contextlib
from collections import Counter

from analyzers.client import AnalysisFailed
from analyzers.magic import is_bundle
from analyzers.report import Report
from cachesvc.model.findings import ReportRequest
from cachesvc.model.units import format_delta
from cachesvc.service.reports.files.subjects import Subject

_NO_MAP = (
    "No source map names its modules. Make one beside it, with Vite's `build.sourcemap`, "
    "esbuild's `sourcemap` or webpack's `devtool`."
)
# Choices: a smaller change needs no sentence, and the rows have the rest.
_CAUSES_FROM_CHANGE = 1024
_MOST_CAUSES = 3


def notes(request: ReportRequest, subject: Subject) -> tuple[str, ...]:
    is_wanted = request.by != "sections" and is_bundle(subject.path)
    return (_NO_MAP,) if is_wanted and not subject.debug.files else ()


def causes_of(new: Subject, old: Subject | None, report: Report) -> tuple[str, ...]:
    """The packages that changed most, if both sides have a map."""
    changes = Counter[str]()
    if old and new.debug.source_map and old.debug.source_map:
        with contextlib.suppress(AnalysisFailed):
            now, before = new.rows(report, "packages"), old.rows(old.report(), "packages")
            changes.update({row.name: row.size for row in now})
            changes.subtract({row.name: row.size for row in before})
    largest = sorted(changes.items(), key=lambda each: -abs(each[1]))[:_MOST_CAUSES]
    return tuple(
        f"{format_delta(size)} from {name}"
        for name, size in largest
        if abs(size) >= _CAUSES_FROM_CHANGE
    )
