"""The own sizes and mangled names of an artifact's symbols, for the page."""

from analyzers.client import AnalysisFailed
from analyzers.report import Report
from analyzers.symbols.definitions import by_name
from cachesvc.model.findings import ReportDefinition, ReportRequest
from cachesvc.service.reports.subjects import Subject

_WITH_SYMBOLS = ("elf", "pe", "coff", "macho", "wasm", "ar")


def wanted(
    request: ReportRequest, subject: Subject, report: Report
) -> tuple[ReportDefinition, ...]:
    """The file is read once more for them, which no other form of a report has to wait for."""
    if not request.every_view or request.by != "symbols" or report.format not in _WITH_SYMBOLS:
        return ()
    try:
        found = by_name(subject.rows(report, "definitions"))
    except AnalysisFailed:  # the rows are whole without them
        return ()
    return tuple(ReportDefinition(name, *each) for name, each in found.items())
