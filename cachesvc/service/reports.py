"""Reports of a Build's artifacts, or of any file."""

import os

from analyzers.client import AnalysisFailed
from analyzers.report import Report, plain
from cachesvc.errors import CachesvcError
from cachesvc.pipeline import gate
from cachesvc.pipeline.analyze import report_of
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.wording import some
from cachesvc.result import ArtifactReport, Build, ReportDependency, ReportRow
from cachesvc.service.builds import find
from cachesvc.store import entries, reports


def of_build(
    context: Context, build: Build, artifact: str | None, limit: int
) -> list[ArtifactReport]:
    record = find(context, build.build_id, build.root)
    if record.details is None:
        raise CachesvcError(
            "no_artifacts",
            f"Build {build.build_id} has no artifacts: its status is {record.build.result.status}.",
            field="build_id",
            hint="Name a build that succeeded.",
        )
    outputs = entries.get_details(context.store, record.details).outputs
    deltas = {each.path: each.size_delta for each in record.build.result.artifacts}
    paths = [*deltas, *(p for p, node in outputs.items() if node.is_file and p not in deltas)]
    previous = record.previous or {}
    return [
        _shown(
            path,
            report_of(context, outputs[path]),
            reports.get(context.store, previous[path]) if path in previous else None,
            limit,
        )._replace(size_delta=deltas.get(path))
        for path in (paths if artifact is None else [_named(artifact, paths)])
    ]


def of_file(context: Context, path: str, limit: int) -> ArtifactReport:
    real = gate.confine(context, path, "file")
    if not os.path.isfile(real) or not os.access(real, os.R_OK):
        raise CachesvcError("no_such_file", f"{path} is not a readable file.", field="file")
    try:
        report = context.analyzer.analyze(real)
    except AnalysisFailed as error:
        report = plain(os.path.getsize(real), str(error))
    return _shown(path, report, None, limit)


def _named(artifact: str, paths: list[str]) -> str:
    wanted = os.path.normpath(artifact)
    alike = [wanted] if wanted in paths else [p for p in paths if p.endswith("/" + wanted)]
    if len(alike) == 1:
        return alike[0]
    raise CachesvcError(
        "unknown_artifact",
        f"The build has {'several artifacts' if alike else 'no artifact'} named {artifact}.",
        field="artifact",
        hint=f"Choose among: {some(alike or paths, 10)}." if paths else "It made no outputs.",
    )


def _shown(path: str, report: Report, before: Report | None, limit: int) -> ArtifactReport:
    return ArtifactReport(
        path=path,
        format=report.format,
        kind=report.kind,
        arch=report.arch,
        size=report.size,
        size_delta=None,
        memory_size=report.memory_size,
        damaged=report.damaged,
        dependencies=tuple(ReportDependency(*each) for each in report.dependencies),
        rows=_limited(_rows(report, before), limit),
    )


def _rows(report: Report, before: Report | None) -> list[ReportRow]:
    if before is None or report.damaged or before.damaged:
        return [ReportRow(row.name, row.size, row.memory_size, None) for row in report.rows]
    old = {row.name: row.size for row in before.rows}
    rows = [
        ReportRow(row.name, row.size, row.memory_size, row.size - old.pop(row.name, 0))
        for row in report.rows
    ]
    return rows + [ReportRow(name, 0, 0, -size) for name, size in old.items() if size]


def _limited(rows: list[ReportRow], limit: int) -> tuple[ReportRow, ...]:
    if not limit or len(rows) <= limit:
        return tuple(rows)
    rest = rows[limit:]
    others = ReportRow(
        f"[{len(rest)} others]",
        sum(row.size for row in rest),
        sum(row.memory_size for row in rest),
        None if rest[0].size_delta is None else sum(row.size_delta or 0 for row in rest),
    )
    return (*rows[:limit], others)
