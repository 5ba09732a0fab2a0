"""Why a part of an artifact is there, and what caused a change in its size."""

import contextlib
import os
from collections.abc import Sequence

from analyzers.client import AnalysisFailed
from analyzers.inspection import Inspection
from analyzers.report import Report
from analyzers.why_records import Inputs, Side
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ArtifactReport, ReportRequest, ReportWhy
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver import causes
from cachesvc.pipeline.notes.wording import some
from cachesvc.service.builds import find
from cachesvc.service.reports.files.subjects import Subject, Subjects, outputs_of
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.history import Record

# Choices. A smaller change has its cause in the rows. A larger file takes many seconds to scan,
# which only a comparison that was asked for may spend.
_CAUSES_FROM_CHANGE, _UNASKED_UP_TO_SIZE = 2 << 10, 16 << 20
_MOST_NAMES, _LONGEST_NAME = 50, 4096
_NOT_LINKED = "Only a linked ELF, PE or Wasm file can be explained."


def check(request: ReportRequest) -> None:
    if not all(name.strip() for name in request.why):
        hint = "Name a symbol, an archive member, a library, a source file or a package."
        raise CachesvcError("usage", "The name to explain is empty.", field="why", hint=hint)
    if len(request.why) > _MOST_NAMES or any(len(name) > _LONGEST_NAME for name in request.why):
        message = f"At most {_MOST_NAMES} names of {_LONGEST_NAME} characters can be explained."
        raise CachesvcError("usage", message, field="why")


def answers(
    request: ReportRequest, current: Subjects, subject: Subject, report: Report, found: Inspection
) -> tuple[ReportWhy, ...]:
    """One for each name, with an empty `found` if this file lacks it: see `settled`."""
    names = tuple(dict.fromkeys(request.why))
    if not names or report.format not in causes.FORMATS:
        return tuple(ReportWhy(name, 0, (), notes=(_NOT_LINKED,)) for name in names)
    files = current.around(subject).files
    shared = [
        (each.name, files.get(each.path, each.path))
        for each in found.libraries
        if each.path and not each.needed_by
    ]
    side = _side(request, current, subject)
    side = side._replace(inputs=side.inputs._replace(shared=shared))
    try:
        return tuple(map(ReportWhy._make, subject.context.analyzer.why(side, names)))
    except AnalysisFailed as error:
        note = f"It cannot be explained: {str(error).partition(': ')[2]}."
        return tuple(ReportWhy(name, 0, (), notes=(note,)) for name in names)


def settled(request: ReportRequest, reports: Sequence[ArtifactReport]) -> list[ArtifactReport]:
    """Each artifact keeps the answers that it has. A name that none has is an error."""
    for name in request.why:
        about = [(each.path, why) for each in reports for why in each.why if why.name == name]
        if not any(why.found for _, why in about):
            notes = dict.fromkeys(note for _, why in about for note in why.notes)
            hints = [note for note in notes if note != _NOT_LINKED] or [*notes]
            paths = [*dict.fromkeys(path for path, why in about if _NOT_LINKED not in why.notes)]
            raise CachesvcError(
                "unknown_name",
                f"No symbol, archive member, library, source file or package named {name[:200]} "
                f"was found{f' in {some(paths, 3)}' if paths else ''}.",
                field="why",
                hint=" ".join(hints[:3]) or "The view by symbols lists the names.",
            )
    return [each._replace(why=tuple(why for why in each.why if why.found)) for each in reports]


def causes_of(
    request: ReportRequest, current: Subjects, new: Subject, old: Subject | None, report: Report
) -> tuple[str, ...]:
    """Nothing where they cannot be told: the rows still show the change."""
    if old is None or report.damaged or report.format not in causes.FORMATS:
        return ()
    with contextlib.suppress(AnalysisFailed, Damaged):
        before = old.report()
        is_worth = abs(report.size - before.size) >= _CAUSES_FROM_CHANGE and (
            request.against or max(report.size, before.size) <= _UNASKED_UP_TO_SIZE
        )
        if is_worth and before.format == report.format and not before.damaged:
            now, then = _side(request, current, new), _side(request, current, old)
            then = then._replace(inputs=then.inputs._replace(is_complete=False))
            return tuple(map(causes.sentence, new.context.analyzer.causes(now, then)))
    return ()


def _side(request: ReportRequest, current: Subjects, subject: Subject) -> Side:
    context, inputs = subject.context, Inputs()
    record = current.record if subject.node else _build_of(context, request, subject.file)
    entry = record and context.store.index.read(lambda txn: entries.get(txn, record.entry or ""))
    if record and entry:
        with contextlib.suppress(Damaged):
            inputs = causes.inputs_of(context, entry, outputs_of(context, record))
    elif not subject.node and context.rights.sees_ignored and context.rights.sees_host:
        inputs = Inputs(own=_beside(subject.file))
    around = current.around(subject)
    system = [path for path in inputs.system if around.shows(os.path.realpath(path))]
    return Side(subject.file, inputs._replace(system=system), subject.debug)


def _build_of(context: Context, request: ReportRequest, file: str) -> Record | None:
    """The latest build here, if it seems to have made this file."""
    with contextlib.suppress(CachesvcError, OSError):
        record = find(context, None, request.directory)
        node = outputs_of(context, record).get(os.path.relpath(file, record.build.root))
        if node and node.size == os.path.getsize(file):
            return record
    return None


def _beside(file: str) -> list[tuple[str, str]]:
    with contextlib.suppress(OSError), os.scandir(os.path.dirname(file)) as listed:
        return sorted((e.name, e.path) for e in listed if e.name.endswith(causes.LINKABLE))
    return []
