"""Give each subject of a report its own separate debug files, and word what came of the search."""

import os
from collections.abc import Iterator, Sequence

from analyzers.client import AnalysisFailed
from analyzers.debug_files import NO_DEBUG_FILES, DebugFiles, Refusal
from analyzers.inspection import Surroundings
from analyzers.magic import is_bundle
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRequest
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.resolve import gate
from cachesvc.sandbox.view import within
from cachesvc.service.reports.files.subjects import Subject, Subjects, confined, may_measure

Pair = tuple[Subject | None, Subject | None]

_FIELD = "debug_files"
_MOST_REFUSALS = 3  # of one file. A choice: a stale folder may have a .dwo for each of its units


class Finder:
    """Searches for one report. Without a base, an older subject is from the previous build."""

    def __init__(
        self, context: Context, request: ReportRequest, current: Subjects, base: Subjects
    ) -> None:
        self._request = request
        self._sides = current, base if request.against else _before(context, current)
        self._named = {_named(context, request, current, at): at for at in request.debug_files}
        self._searched: list[Subject] = []

    def attached(self, new: Subject | None, old: Subject | None) -> Pair:
        return self._attached(new, self._sides[0]), self._attached(old, self._sides[1])

    def check_named(self) -> None:
        """Each file that the user named has been offered to every subject, and must fit one."""
        used = {path for subject in self._searched for path in subject.debug.used}
        for real, path in self._named.items():
            if not any(within(each, real) for each in used):
                raise _unmatched(path, real, self._searched)

    def _attached(self, subject: Subject | None, side: Subjects) -> Subject | None:
        request, named = self._request, [*self._named]
        with_units = any((request.by == "units", request.every_view, request.against, request.why))
        if subject is None or not (with_units or named or request.by != "sections"):
            return subject
        found = _search(subject, side.around(subject), request.directory, named, with_units)
        self._searched.append(subject._replace(debug=found))
        refused = tuple(
            each for each in found.refused if each.path in found.used or not _is_named(each, named)
        )
        return subject._replace(debug=found._replace(refused=refused))


def main_file(request: ReportRequest, subject: Subject) -> str | None:
    return _shown(request, subject.debug.used[0]) if subject.debug.used else None


def notes(request: ReportRequest, new: Subject, old: Subject | None) -> tuple[str, ...]:
    found = list(_notes(request, new.debug))
    if request.by == "sections":
        return tuple(found)
    if new.debug.missing:
        missing = some([*new.debug.missing], 3)
        what = "source map is" if is_bundle(new.path) else "debug information is in"
        found.append(
            f"Its {what} {missing}, which was not found. "
            "--debug-file names a file or folder that has it."
        )
    if old and request.against:
        found += (f"Of the base: {note}" for note in _notes(request, old.debug))
    if old and bool(new.debug.files) != bool(old.debug.files):
        side = "this side" if new.debug.files else "the base"
        found.append(f"Only {side} has a debug file, so rows may differ by their names alone.")
    return tuple(found)


def _notes(request: ReportRequest, debug: DebugFiles) -> Iterator[str]:
    for path, reason in debug.refused[:_MOST_REFUSALS]:
        lead = "The debug file" if path in debug.used else "Not used:"
        yield f"{lead} {_shown(request, path)} {reason}." if path else f"{reason}."
    if (more := len(debug.refused) - _MOST_REFUSALS) > 0:
        yield f"Other debug files that were not used: {more}."


def _shown(request: ReportRequest, path: str) -> str:
    return os.path.relpath(path, request.directory) if within(path, request.directory) else path


def _is_named(refusal: Refusal, named: Sequence[str]) -> bool:
    """As a file or a bundle, not as one of the files in a folder."""
    return refusal.path in named or refusal.path.partition("/Contents/Resources/")[0] in named


def _named(context: Context, request: ReportRequest, current: Subjects, path: str) -> str:
    real = gate.confine(context, os.path.join(request.directory, path), _FIELD)
    is_output = any(within(output, real) for output in current.surroundings.files)
    is_there = os.path.exists(real) and may_measure(context, request.directory, real)
    if not path or not (is_output or is_there):
        raise CachesvcError("no_such_file", f"There is no debug file {path!r}.", field=_FIELD)
    return real


def _unmatched(path: str, real: str, subjects: Sequence[Subject]) -> CachesvcError:
    refusals = (each for subject in subjects for each in subject.debug.refused)
    reason = next((why for at, why in refusals if within(at, real)), None)
    programs = some(list(dict.fromkeys(subject.path for subject in subjects)), 3)
    message = f"{path} does not describe {programs}"
    return CachesvcError(
        "debug_file_mismatch",
        f"{message}. It {reason}." if reason else f"{message}.",
        field=_FIELD,
        hint="Give the debug file that was made together with the program, library or bundle.",
    )


def _before(context: Context, current: Subjects) -> Subjects:
    """The outputs that a build replaced, in their places."""
    if current.record is None:
        return current
    root, replaced = current.record.build.root, current.record.previous or {}
    files = {f"{root}/{path}": context.store.blobs.path(blob) for path, blob in replaced.items()}
    around = current.surroundings._replace(files={**current.surroundings.files, **files})
    return current._replace(surroundings=around)


def _may_gain(subject: Subject, wants_more_than_symbols: bool) -> bool:
    """A search waits for lief, which the view of a file that has its own symbols need not do."""
    if is_bundle(subject.path):
        return True
    report = subject.report()
    if report.format == "elf" and not wants_more_than_symbols:
        return all(row.name != ".symtab" for row in report.rows)
    return report.format in ("elf", "pe", "macho")


def _search(
    subject: Subject, around: Surroundings, directory: str, named: list[str], with_units: bool
) -> DebugFiles:
    """A file can name any path as its debug file, which must not widen what the caller sees."""
    context = subject.context
    if os.path.isdir(subject.file) or not _may_gain(subject, with_units or bool(named)):
        return NO_DEBUG_FILES
    root = context.rights.root
    around = confined(context, around) if root else around
    try:
        while True:  # each round hides a file that the one before came upon
            found = context.analyzer.debug_files(
                subject.file, around, named, with_units, subject.path
            )
            seen = (*found.used, *(each.path for each in found.refused))
            own = {os.path.realpath(path) for path in seen if root and path not in around.files}
            ignored = [
                path
                for path in own.difference(around.hidden)
                if within(path, root or "") and not may_measure(context, directory, path)
            ]
            if not ignored:
                return found
            around = around._replace(hidden=(*around.hidden, *ignored))
    except AnalysisFailed as error:
        cause = str(error).partition(": ")[2]
        return DebugFiles(refused=(Refusal("", f"No debug file was used: {cause}"),))
