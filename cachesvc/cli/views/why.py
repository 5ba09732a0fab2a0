"""The lines of `cachesvc report --why`."""

from collections.abc import Iterator

from cachesvc.cli.page import Line, Span
from cachesvc.model.findings import ReportWhy
from cachesvc.pages import findings


def lines(why: ReportWhy) -> Iterator[Line]:
    before, retained, after = findings.retention(why)
    yield ["  ", Span(f"Why {why.name}", "bold"), ": ", before, Span(retained, "bold"), after]
    for index, (name, origin) in enumerate(findings.chain(why)):
        yield ["    -> " if index else "    ", name, Span(origin and f"  {origin}", "dim")]
    for note in why.notes:
        yield ["    ", Span(note, "dim")]
