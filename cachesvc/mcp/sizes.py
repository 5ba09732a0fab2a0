"""The reply of `size_report`: whole artifacts, each cut so that what matters most stays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from cachesvc.mcp.reply import MAX_CHARACTERS, json_size, shortened
from cachesvc.model.findings import (
    ArtifactReport,
    ReportDependency,
    ReportRequest,
    ReportWhy,
    published,
)
from cachesvc.model.result import Build, as_json

T = TypeVar("T")

_MOST_REPORTS = 20  # as many artifacts as a build's reply lists
_LONGEST_NAME = 200  # a choice, since one C++ symbol can fill a reply
_ROOM = MAX_CHARACTERS - 700  # the rest is for the notes
# Characters for each list of an artifact. Choices, which leave a third of the room for the rows.
_SHARES = {
    "advice": 2_200,
    "dependencies": 1_500,
    "modules": 600,
    "dependencies_gained": 250,
    "dependencies_lost": 250,
    "metadata": 300,
    "warnings": 600,
    "causes": 600,
    "notes": 600,
}
_SENTENCES = ("warnings", "causes", "notes")
# What was asked for by name takes the room of what was not.
_BESIDE_AN_ANSWER = {"advice": 700, "dependencies": 500, "modules": 0, "metadata": 0}
_MOST_LINKS = 10  # of a chain, whose two ends say the most
_REASONS_SHARE = 1_200


class SizeReport(NamedTuple):
    build_id: str
    artifact_count: int
    artifacts: tuple[dict[str, Any], ...]
    notes: tuple[str, ...]


def size_report(
    report: Callable[[ReportRequest], list[ArtifactReport]], build: Build, request: ReportRequest
) -> SizeReport:
    request = request._replace(most_artifacts=_MOST_REPORTS)
    limit = request.limit
    while True:
        whole = report(request)
        brief = [_brief(each) for each in whole]
        if not brief or request.limit == 1 or _size(brief[0]) <= _ROOM:
            break
        # The service folds the rest into one row, so they still add up.
        fitting = _first(brief[0].rows, _ROOM - _size(brief[0]._replace(rows=())) - 100)
        request = request._replace(limit=max(1, min(len(fitting), request.limit - 1)))
    shown = _first(brief, _ROOM) or tuple(brief[:1])
    count = len(whole) if request.artifact else max(len(whole), build.result.artifact_count)
    notes = []
    if request.limit < limit:
        notes.append(f"Only {request.limit} rows fit in a reply.")
    if any(each.against and each.size_delta is None and not each.damaged for each in shown):
        notes.append("Where `size_delta` is null, the base is damaged.")
    if len(shown) < count:
        others = ", ".join(each.path for each in whole[len(shown) :])
        notes.append(f"For another, give `artifact`{others and ': '}{shortened(others, 250)}.")
    cuts = {
        name: sum(len(getattr(each, name)) for each in whole[: len(shown)])
        - sum(len(getattr(each, name)) for each in shown)
        for name in _SHARES
    }
    if counts := ", ".join(f"{cut} of `{name}`" for name, cut in cuts.items() if cut):
        notes.append(f"Left out of this reply: {counts}. The report resource has them.")
    return SizeReport(build.build_id, count, tuple(map(published, shown)), tuple(notes))


def _brief(report: ArtifactReport) -> ArtifactReport:
    libraries = report.dependencies
    report = report._replace(dependencies=tuple(sorted(libraries, key=_urgency)))
    shares = _SHARES | (_BESIDE_AN_ANSWER if report.why or report.runs_on else {})
    lists: dict[str, Any] = {
        name: (_sentences if name in _SENTENCES else _first)(getattr(report, name), share)
        for name, share in shares.items()
    }
    kept = set(lists["dependencies"])
    lists["dependencies"] = tuple(each for each in libraries if each in kept)
    lists["advice"] = lists["advice"] or report.advice[:1]
    rows = tuple(row._replace(name=shortened(row.name, _LONGEST_NAME)) for row in report.rows)
    verdict = report.runs_on
    if verdict:
        reasons = _sentences(verdict.reasons, _REASONS_SHARE)
        if more := len(verdict.reasons) - len(reasons):
            reasons += (f"And {more} more.",)
        verdict = verdict._replace(reasons=reasons, assumed=_first(verdict.assumed, 200))
    why = tuple(map(_brief_why, report.why))
    return report._replace(rows=rows, why=why, runs_on=verdict, **lists)


def _brief_why(why: ReportWhy) -> ReportWhy:
    def ends(names: Sequence[str], gap: str) -> tuple[str, ...]:
        half = _MOST_LINKS // 2
        kept = (*names[:half], gap, *names[-half:]) if len(names) > _MOST_LINKS + 1 else names
        return tuple(shortened(name, _LONGEST_NAME // 2) for name in kept)

    return why._replace(
        name=shortened(why.name, _LONGEST_NAME),
        found=shortened(why.found, _LONGEST_NAME),
        chain=ends(why.chain, f"[{len(why.chain) - _MOST_LINKS} more]"),
        origins=ends(why.origins, ""),
        notes=_sentences(why.notes, 400),
    )


def _sentences(sentences: Sequence[str], room: int) -> tuple[str, ...]:
    """The first is always among them."""
    short = [shortened(each, 300) for each in sentences]
    return _first(short, room) or tuple(short[:1])


def _urgency(library: ReportDependency) -> tuple[bool, ...]:
    return library.status != "missing", not library.unused, library.needed_by is not None


def _first(items: Sequence[T], room: int) -> tuple[T, ...]:
    for count, item in enumerate(items):
        room -= _size(item) + 2
        if room < 0:
            return tuple(items[:count])
    return tuple(items)


def _size(value: object) -> int:
    return json_size(as_json(value))
