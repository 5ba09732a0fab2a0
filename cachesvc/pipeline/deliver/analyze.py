"""Analyze: a Report for each output. A file that cannot be analyzed never fails a build."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from analyzers.client import AnalysisFailed
from analyzers.magic import is_analyzable
from analyzers.report import Report, Row, plain
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.source.tree import Node
from cachesvc.store import reports

T = TypeVar("T")


def report_of(context: Context, path: str, node: Node) -> Report:
    """The Report of a stored output. Raises Damaged if that needs a Blob which is gone."""
    if not is_analyzable(path, node.compiled):
        return plain(node.size)
    report = reports.get(context.store, node.content, path)
    if report is None:
        try:
            report = _from_blob(context, node.content, partial(context.analyzer.analyze, name=path))
        except AnalysisFailed as error:
            return plain(node.size, str(error).partition(": ")[2])
        reports.put(context.store, node.content, path, report)
    return report


def view_of(context: Context, digest: str, by: str) -> tuple[Row, ...]:
    """A deeper view, worked out when first asked for. Raises AnalysisFailed or Damaged."""
    rows = reports.get_view(context.store, digest, by)
    if rows is None:
        rows = _from_blob(context, digest, partial(context.analyzer.view, by=by))
        reports.put_view(context.store, digest, by, rows)
    return rows


def analyze(context: Context, outputs: Mapping[str, Node]) -> dict[str, Report]:
    return {path: report_of(context, path, node) for path, node in outputs.items() if node.is_file}


def _from_blob(context: Context, digest: str, work: Callable[[str], T]) -> T:
    blobs = context.store.blobs
    blobs.stream(digest, None)
    try:
        return work(blobs.path(digest))
    except AnalysisFailed:
        blobs.require([digest])  # it may have been evicted meanwhile
        raise


def notes(found: Mapping[str, Report]) -> list[str]:
    notes = []
    if damaged := [
        f"{path} ({report.damaged})" for path, report in found.items() if report.damaged
    ]:
        notes.append(f"Could not be analyzed in full: {some(damaged, 3)}.")
    return notes
