"""The own sizes and mangled names of an artifact's symbols, for the page."""

from analyzers.client import AnalysisFailed
from analyzers.symbols.definitions import Definition, by_name
from cachesvc.model.findings import ReportDefinition, ReportRequest
from cachesvc.service.reports.files.subjects import Subject
from cachesvc.store.blobs import Damaged

_WITH_SYMBOLS = ("elf", "pe", "coff", "macho", "wasm", "ar")


def wanted(
    request: ReportRequest, new: Subject, old: Subject | None
) -> tuple[ReportDefinition, ...]:
    """A file is read once more for them, which no other form of a report has to wait for."""
    if not request.every_view or request.by != "symbols":
        return ()
    earlier = _of(old) if old and request.against else {}  # so that what went can be searched for
    found = {name: each._replace(size=0) for name, each in earlier.items()} | _of(new)
    return tuple(ReportDefinition(name, *each) for name, each in found.items())


def _of(subject: Subject) -> dict[str, Definition]:
    try:
        report = subject.report()
        has_symbols = report.format in _WITH_SYMBOLS
        return by_name(subject.rows(report, "definitions")) if has_symbols else {}
    except (AnalysisFailed, Damaged):  # the rows are whole without them
        return {}
