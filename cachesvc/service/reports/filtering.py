"""Which rows `--filter` keeps."""

import contextlib
import re
from collections.abc import Callable

from analyzers.client import AnalysisFailed
from analyzers.symbols import definitions
from cachesvc.model.findings import ArtifactReport, ReportRequest
from cachesvc.service.reports.files.subjects import Subject
from cachesvc.store.blobs import Damaged

# Mangled names cost a second reading of the file. A plain word of one is in the shown name too.
_MAY_BE_MANGLED = re.compile(r"(?=.*(?:[0-9?@$]|_[ZR]))[\w?@$.]+", re.ASCII)


def matcher(request: ReportRequest, *subjects: Subject | None) -> Callable[[str], bool] | None:
    """A row's name matches in any letter case. In a mangled name, the case is part of the code."""
    text = request.filter
    if text is None:
        return None
    by_mangled: set[str] = set()
    if request.by in ("symbols", "templates") and _MAY_BE_MANGLED.fullmatch(text):
        for subject in filter(None, subjects):
            with contextlib.suppress(AnalysisFailed, Damaged):
                known = definitions.by_name(subject.rows(subject.report(), "definitions"))
                by_mangled.update(
                    name for name, each in known.items() if any(text in m for m in each.mangled)
                )
    folded = text.casefold()
    return lambda name: folded in name.casefold() or name in by_mangled or name == "[file]"


def settled(request: ReportRequest, reports: list[ArtifactReport]) -> list[ArtifactReport]:
    """With a note if the filter left nothing anywhere."""
    if request.filter is None or any(row.is_part for each in reports for row in each.rows):
        return reports
    changed = " that changed" * bool(request.against and request.limit)
    note = f"No row{changed} has {request.filter[:200]!r} in its name, by {request.by}."
    return [*(each._replace(notes=(*each.notes, note)) for each in reports[:1]), *reports[1:]]
