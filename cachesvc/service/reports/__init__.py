"""Reports of a Build's artifacts or of any file, with what has changed."""

import contextlib
import heapq
import os
from collections.abc import Collection, Iterator, Sequence

from analyzers.advice.subject import naming
from analyzers.client import AnalysisFailed
from analyzers.inspection import Inspection
from analyzers.report import Report, Row, plain
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import (
    ArtifactReport,
    ReportAdvice,
    ReportDependency,
    ReportRequest,
    ReportRow,
    ReportVersion,
)
from cachesvc.model.request import VIEWS
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.service.builds import find
from cachesvc.service.reports import subjects
from cachesvc.service.reports.subjects import Builder, Subject, Subjects
from cachesvc.source.tree import Node
from cachesvc.store.blobs import Damaged

_BINARIES = ("elf", "pe", "coff", "macho", "wasm")
_NO_UNITS = "No readable debug information names its units. Build with -g, and do not strip."


def report(context: Context, request: ReportRequest, build: Builder) -> list[ArtifactReport]:
    if request.file is not None:
        current = subjects.of_file(context, request.directory, request.file, "file")
    else:
        current = subjects.of_build(context, find(context, request.build_id, request.directory))
    paths = list(current.by_path)
    if request.artifact is not None:
        paths = [_named(_from_root(request, current), paths)]
    if request.against:
        base = subjects.to_compare(
            context, request.against, request.directory, current.record, build
        )
        pairs = _paired(current, paths, base, is_whole=request.artifact is None)
    else:
        pairs = [(current.by_path[path], _previous(current, path)) for path in paths]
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
            found += (_gone(view, old) for view in views)
    return found


def _from_root(request: ReportRequest, current: Subjects) -> str:
    """The artifact's path in its build, also when it is absolute or starts from a subfolder."""
    assert request.artifact is not None
    if os.path.normpath(request.artifact) in current.by_path or not request.artifact:
        return request.artifact
    whole = os.path.join(request.directory, request.artifact)
    path = os.path.relpath(whole, current.surroundings.place)
    return path if path in current.by_path else request.artifact


def _named(artifact: str, paths: Collection[str]) -> str:
    alike = _alike(artifact, paths)
    if len(alike) == 1:
        return alike[0]
    raise CachesvcError(
        "unknown_artifact",
        f"The build has {'several artifacts' if alike else 'no artifact'} named {artifact}.",
        field="artifact",
        hint=f"Choose among: {some(alike or [*paths], 10)}." if paths else "It made no outputs.",
    )


def _alike(name: str, paths: Collection[str]) -> list[str]:
    wanted = os.path.normpath(name)
    return [wanted] if wanted in paths else [p for p in paths if p.endswith("/" + wanted)]


def _paired(
    current: Subjects, paths: list[str], base: Subjects, *, is_whole: bool
) -> list[tuple[Subject | None, Subject | None]]:
    """Builds pair up by path. A lone file pairs with the only artifact, or that of its name."""
    news, olds = {path: current.by_path[path] for path in paths}, base.by_path
    if current.record and base.record:
        gone = [(None, old) for path, old in olds.items() if is_whole and path not in news]
        return [*((new, olds.get(path)) for path, new in news.items()), *gone]
    (lone,), many = (olds.values(), news) if current.record else (news.values(), olds)
    ending = [path for path in many if lone.file.endswith("/" + path)]
    if len(many) == 1 or len(ending) == 1:
        other = many[(ending or [*many])[0]]
    else:
        other = many[_named(os.path.basename(lone.path), many)]
    return [(other, lone) if current.record else (lone, other)]


def _previous(current: Subjects, path: str) -> Subject | None:
    subject = current.by_path[path]
    digest = (current.record.previous or {}).get(path) if current.record else None
    if digest is None or subject.node is None:
        return None
    file = subject.context.store.blobs.path(digest)
    if not os.path.exists(file):
        return None
    node: Node = subject.node._replace(content=digest, size=os.path.getsize(file))
    return subject._replace(file=file, node=node)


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
    for request in views:
        rows, damaged = report.rows, report.damaged
        try:
            rows = new.rows(report, request.by)
        except AnalysisFailed as error:
            damaged = damaged or _cause(error)
            request = request._replace(by=VIEWS[0])
        before = None if damaged else _before(request, old)
        needed = {each.name for each in before[0].dependencies} if before else needs
        yield ArtifactReport(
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
            rows=_rows(request, rows, before[1] if before else None),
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
        )


def _why_unnamed(by: str, format: str, rows: Sequence[Row]) -> tuple[str, ...]:
    """For a binary whose bytes all stayed with their sections, whose names are in brackets."""
    is_unnamed = format in _BINARIES and all(row.name.startswith("[") for row in rows)
    return (_NO_UNITS,) if by == "units" and is_unnamed else ()


def _cause(error: AnalysisFailed) -> str:
    """Less the file's name, which may be that of a Blob."""
    return str(error).partition(": ")[2]


def _before(request: ReportRequest, old: Subject | None) -> tuple[Report, Sequence[Row]] | None:
    """None where a change would mislead: half of a binary is no saving, and no base either."""
    if old is None:
        return (plain(0), ()) if request.against else None
    with contextlib.suppress(AnalysisFailed, *(() if request.against else (Damaged,))):
        report = old.report()
        if not report.damaged:
            return report, old.rows(report, request.by)
    return None


def _gone(request: ReportRequest, old: Subject | None) -> ArtifactReport:
    """An artifact that only the base has."""
    assert old
    report, rows = _before(request, old) or (old.report(), ())
    return ArtifactReport(
        *(old.path, report.format, report.kind, report.arch, 0, -report.size, 0, None, ()),
        rows=_rows(request, (), rows),
        by=request.by,
        against=request.against,
        dependencies_lost=tuple(each.name for each in report.dependencies),
    )


def _rows(
    request: ReportRequest, rows: Sequence[Row], before: Sequence[Row] | None
) -> tuple[ReportRow, ...]:
    """Those past the limit become one, so the sizes and their changes still add up."""
    limit = request.limit
    if before is None:
        shown = [ReportRow(*row, None) for row in rows[: limit or None]]
        count, change = len(rows), None
    else:
        old = {row.name: row.size for row in before}
        every = [ReportRow(*row, row.size - old.pop(row.name, 0)) for row in rows]
        every += (ReportRow(name, 0, 0, -size) for name, size in old.items() if size)
        count, change = len(every), sum(row.size_delta or 0 for row in every)
        shown = every[: limit or None]
        if request.against:
            listed = [row for row in every if row.size_delta] if limit else every
            shown = heapq.nlargest(limit or count, listed, key=lambda row: abs(row.size_delta or 0))
    if len(shown) == count:
        return tuple(shown)
    others = ReportRow(
        f"[{count - len(shown)} others]",
        sum(row.size for row in rows) - sum(row.size for row in shown),
        sum(row.memory_size for row in rows) - sum(row.memory_size for row in shown),
        None if change is None else change - sum(row.size_delta or 0 for row in shown),
    )
    return (*shown, others)
