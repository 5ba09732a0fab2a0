"""The page of `cachesvc report`."""

from collections.abc import Sequence

from cachesvc.cli.page import Bar, Line, Page, Span, Table
from cachesvc.cli.views.cells import change
from cachesvc.result import ArtifactReport
from cachesvc.units import format_size


def page(reports: Sequence[ArtifactReport]) -> Page:
    if not reports:
        yield ["This build has no artifacts. `cachesvc show` gives its result."]
    for index, report in enumerate(reports):
        if index:
            yield []
        yield _title(report)
        if report.damaged:
            yield ["  ", Span("damaged", "red"), ": ", report.damaged]
        if report.dependencies:
            names = ", ".join(dependency.name for dependency in report.dependencies)
            yield ["  ", Span("needs ", "dim"), names]
        if len(report.rows) > 1:
            yield _rows(report)


def _title(report: ArtifactReport) -> Line:
    kind = " ".join(filter(None, (report.format, report.arch, report.kind)))
    line: list[str | Span] = [Span(report.path, "bold"), f": {kind}, {format_size(report.size)}"]
    if report.size_delta:
        line += [" (", change(report.size_delta), ")"]
    if report.memory_size:
        line.append(f", {format_size(report.memory_size)} in memory")
    return line


def _rows(report: ArtifactReport) -> Table:
    total = report.size or 1
    rows = [
        (
            row.name,
            format_size(row.size),
            Bar(((row.size / total, "cyan"),)),
            f"{row.size / total:.1%}",
            format_size(row.memory_size),
            change(row.size_delta),
        )
        for row in report.rows
    ]
    headings = ("Section", "Size", "", "Share", "Memory", "Change")
    end = None if any(row.size_delta is not None for row in report.rows) else -1
    return Table("wrbrrr"[:end], headings[:end], [row[:end] for row in rows])
