"""Break a file down by symbol, template, compile unit or package."""

import gc
import posixpath
from collections.abc import Sequence
from typing import Literal, get_args

from analyzers import formats
from analyzers.debug_files import NO_DEBUG_FILES, DebugFiles
from analyzers.owners import ownership_of
from analyzers.report import Row
from analyzers.symbols import definitions, names
from analyzers.symbols.ownership import Ownership, RowRange, merge_rows

View = Literal["symbols", "templates", "units", "packages", "definitions"]
VIEWS: tuple[View, ...] = get_args(View)[:-1]  # those that add up


def view(path: str, by: View, debug: DebugFiles = NO_DEBUG_FILES) -> tuple[Row, ...]:
    """Return rows that add up to both sizes of the file's Report, largest first."""
    if by not in (*VIEWS, "definitions"):
        raise ValueError(f"there is no view by {by}")
    gc.disable()  # a million tuples and no cycles: looking for some takes an eighth of the time
    try:
        return _view(path, by, debug)
    finally:
        gc.enable()


def _view(path: str, by: View, debug: DebugFiles) -> tuple[Row, ...]:
    if source_map := debug.source_map:
        from analyzers.web import bundles

        by_package = by == "packages"
        return () if by == "definitions" else bundles.rows(path, source_map, by_package=by_package)
    row_ranges: list[RowRange] = []
    demangler = names.Demangler()
    with formats.opened(path, lambda *row_range: row_ranges.append(row_range)) as binary:
        report = formats.read(binary)
        if report.format == "zip":
            return _folders(report.rows) if by == "packages" else report.rows
        if not row_ranges or (report.format, by) == ("ar", "units"):
            return report.rows
        ownership = ownership_of(
            binary,
            report.format,
            debug,
            by_unit=by == "units",
            with_data=by != "definitions",
            on_names=demangler.start if by == "symbols" else None,
        )
    if by == "definitions":
        return definitions.rows(ownership, _labels(ownership, "symbols", demangler))
    labels = _labels(ownership, by, demangler)
    ownership.keep_only_charges()
    return ownership.rows(labels, report.rows, row_ranges)


def _labels(ownership: Ownership, by: View, demangler: names.Demangler) -> list[str]:
    if by == "symbols":
        return _with_bounds(ownership, demangler.symbols(ownership.names))
    if by == "templates":
        return _with_bounds(ownership, names.templates(ownership.names, ownership.has_go))
    return (
        names.packages(ownership.names, ownership.has_go) if by == "packages" else ownership.names
    )


def _with_bounds(ownership: Ownership, labels: list[str]) -> list[str]:
    for owner in ownership.bounds:
        labels[owner] += " (at most)"
    return labels


def _folders(entries: Sequence[Row]) -> tuple[Row, ...]:
    return merge_rows(
        (posixpath.dirname(name) or (name if name[0] == "[" else names.NO_PACKAGE), size, unpacked)
        for name, size, unpacked in entries
    )
