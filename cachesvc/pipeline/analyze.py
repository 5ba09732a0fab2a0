"""Analyze: a Report for each output. A file that cannot be analyzed never fails a build."""

from collections.abc import Mapping

from analyzers.client import AnalysisFailed
from analyzers.report import Report, plain
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.wording import some
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.source.tree import Node
from cachesvc.store import reports


def report_of(context: Context, node: Node) -> Report:
    """The Report of a stored output. Raises Damaged if that needs a Blob which is gone."""
    if not node.compiled:
        return plain(node.size)
    report = reports.get(context.store, node.content)
    if report is None:
        context.store.blobs.stream(node.content, None)
        try:
            report = context.analyzer.analyze(context.store.blobs.path(node.content))
        except AnalysisFailed as error:
            context.store.blobs.stream(node.content, None)  # it may have been evicted meanwhile
            return plain(node.size, str(error).partition(": ")[2])
        reports.put(context.store, node.content, report)
    return report


def analyze(context: Context, outputs: Mapping[str, Node]) -> dict[str, Report]:
    return {path: report_of(context, node) for path, node in outputs.items() if node.is_file}


def notes(found: Mapping[str, Report]) -> list[str]:
    notes = []
    if lost := [path for path, report in found.items() if _searches_container(report)]:
        notes.append(
            f"The RUNPATH of {some(lost)} points into the container, so its libraries will not be "
            "found from the checkout. Link with $ORIGIN (for CMake, "
            "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON), or set LD_LIBRARY_PATH."
        )
    if damaged := [
        f"{path} ({report.damaged})" for path, report in found.items() if report.damaged
    ]:
        notes.append(f"Could not be analyzed in full: {some(damaged, 3)}.")
    return notes


def _searches_container(report: Report) -> bool:
    return any((path + "/").startswith(WORKSPACE + "/") for path in report.search_paths)
