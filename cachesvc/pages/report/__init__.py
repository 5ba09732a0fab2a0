"""Reports as one offline page, with a treemap."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ArtifactReport
from cachesvc.pages import findings
from cachesvc.pages.document import assemble

_SCRIPTS = ("tree.js", "treemap.js", "facts.js", "explorer.js")


def document(reports: Sequence[ArtifactReport], first_view: str) -> str:
    """The reports of one artifact, one for each view, must be adjacent."""
    artifacts = [
        _artifact([*views], first_view) for _, views in groupby(reports, lambda each: each.path)
    ]
    return assemble("report", _SCRIPTS, {"view": first_view, "artifacts": artifacts})


def _artifact(views: Sequence[ArtifactReport], first_view: str) -> dict[str, Any]:
    report = views[0]
    rows: dict[str, list[tuple[str, int, int, int | None]]] = {}
    for view in views:
        listed = [(one_line(row.name), *row[1:]) for row in view.rows]
        # C has no templates, and a script no symbols: such a view would repeat another.
        if listed not in rows.values() or (view.by == first_view and len(listed) > 1):
            rows[view.by] = listed
    damaged = next(filter(None, (view.damaged for view in views)), "")
    return {
        "path": one_line(report.path),
        "kind": findings.kind(report),
        "size": report.size,
        "delta": report.size_delta,
        "against": one_line(report.against or ""),
        "memory": report.memory_size,
        "compressed": report.compressed_size,
        "damaged": one_line(damaged),
        "views": rows,
        "libraries": [
            {
                "depth": depth,
                "name": one_line(library.name),
                "place": one_line(library.path or "system" * (library.status == "system")),
                "marks": findings.marks(library, report),
            }
            for depth, library in findings.tree(report.dependencies)
        ],
        "lost": [*map(one_line, report.dependencies_lost)],
        "requires": [one_line(" ".join(each)) for each in report.requires],
        "modules": [[*map(one_line, each)] for each in report.modules],
        "hardening": report.hardening,
        "advice": [
            (each.action, findings.saving(each), each.basis, one_line(each.how))
            for each in report.advice
        ],
    }
