"""Reports as a comment for a pull request, in GitHub's Markdown.

Users' text is always in a code span, where it cannot become markup, a link or a mention.
"""

import re
from collections.abc import Iterable, Sequence

from cachesvc.cli.views.cells import counted, percent_change
from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ArtifactReport
from cachesvc.model.units import format_delta, format_size
from cachesvc.pages import findings

MAX_CHARACTERS = 50_000  # GitHub refuses more than 65,536, and a caller may add its own lines
# Choices: no table or list takes more than a quarter of the room, and a line stays readable.
_PART_CHARACTERS = 12_000
_LONGEST_NAME = 200
_LONGEST_SENTENCE = 600
_MOST_IN_A_LINE = 10


def comment(
    reports: Sequence[ArtifactReport], title: str = "Size report", over_budget: str | None = None
) -> str:
    """A table of the artifacts, largest change first, then a folded section for each that fits."""
    if not reports:
        return f"### {title}\n\nThe build has no artifacts.\n"
    ordered = sorted(reports, key=lambda each: (not each.damaged, -abs(each.size_delta or 0)))
    alarm = [f"**Over budget:** {code(over_budget, _LONGEST_SENTENCE)}"] if over_budget else []
    parts = [f"### {title}", *alarm, _verdict(reports), _overview(ordered)]
    room = MAX_CHARACTERS - sum(len(part) + 2 for part in parts) - 100
    left_out = 0
    for details in filter(None, map(_details, ordered)):
        if len(details) + 2 > room:
            left_out += 1
        else:
            parts.append(details)
            room -= len(details) + 2
    if left_out:
        parts.append(f"Details of {counted(left_out, 'more artifact')} are left out.")
    return "\n\n".join(parts) + "\n"


def _verdict(reports: Sequence[ArtifactReport]) -> str:
    size = sum(each.size for each in reports)
    total = f"{counted(len(reports), 'artifact')}, {format_size(size)}"
    deltas = [each.size_delta for each in reports if each.size_delta is not None]
    if not deltas:
        return f"{total}."
    base = code(reports[0].against) if reports[0].against else "the previous build"
    change = _change(size, sum(deltas)) if sum(deltas) else "no change in size"
    return f"{total}: **{change}** against {base}."


def _overview(reports: Sequence[ArtifactReport]) -> str:
    rows = (
        (
            code(each.path),
            format_size(each.size),
            "" if each.size_delta is None else _change(each.size, each.size_delta),
            ", ".join(_concerns(each)),
        )
        for each in reports
    )
    return _table(("Artifact", "Size", "Change", "Notes"), "lrrl", [*rows])


def _concerns(report: ArtifactReport) -> Iterable[str]:
    if report.damaged:
        yield "**damaged**"
    if findings.uncompared(report):
        yield "**not compared: the base is damaged**"
    if missing := sum(each.status == "missing" for each in report.dependencies):
        yield f"**{counted(missing, 'missing library', 'missing libraries')}**"
    if report.dependencies_gained:
        yield counted(len(report.dependencies_gained), "new library", "new libraries")
    if report.compressed_size is not None:
        yield f"{format_size(report.compressed_size)} with gzip"


def _details(report: ArtifactReport) -> str:
    parts = [part for make in (_facts, _rows, _libraries, _advice) if (part := make(report))]
    if not parts:
        return ""
    # Markdown is not read inside <summary> unless blank lines set it apart.
    summary = f"<details><summary>\n\n{code(report.path)}\n\n</summary>"
    return "\n\n".join([summary, *parts, "</details>"])


def _facts(report: ArtifactReport) -> str:
    facts = {
        "Damaged": [report.damaged] if report.damaged else [],
        "Now needs": report.dependencies_gained,
        "No longer needs": report.dependencies_lost,
        "Requires": [f"{name} {version}" for name, version in report.requires],
        "Hardening": report.hardening,
        "Modules": [f"{name} {version}" for name, version in report.modules],
    }
    lines = [f"- {label}: {_some(items)}" for label, items in facts.items() if items]
    return _bounded([*lines, *(f"- {note}" for note in report.notes)])


def _rows(report: ArtifactReport) -> str:
    rows = [row for row in report.rows if row.name != "[file]"]
    heading = findings.row_heading(report)
    if report.size_delta is None or not (report.against or any(row.size_delta for row in rows)):
        total = report.size or 1
        shares = [(code(r.name), format_size(r.size), f"{r.size / total:.1%}") for r in rows]
        return _table((heading, "Size", "Share"), "lrr", shares)
    changes = [(code(r.name), format_size(r.size), _change(r.size, r.size_delta)) for r in rows]
    has_changes = any(row.size_delta for row in rows)
    return _table((heading, "Size", "Change"), "lrr", changes if has_changes else [])


def _libraries(report: ArtifactReport) -> str:
    """Without their paths, which are those of a machine that the reader does not have."""
    lines = []
    for depth, library in findings.tree(report.dependencies):
        marks = ", ".join(findings.marks(library, report))
        lines.append(f"{'  ' * depth}- {code(library.name)}{marks and f' ({marks})'}")
    return f"Libraries:\n\n{_bounded(lines)}" if lines else ""


def _advice(report: ArtifactReport) -> str:
    rows = [
        (code(each.action), findings.saving(each), each.basis, code(each.how, _LONGEST_SENTENCE))
        for each in report.advice
    ]
    return _table(("Advice", "Saves", "Basis", "How"), "lrll", rows)


def _change(size: int, delta: int | None) -> str:
    return f"{format_delta(delta)} ({percent_change(size, delta)})" if delta else "0"


def _table(headings: Sequence[str], layout: str, rows: Sequence[Sequence[str]]) -> str:
    rule = ["--:" if side == "r" else "---" for side in layout]
    # A table is split into cells before code spans are read, so their bars need escaping too.
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (headings, rule, *rows))
    return _bounded([f"| {' | '.join(row)} |" for row in cells]) if rows else ""


def _bounded(lines: Sequence[str]) -> str:
    room = _PART_CHARACTERS
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return "\n".join([*lines[:count], "", f"And {len(lines) - count:,} more."])
    return "\n".join(lines)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_IN_A_LINE
    return ", ".join(map(code, names[:_MOST_IN_A_LINE])) + (f" and {more:,} more" * (more > 0))


def code(text: str, longest: int = _LONGEST_NAME) -> str:
    text = one_line(text[: longest + 1])
    text = text if len(text) <= longest else text[: longest - 3] + "..."
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # One space at each end is dropped when read, and keeps a backtick from joining the fence.
    gap = " " * (text != text.strip("` ") or not text)
    return f"{fence}{gap}{text}{gap}{fence}"
