"""The page of `cachesvc report`."""

from collections.abc import Sequence

from cachesvc.cli.page import Bar, Block, Line, Page, Span, Table
from cachesvc.cli.views import members, why
from cachesvc.cli.views.cells import change, counted
from cachesvc.model.findings import ArtifactReport, ReportRow, total_of
from cachesvc.model.units import format_size, percent_change
from cachesvc.pages import findings

_FACT_COLOURS = {"Now needs": "yellow", "No longer needs": "green"}
_MARK_COLOURS = {"missing": "red", "lacks": "red", "unused": "yellow", "new": "yellow"}


def page(
    reports: Sequence[ArtifactReport], over_budget: str | None = None, *, is_brief: bool = True
) -> Page:
    if not reports:
        yield ["This build has no artifacts. `cachesvc show` gives its result."]
    warnings = members.warnings(reports)
    yield from warnings
    was_long, is_asked_why = bool(warnings), any(report.why for report in reports)
    shown = members.in_full(reports) if is_brief or is_asked_why else reports
    for index, report in enumerate(shown):
        body: list[Block] = [*_verdict(report), *_facts(report)]
        for answer in report.why:
            body += ([], *why.lines(answer))
        # An answer stands alone, unless another view or a comparison was asked for too.
        is_answer = is_asked_why and report.by == "sections" and not report.against
        for table in (make(report) for make in (_rows, _dependencies, _modules, _advice)):
            body += ([], table) if table.rows and not is_answer else ()
        if was_long or (index and body):
            yield []
        yield _title(report)
        yield from body
        was_long = bool(body)
    if len(shown) < len(reports) and not is_asked_why:
        yield []
        yield from members.overview(reports)
    if (total := total_of(reports)).artifacts > 1:
        yield []
        sums = f": {counted(total.artifacts, 'artifact')}, {format_size(total.size)}"
        since = (" (", change(total.size_delta), ")") if total.size_delta else ()
        yield [Span("total", "bold"), sums, *since]
    if over_budget:
        yield []
        yield [Span("over budget", "red"), ": ", over_budget]


def _title(report: ArtifactReport) -> Line:
    size, delta = report.size, report.size_delta
    line: list[str | Span] = [Span(report.path, "bold"), f": {findings.kind(report)}, "]
    line.append(format_size(size))
    since = f" against {report.against}" if report.against else ""
    others = findings.other_sizes(report)
    if delta:
        line += [" (", change(delta), f", {percent_change(size, delta)}{since})"]
    elif delta == 0 and since:
        has_other = any(each for _, each in others)
        line.append(f" ({'the same file size' if has_other else 'no change in size'}{since})")
    for amount, difference in others:
        line += [f", {amount}", *((" (", change(difference), ")") if difference else ())]
    return line


def _verdict(report: ArtifactReport) -> list[Line]:
    if (verdict := findings.verdict(report)) is None:
        return []
    label = Span(findings.in_a_line(verdict.label), "green" if verdict.is_good else "red")
    rest = verdict.text and f", {verdict.text}" if verdict.is_good else ":"
    reasons: list[Line] = [["    ", reason] for reason in verdict.details]
    return [["  ", label, rest], *reasons]


def _facts(report: ArtifactReport) -> list[Line]:
    facts = [
        *((each.label, "red", each.text) for each in findings.faults(report)),
        *(("Cause", "yellow", cause) for cause in report.causes),
        *(
            (label, _FACT_COLOURS.get(label, "dim"), ", ".join(items))
            for label, items in findings.facts(report).items()
        ),
        *(("Note", "yellow", note) for note in report.notes),
    ]
    return [
        ["  ", Span(findings.in_a_line(label), colour), ": ", text] for label, colour, text in facts
    ]


def _rows(report: ArtifactReport) -> Table:
    """The bars show shares of the file, or with a base, changes."""
    rows = [row for row in report.rows if row.name != "[file]"]
    has_changes = any(row.size_delta for row in rows)
    heading = findings.row_heading(report)
    if report.against and report.size_delta is not None:
        largest = max((abs(row.size_delta or 0) for row in rows), default=0)
        cells = [_changed(row, largest) for row in rows] if has_changes else []
        return Table("wrbrr", (heading, "Change", "", "Before", "After"), cells)
    total = report.size or 1
    cells = [
        (
            _name(row),
            format_size(row.size),
            Bar(((row.size / total, "cyan"),)),
            f"{row.size / total:.1%}",
            format_size(row.memory_size),
            change(row.size_delta),
        )
        for row in rows
    ]
    headings = (heading, "Size", "", "Share", "Memory", "Change")
    kept = [0, 1, 2, 3, *[4] * (report.kind not in ("folder", "contents")), *[5] * has_changes]
    return Table("wrbrrr", headings, cells).columns(kept)


def _changed(row: ReportRow, largest: int) -> tuple[str | Span | Bar, ...]:
    delta = row.size_delta or 0
    bar = Bar(((abs(delta) / largest, change(delta).style),))
    return _name(row), change(delta), bar, format_size(row.size - delta), format_size(row.size)


def _name(row: ReportRow) -> Span:
    return Span(row.name, "dim" if row.name.startswith("[") else "")


def _dependencies(report: ArtifactReport) -> Table:
    rows = []
    for depth, library in findings.tree(report.dependencies):
        marks = findings.marks(library, report)
        place = library.path or ("(system)" if library.status == "system" else "")
        note = Span(", ".join(marks), _MARK_COLOURS.get(marks[0].split()[0], "") if marks else "")
        rows.append(("  " * depth + library.name, Span(place, "dim"), note))
    end = None if any(note.text for *_, note in rows) else -1
    return Table("wwl"[:end], ("Library", "Found at", "Note")[:end], [row[:end] for row in rows])


def _modules(report: ArtifactReport) -> Table:
    return Table("ww", ("Module", "Version"), report.modules)


def _advice(report: ArtifactReport) -> Table:
    rows = [
        (
            Span(each.action, "bold"),
            Span(findings.saving(each), "green" if each.saves > 0 else "dim"),
            Span(each.basis, "dim"),
            each.how,
        )
        for each in report.advice
    ]
    return Table("lrlw", ("Advice", "Saves", "Basis", "How"), rows)
