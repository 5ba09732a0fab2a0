"""Reports of a Build's artifacts or of any file, with what has changed."""

import os
from collections.abc import Iterator, Sequence

from analyzers.advice.subject import naming
from analyzers.client import AnalysisFailed
from analyzers.inspection import Inspection
from analyzers.report import Row
from cachesvc.model.findings import (
    ArtifactReport,
    ReportAdvice,
    ReportDependency,
    ReportRequest,
    ReportVersion,
)
from cachesvc.model.request import VIEWS
from cachesvc.pipeline.context import Context
from cachesvc.service.builds import find
from cachesvc.service.reports import comparison, pairing, regressions, subjects
from cachesvc.service.reports.subjects import Builder, Subject, Subjects

_BINARIES = ("elf", "pe", "coff", "macho", "wasm")
_NO_UNITS = "No readable debug information names its units. Build with -g, and do not strip."


def report(context: Context, request: ReportRequest, build: Builder) -> list[ArtifactReport]:
    if request.file is not None:
        current = subjects.of_file(context, request.directory, request.file, "file")
    else:
        current = subjects.of_build(context, find(context, request.build_id, request.directory))
    paths = list(current.by_path)
    if request.artifact is not None:
        paths = [pairing.named(_from_root(request, current), paths)]
    if request.against:
        base = subjects.to_compare(
            context, request.against, request.directory, current.record, build
        )
        pairs = pairing.paired(current, paths, base, is_whole=request.artifact is None)
    else:
        pairs = [(current.by_path[path], pairing.previous(current, path)) for path in paths]
    measured = {}
    if request.try_flags:
        from cachesvc.service.reports.trials import try_flags

        measured = try_flags(context, current.record, build)
    views = [request._replace(by=by) for by in VIEWS] if request.every_view else [request]
    found: list[ArtifactReport] = []
    for new, old in pairs[: request.most_artifacts or None]:
        if new:
            found += _described(views, current, new, old, measured.get(new.path, []))
        else:
            found += (comparison.gone(view, old) for view in views)
    return found


def _from_root(request: ReportRequest, current: Subjects) -> str:
    """The artifact's path in its build, also when it is absolute or starts from a subfolder."""
    assert request.artifact is not None
    if os.path.normpath(request.artifact) in current.by_path or not request.artifact:
        return request.artifact
    whole = os.path.join(request.directory, request.artifact)
    path = os.path.relpath(whole, current.surroundings.place)
    return path if path in current.by_path else request.artifact


def _described(
    views: Sequence[ReportRequest],
    current: Subjects,
    new: Subject,
    old: Subject | None,
    measured: list[ReportAdvice],
) -> Iterator[ArtifactReport]:
    report, inspection, uninspected = new.report(), Inspection(), None
    try:
        if report.format != "other":
            inspection = current.inspect(new)
    except AnalysisFailed as error:
        uninspected = _cause(error)
    advice = [*measured, *(ReportAdvice(*naming(each, new.path)) for each in inspection.advice)]
    needs = {each.name for each in report.dependencies}
    earlier = None if uninspected else comparison.inspection_of(current, new, old)
    for request in views:
        rows, damaged = report.rows, report.damaged
        try:
            rows = new.rows(report, request.by)
        except AnalysisFailed as error:
            damaged = damaged or _cause(error)
            request = request._replace(by=VIEWS[0])
        before = None if damaged else comparison.base_of(request, old)
        needed = {each.name for each in before[0].dependencies} if before else needs
        artifact = ArtifactReport(
            path=new.path,
            format=report.format,
            kind=report.kind,
            arch=report.arch,
            size=report.size,
            size_delta=report.size - before[0].size if before else None,
            memory_size=report.memory_size,
            damaged=damaged or uninspected,
            dependencies=tuple(ReportDependency(*each) for each in inspection.libraries)
            or tuple(ReportDependency(*each, status="system") for each in report.dependencies),
            rows=comparison.shown_rows(request, rows, before[1] if before else None),
            by=request.by,
            against=request.against,
            compressed_size=report.compressed_size,
            dependencies_gained=tuple(sorted(needs - needed)),
            dependencies_lost=tuple(sorted(needed - needs)),
            requires=tuple(ReportVersion(*each) for each in inspection.requires),
            modules=tuple(ReportVersion(*each) for each in inspection.modules),
            hardening=inspection.hardening,
            advice=tuple(sorted(advice, key=lambda each: -each.saves)),
            notes=() if damaged else _why_unnamed(request.by, report.format, rows),
            warnings=regressions.warnings(inspection, earlier),
        )
        yield comparison.with_measures(artifact, report, old, before[0] if before else None)


def _why_unnamed(by: str, format: str, rows: Sequence[Row]) -> tuple[str, ...]:
    """For a binary whose bytes all stayed with their sections, whose names are in brackets."""
    is_unnamed = format in _BINARIES and all(row.name.startswith("[") for row in rows)
    return (_NO_UNITS,) if by == "units" and is_unnamed else ()


def _cause(error: AnalysisFailed) -> str:
    """Less the file's name, which may be that of a Blob."""
    return str(error).partition(": ")[2]
