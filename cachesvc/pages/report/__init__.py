"""Reports as one offline page, with a treemap."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ArtifactReport
from cachesvc.model.units import format_delta
from cachesvc.pages import findings
from cachesvc.pages.document import assemble, shown

_SCRIPTS = ("tree.js", "treemap.js", "address.js", "rows.js", "facts.js", "explorer.js")

# A name, its size, memory and change; for a symbol then its own size and its mangled names.
_Row = tuple[str | int | None, ...]


def document(
    reports: Sequence[ArtifactReport], first_view: str, over_budget: str | None = None
) -> str:
    """The reports of one artifact, one for each view, must be adjacent."""
    artifacts = [
        _artifact([*views], first_view) for _, views in groupby(reports, lambda each: each.path)
    ]
    alerts = [findings.Alert("Over budget", over_budget)] if over_budget else []
    data = {"alerts": shown(alerts), "artifacts": [*_holders_first(artifacts)]}
    return assemble("report", _SCRIPTS, data)


def _artifact(views: Sequence[ArtifactReport], first_view: str) -> dict[str, Any]:
    report = views[0]._replace(damaged=next(filter(None, (v.damaged for v in views)), None))
    kept = _distinct(views, first_view)
    whole = {
        "path": report.path,
        "inside": report.inside,
        "name": _name(report),
        "kind": findings.kind(report),
        "size": report.size,
        "delta": report.size_delta,
        "against": report.against,
        "figures": [*_figures(report)],
        "alerts": findings.alerts(report),
        "concerns": findings.concerns(report),
        "causes": report.causes,
        "why": [
            {
                "name": why.name,
                "summary": findings.retention(why),
                "chain": findings.chain(why),
                "notes": why.notes,
            }
            for why in report.why
        ],
        "view": first_view,
        "titles": {view.by: findings.view_title(view) for view in kept}
        | {"memory": "Unpacked" if report.format == "zip" else "Memory"},
        "notes": {view.by: view.notes for view in kept},
        "libraries": [
            {
                "depth": depth,
                "name": library.name,
                "place": library.path or "system" * (library.status == "system"),
                "marks": findings.marks(library, report),
            }
            for depth, library in findings.tree(report.dependencies)
        ],
        "facts": [*findings.facts(report).items()],
        "modules": [[*each] for each in report.modules],
        "advice": [
            {
                "title": findings.advice_title(each),
                "saving": f"{'Saves ' * (each.saves >= 0)}{findings.saving(each)}, {each.basis}",
                "how": each.how,
            }
            for each in report.advice
        ],
    }
    return {**shown(whole), "views": {view.by: _rows(view) for view in kept}}


def _name(report: ArtifactReport) -> str:
    """Within what holds it. The list of the files in a.tar is a.tar/."""
    if report.inside is None:
        return report.path
    is_list = report.kind == "contents"
    return "Its files" if is_list else posixpath.relpath(report.path, report.inside)


def _holders_first(artifacts: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each is followed by what lies in it."""
    paths, within = {each["path"] for each in artifacts}, defaultdict(list)
    for each in artifacts:
        each["inside"] = each["inside"] if each["inside"] in paths else None
        within[each["inside"]].append(each)
    pending = [(0, each) for each in reversed(within.pop(None, []))]
    while pending:
        depth, each = pending.pop()
        yield each | {"depth": depth}
        pending += ((depth + 1, inner) for inner in reversed(within.pop(each["path"], [])))


def _distinct(views: Sequence[ArtifactReport], first_view: str) -> list[ArtifactReport]:
    """C has no templates, and a script no symbols: such a view would repeat another."""
    kept: list[ArtifactReport] = []
    for view in views:
        others = kept[:1] if view.by == first_view else kept  # it was asked for
        if not any(view.rows == old.rows and {*view.notes} <= {*old.notes} for old in others):
            kept.append(view)
    return [view for view in kept if view.notes or not _is_undivided(view)] or kept


def _is_undivided(view: ArtifactReport) -> bool:
    return [row.name for row in view.rows] == ["[file]"]


def _rows(view: ArtifactReport) -> list[_Row]:
    defined = {each.name: each for each in view.definitions}
    rows: list[_Row] = []
    for row in view.rows:
        listed: _Row = (one_line(row.name), row.size, row.memory_size, row.size_delta)
        if own := defined.get(row.name):
            listed += (min(own.size, row.size), *map(one_line, own.mangled))
        rows.append(listed)
    return rows


def _figures(report: ArtifactReport) -> Iterator[tuple[str, int, int | None, str]]:
    for label, size, delta in findings.measures(report):
        if label == findings.SIZE and delta is not None:
            base = report.against or "the previous build"
            remark = f"{findings.change(size, delta) if delta else 'no change'} against {base}"
        else:
            remark = format_delta(delta) if delta else ""
        yield label, size, delta, remark
