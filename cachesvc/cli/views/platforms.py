"""The page of `cachesvc matrix`."""

from collections.abc import Sequence

from cachesvc.cli.page import Log, Page, Span, Table
from cachesvc.cli.views.builds import labelled, outcome
from cachesvc.model.platforms import Cell, Matrix
from cachesvc.model.result import Result
from cachesvc.model.units import format_size

# Choices, to keep the page near one screen. --json has more.
_MOST_ERRORS = 20
_ARTIFACTS_PER_CELL = 5
_COLOURS = {"success": "green", "passed": "green", "not_installed": "yellow", "not_run": "yellow"}


def page(matrix: Matrix) -> Page:
    if not matrix.cells:
        refusal = Result(matrix.status, matrix.summary, error=matrix.error)
        yield from outcome(refusal._replace(candidates=matrix.candidates))
        return
    yield Table(
        "lllrrll",
        ("Toolchain", "Status", "Cache", "Errors", "Warnings", "Smoke test", "Build"),
        [_row(cell) for cell in matrix.cells],
    )
    yield from _artifacts(matrix.cells)
    if matrix.errors:
        yield []
    for error in matrix.errors[:_MOST_ERRORS]:
        place = ":".join(str(part) for part in (error.file, error.line) if part)
        scope = "everywhere" if error.everywhere else f"only {', '.join(error.toolchains)}"
        yield [Span(scope, "red"), ": ", Span(f"{place}: " if place else "", "bold"), error.message]
    if len(matrix.errors) > _MOST_ERRORS:
        yield [Span(f"  and {len(matrix.errors) - _MOST_ERRORS} more (--json)", "dim")]
    yield []
    for cell in matrix.cells:
        yield from _remarks(cell)
    yield [_word(matrix.status), ": ", matrix.summary]


def _word(status: str) -> Span:
    return Span(status.replace("_", " "), _COLOURS.get(status, "red"))


def _row(cell: Cell) -> tuple[str | Span, ...]:
    smoke = _word(cell.smoke.status) if cell.smoke else Span("")
    if cell.smoke and cell.smoke.runner:
        smoke = smoke._replace(text=f"{smoke.text} ({cell.smoke.runner})")
    counts = (
        str(count) if cell.build_id else "" for count in (cell.error_count, cell.warning_count)
    )
    build = Span(cell.build_id or "", "dim")
    return cell.title, _word(cell.status), cell.cache or "", *counts, smoke, build


def _artifacts(cells: Sequence[Cell]) -> Page:
    """Those of one name stand together, whatever ending the platform gives them."""
    rows = [
        (each.path, cell.title, format_size(each.size), each.format, ", ".join(each.dependencies))
        for cell in cells
        for each in cell.artifacts[:_ARTIFACTS_PER_CELL]
    ]
    if rows:
        rows.sort(key=lambda row: row[0].removesuffix(".exe"))
        yield []
        yield Table("wlrlw", ("Artifact", "Toolchain", "Size", "Format", "Needs"), rows)


def _remarks(cell: Cell) -> Page:
    name = Span(cell.title, "bold")
    if cell.smoke and cell.smoke.reason:
        yield from labelled(name, cell.smoke.reason)
    elif cell.smoke and cell.status == "smoke_failed":
        yield [name, f": the smoke test ended with code {cell.smoke.exit_code}."]
        yield Log(cell.smoke.tail_log)
    if cell.status not in ("success", "smoke_failed") and not cell.error_count:
        yield from labelled(name, " ".join(filter(None, (cell.summary, cell.hint))))
