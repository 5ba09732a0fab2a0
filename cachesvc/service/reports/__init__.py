"""Reports of a Build's artifacts or of any file, with what has changed."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from analyzers.advice.subject import naming
from analyzers.client import AnalysisFailed
from analyzers.inspection import Inspection
from analyzers.report import Report, Row
from cachesvc.model.findings import (
    ArtifactReport,
    ReportAdvice,
    ReportDependency,
    ReportFact,
    ReportRequest,
    ReportRequirement,
    ReportVersion,
)
from cachesvc.model.request import VIEWS
from cachesvc.pipeline.context import Context
from cachesvc.service.builds import find
from cachesvc.service.reports import (
    bundles,
    choosing,
    comparison,
    debug,
    definitions,
    filtering,
    inspecting,
    regressions,
    runs_on,
    why,
)
from cachesvc.service.reports.files import subjects
from cachesvc.service.reports.files.containers import Opener
from cachesvc.service.reports.files.subjects import Builder, Subject, Subjects

_BINARIES = ("elf", "pe", "coff", "macho", "wasm")
_NO_UNITS = "No readable debug information names its units. Build with -g, and do not strip."


def subjects_of(context: Context, request: ReportRequest) -> Subjects:
    if request.file is None:
        return subjects.of_build(context, find(context, request.build_id, request.directory))
    given = (request.file, *request.more_files)
    return subjects.of_files(context, request.directory, given, "file")


def report(context: Context, request: ReportRequest, build: Builder) -> list[ArtifactReport]:
    if request.runs_on is None:
        return _reports(context, request, build)
    # A yes holds only if every file was judged.
    system = runs_on.system_of(context, request)
    whole = request._replace(runs_on=system, most_artifacts=0)
    return runs_on.summed_up(system, _reports(context, whole, build), request.most_artifacts)


def _reports(context: Context, request: ReportRequest, build: Builder) -> list[ArtifactReport]:
    why.check(request)
    current = subjects_of(context, request)
    inspecting.prepare(current)
    views = [request._replace(by=by) for by in VIEWS] if request.every_view else [request]
    with closing(Opener()) as opener:
        walk, pairs = choosing.start(context, opener, current, views, build)
        finder = debug.Finder(context, request, *walk.sides)
        measured = {}
        if request.try_flags:
            from cachesvc.service.reports.trials import try_flags

            measured = try_flags(context, current.record, build)

        def describe(
            views: Sequence[ReportRequest], new: Subject | None, old: Subject | None
        ) -> Iterator[ArtifactReport]:
            new, old = finder.attached(new, old)
            if new is None:
                return (comparison.gone(view, old) for view in views)
            return _described(views, current, new, old, measured.get(new.path, []))

        found = walk.reports(pairs, describe)
        finder.check_named()
        return why.settled(request, filtering.settled(request, found))


def _described(
    views: Sequence[ReportRequest],
    current: Subjects,
    new: Subject,
    old: Subject | None,
    measured: list[ReportAdvice],
) -> Iterator[ArtifactReport]:
    report, inspection, uninspected = new.report(), Inspection(), None
    inspected = Inspection if report.format == "other" else inspecting.begin(current, new)
    tables = [_table(request, new, report) for request in views]
    try:
        inspection = inspected()
    except AnalysisFailed as error:
        uninspected = _cause(error)
    advice = [*measured, *_advice(new, report, inspection)]
    needs = {each.name for each in report.dependencies}
    earlier = None if uninspected else comparison.inspection_of(current, new, old)
    system = views[0].runs_on
    verdict = runs_on.verdict(system, current, new) if system and report.format != "other" else None
    answers = why.answers(views[0], current, new, report, inspection)
    causes = why.causes_of(views[0], current, new, old, report)
    causes += bundles.causes_of(new, old, report)
    for request, rows, damaged in tables:
        before = None if damaged else comparison.base_of(request, old)
        matches = filtering.matcher(request, new, old if before else None)
        needed = {each.name for each in before[0].dependencies} if before else needs
        unnamed = () if damaged else _why_unnamed(request.by, report.format, rows)
        unnamed += bundles.notes(request, new)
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
            rows=comparison.shown_rows(request, rows, before[1] if before else None, matches),
            by=request.by,
            against=request.against,
            compressed_size=report.compressed_size,
            dependencies_gained=tuple(sorted(needs - needed)),
            dependencies_lost=tuple(sorted(needed - needs)),
            requires=tuple(ReportRequirement(*each) for each in inspection.requires),
            modules=tuple(ReportVersion(*each) for each in inspection.modules),
            hardening=inspection.hardening,
            advice=tuple(sorted(advice, key=lambda each: -each.saves)),
            warnings=regressions.warnings(inspection, earlier),
            notes=inspection.notes + (debug.notes(request, new, old) or unnamed),
            runs_on=verdict,
            metadata=tuple(ReportFact(*each) for each in inspection.metadata),
            why=answers,
            causes=causes,
            debug_file=debug.main_file(request, new),
            definitions=()
            if damaged
            else definitions.wanted(request, new, old if before else None),
        )
        yield comparison.with_measures(artifact, report, old, before[0] if before else None)


def _table(
    request: ReportRequest, subject: Subject, report: Report
) -> tuple[ReportRequest, Sequence[Row], str | None]:
    """The view that could be had, its rows, and any damage."""
    try:
        return request, subject.rows(report, request.by), report.damaged
    except AnalysisFailed as error:
        return request._replace(by=VIEWS[0]), report.rows, report.damaged or _cause(error)


def _advice(subject: Subject, report: Report, inspection: Inspection) -> Iterator[ReportAdvice]:
    """A file in an archive is changed before it is packed, and a library's users lie outside."""
    name = subject.packed_as or subject.path
    for each in inspection.advice:
        is_interface = each.action == "hide_exports" and report.kind == "shared_library"
        if not (subject.packed_as and is_interface):
            yield ReportAdvice(*naming(each, name))


def _why_unnamed(by: str, format: str, rows: Sequence[Row]) -> tuple[str, ...]:
    """For a binary whose bytes all stayed with their sections, whose names are in brackets."""
    is_unnamed = format in _BINARIES and all(row.name.startswith("[") for row in rows)
    return (_NO_UNITS,) if by == "units" and is_unnamed else ()


def _cause(error: AnalysisFailed) -> str:
    """Less the file's name, which may be that of a Blob."""
    return str(error).partition(": ")[2]
