"""The lines of `cachesvc report --why`."""

from collections.abc import Iterator

from cachesvc.cli.page import Line, Span
from cachesvc.model.findings import ReportWhy
from cachesvc.model.units import format_size


def lines(why: ReportWhy) -> Iterator[Line]:
    yield [
        *("  ", Span(f"Why {why.name}", "bold"), f": {why.found}, {format_size(why.size)}. "),
        *(Span(format_size(why.retained), "bold"), " would go with it."),
    ]
    for index, (name, origin) in enumerate(zip(why.chain, why.origins, strict=True)):
        yield ["    -> " if index else "    ", name, Span(origin and f"  {origin}", "dim")]
    for note in why.notes:
        yield ["    ", Span(note, "dim")]
