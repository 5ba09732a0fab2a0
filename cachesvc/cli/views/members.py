"""What lies in folders and archives, in brief: a package may have a hundred binaries."""

from collections.abc import Iterator, Sequence

from cachesvc.cli.page import Block, Line, Span, Table, span
from cachesvc.cli.views.cells import change
from cachesvc.model.findings import ArtifactReport
from cachesvc.model.units import format_size
from cachesvc.pages import findings

_MOST_IN_FULL = 3  # a choice: each takes about a screen


def in_full(reports: Sequence[ArtifactReport]) -> list[ArtifactReport]:
    """All but the members past the first few that have something to show."""
    members = _members(reports)
    if any(each.why for each in reports):
        return [each for each in reports if each.inside is None or each.why]
    if len(members) <= _MOST_IN_FULL:
        return [*reports]
    showing = [each for each in members if _fails(each) or _has_rows(each)]
    showing.sort(key=lambda each: not _fails(each))
    brief = {each.path for each in members} - {each.path for each in showing[:_MOST_IN_FULL]}
    return [each for each in reports if each.path not in brief]


def warnings(reports: Sequence[ArtifactReport]) -> list[Line]:
    """One that several members share is given once."""
    shared: dict[tuple[str, str], list[str]] = {}
    for each in reports:
        for text in each.warnings:
            shared.setdefault((each.inside or each.path, text), []).append(each.path)
    return [
        [
            *(Span("warning", "red"), ": ", Span(first, "bold")),
            f"{f' and {len(more):,} more' if more else ''}: {text}",
        ]
        for (_, text), (first, *more) in shared.items()
    ]


def overview(reports: Sequence[ArtifactReport]) -> Iterator[Block]:
    """A line for each member, for when some are not shown in full."""
    members = _members(reports)
    holders = {each.inside for each in members}
    top = min(filter(None, holders), key=len)
    start = f"{top}/" if all(each.path.startswith(f"{top}/") for each in members) else ""
    rows: list[tuple[str | Span, ...]] = [
        (
            each.path.removeprefix(start),
            Span(findings.kind(each), "dim"),
            format_size(each.size),
            change(each.size_delta),
            Span(", ".join(findings.concerns(each)), "red"),
        )
        for each in members
    ]
    headings = ("Inside", "Kind", "Size", "Change", "Note")
    kept = [at for at in range(len(headings)) if any(span(row[at]).text for row in rows)]
    yield Table("wlrrw", headings, rows).columns(kept)
    yield [Span("--artifact NAME shows one of these in full, and --limit 0 all of them.", "dim")]


def _members(reports: Sequence[ArtifactReport]) -> list[ArtifactReport]:
    return [each for each in reports if each.inside is not None and each.kind != "contents"]


def _has_rows(report: ArtifactReport) -> bool:
    rows = [row for row in report.rows if row.is_part]
    is_compared = report.against and report.size_delta is not None
    is_archive = report.format == "zip"
    return not is_archive and any(row.size_delta or not is_compared for row in rows)


def _fails(report: ArtifactReport) -> bool:
    return report.runs_on is not None and not report.runs_on.ok
