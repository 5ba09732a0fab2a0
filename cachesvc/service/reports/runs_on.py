"""The verdicts of `--runs-on`, for a named system or a sysroot."""

import os
from collections.abc import Sequence

from analyzers import systems
from analyzers.client import AnalysisFailed
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ArtifactReport, ReportRequest, ReportRunsOn
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver.runs_on import shown, unread
from cachesvc.pipeline.resolve import gate
from cachesvc.service.reports.subjects import Subject, Subjects

_LIBRARY_FOLDERS = ("lib", "lib64", "usr")


def system_of(context: Context, request: ReportRequest) -> str:
    """A system's name, or the real path of a sysroot. A name wins over a folder of that name."""
    text = request.runs_on or ""
    if named := systems.named(text):
        return named.name
    hint = f"Give a sysroot's folder, or one of: {systems.KNOWN}."
    real = gate.confine(context, os.path.join(request.directory, text), "runs_on")
    if not text or not os.path.isdir(real):
        message = f"{text[:200] or 'An empty name'} is not a known system or a folder."
        raise CachesvcError("unknown_system", message, field="runs_on", hint=hint)
    if not any(os.path.lexists(os.path.join(real, name)) for name in _LIBRARY_FOLDERS):
        message = f"{text} is no sysroot: it has no lib, lib64 or usr."
        raise CachesvcError("unknown_system", message, field="runs_on", hint=hint)
    return real


def verdict(system: str, current: Subjects, subject: Subject) -> ReportRunsOn | None:
    """None for a file that is no program or library."""
    try:
        found = subject.context.analyzer.runs_on(subject.file, current.around(subject), system)
    except AnalysisFailed as error:
        return unread(system, error)
    return shown(system, found)


def summed_up(system: str, reports: Sequence[ArtifactReport]) -> list[ArtifactReport]:
    """A folder or an archive runs where all the files in it do."""
    members: dict[str, dict[str, ReportRunsOn]] = {}
    holders = {each.path: each.inside for each in reports}
    for each in reports:
        holder = each.inside
        while each.runs_on and holder is not None:
            members.setdefault(holder, {})[each.path] = each.runs_on
            holder = holders.get(holder)
    if not any(each.runs_on for each in reports):
        message = f"There is no program or library here to judge for {system}."
        hint = "Only ELF, PE and Mach-O files that can be loaded get a verdict."
        raise CachesvcError("no_programs", message, field="runs_on", hint=hint)
    return [
        each._replace(runs_on=_joined(system, members[each.path])) if each.path in members else each
        for each in reports
    ]


def _joined(system: str, members: dict[str, ReportRunsOn]) -> ReportRunsOn:
    reasons = tuple(f"{path}: {why}" for path, each in members.items() for why in each.reasons)
    assumed = dict.fromkeys(name for each in members.values() for name in each.assumed)
    return ReportRunsOn(system, not reasons, reasons, tuple(assumed))
