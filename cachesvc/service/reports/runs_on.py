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
from cachesvc.service.reports.files.subjects import Subject, Subjects
from cachesvc.service.reports.members import NOT_ALL_READ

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


def summed_up(system: str, reports: Sequence[ArtifactReport], most: int) -> list[ArtifactReport]:
    """A folder or an archive runs where all the files in it do.

    If only the `most` first are wanted, those that fail come first.
    """
    if not any(each.runs_on or each.unread for each in reports):
        message = f"There is no program or library here to judge for {system}."
        hint = "Only ELF, PE and Mach-O files that can be loaded get a verdict."
        raise CachesvcError("no_programs", message, field="runs_on", hint=hint)
    parts: dict[str, list[ReportRunsOn]] = {}
    holders = {each.path: each.inside for each in reports}
    for each in reports:
        unseen = (f"{NOT_ALL_READ}: {each.unread}.",) if each.unread else ()
        own = ReportRunsOn(system, False, unseen) if unseen else each.runs_on
        holder = each.path if unseen else each.inside
        while own and holder is not None:
            parts.setdefault(holder, []).append(_with_name(own, os.path.basename(each.path)))
            holder = holders.get(holder)
    judged = [
        each._replace(runs_on=_joined(system, parts[each.path])) if each.path in parts else each
        for each in reports
    ]
    if 0 < most < len(judged):
        return sorted(judged, key=lambda each: not each.runs_on or each.runs_on.ok)[:most]
    return judged


def _with_name(found: ReportRunsOn, name: str) -> ReportRunsOn:
    """A reason opens with the library that has the need, or with "It" for the file itself."""
    reasons = (name + why[2:] if why.startswith("It ") else why for why in found.reasons)
    return found._replace(reasons=tuple(reasons))


def _joined(system: str, parts: Sequence[ReportRunsOn]) -> ReportRunsOn:
    reasons = dict.fromkeys(why for each in parts for why in each.reasons)
    assumed = dict.fromkeys(name for each in parts for name in each.assumed)
    return ReportRunsOn(system, not reasons, tuple(reasons), tuple(assumed))
