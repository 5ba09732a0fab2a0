"""Reports as a comment for a pull request, in GitHub's Markdown.

Users' text is in a code span, where it cannot become markup, a link or a mention. In a sentence,
plain words and numbers stay outside of one, since they can become none of those.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from cachesvc.cli.views.cells import counted
from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ArtifactReport, total_of
from cachesvc.model.units import format_delta, format_size
from cachesvc.pages import findings

MAX_CHARACTERS = 50_000  # GitHub refuses more than 65,536, and a caller may add its own lines
# Choices: no table or list takes more than a quarter of the room, and a line stays readable.
_PART_CHARACTERS = 12_000
_LEADING_CHARACTERS = 6_000
_LONGEST_NAME = 200
_LONGEST_SENTENCE = 600
_MOST_IN_A_LINE = 10
# A word in its punctuation. A long number is not plain: GitHub may take it for a commit.
_PLAIN = re.compile(
    r"(\(?)([A-Za-z]+(?:[-'][a-z]+)*|[+-]?\d{1,4}(?:[.,]\d{1,3})*%?|(.+?))([),.:;]*)"
)
_QUOTED_OR_WORD = re.compile(r"(\(?)`([^`]+)`([),.:;]*)(?= |$)|[^ ]+")


def comment(
    reports: Sequence[ArtifactReport], title: str = "Size report", over_budget: str | None = None
) -> str:
    """A table of the artifacts, largest change first, then a folded section for each that fits."""
    if not reports:
        return f"### {title}\n\nThe build has no artifacts.\n"
    ordered = sorted(map(_named_briefly(reports), reports), key=_urgency)
    alarm = f"**Over budget:** {sentence(over_budget)}" if over_budget else ""
    leading = (alarm, _alerts(ordered), _verdict(reports), _causes(ordered), _overview(ordered))
    parts = [f"### {title}", *filter(None, leading)]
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


def _urgency(report: ArtifactReport) -> tuple[bool, bool, int]:
    return report.inside is not None, not findings.concerns(report), -abs(report.size_delta or 0)


def _named_briefly(reports: Sequence[ArtifactReport]) -> Callable[[ArtifactReport], ArtifactReport]:
    """In a report on one package, its name would be most of every member's."""
    outer = [each.path for each in reports if each.inside is None]
    start = f"{outer[0].rstrip('/')}/" if len(outer) == 1 else ""
    return lambda each: each._replace(path=each.path.removeprefix(start) or each.path)


def _alerts(reports: Sequence[ArtifactReport]) -> str:
    lines = []
    for report in reports:
        if report.inside is not None:  # the verdict of what holds it names it if it fails
            report = report._replace(runs_on=None)
        for label, text, details, _ in findings.alerts(report):
            parts = (f"**{sentence(label)}**", sentence(text))
            lines.append(f"- {code(report.path)}: {': '.join(filter(None, parts))}")
            lines += (f"  - {sentence(each)}" for each in details)
    return _bounded(lines, _LEADING_CHARACTERS)


def _causes(reports: Sequence[ArtifactReport]) -> str:
    lines = [f"- {code(each.path)}: {sentence(text)}" for each in reports for text in each.causes]
    return _bounded(lines, _LEADING_CHARACTERS)


def _verdict(reports: Sequence[ArtifactReport]) -> str:
    count, size, delta = total_of(reports)
    total = f"{counted(count, 'artifact')}, {format_size(size)}"
    if delta is None:
        return f"{total}."
    base = code(reports[0].against) if reports[0].against else "the previous build"
    has_other = any(by for each in reports for _, by in findings.other_sizes(each))
    same = "the same file size" if has_other else "no change in size"
    change = findings.change(size, delta) if delta else same
    return f"{total}: **{change}** against {base}."


def _overview(reports: Sequence[ArtifactReport]) -> str:
    rows = (
        (
            ("" if each.inside is None else "\u21b3 ") + code(each.path),
            format_size(each.size),
            "" if each.size_delta is None else findings.change(each.size, each.size_delta),
            ", ".join(_remarks(each)),
        )
        for each in reports
    )
    return table(("Artifact", "Size", "Change", "Notes"), "lrrl", [*rows])


def _remarks(report: ArtifactReport) -> Iterable[str]:
    yield from (f"**{sentence(concern)}**" for concern in findings.concerns(report))
    if report.dependencies_gained:
        yield counted(len(report.dependencies_gained), "new library", "new libraries")
    for amount, delta in findings.other_sizes(report):
        yield f"{amount} ({format_delta(delta)})" if delta else amount


def _details(report: ArtifactReport) -> str:
    parts = [part for make in (_facts, _why, _rows, _libraries, _advice) if (part := make(report))]
    if not parts:
        return ""
    # Markdown is not read inside <summary> unless blank lines set it apart.
    opening = "<details open>" if report.why else "<details>"  # it was asked for
    summary = f"{opening}<summary>\n\n{code(report.path)}\n\n</summary>"
    return "\n\n".join([summary, *parts, "</details>"])


def _facts(report: ArtifactReport) -> str:
    modules = [f"{name} {version}" for name, version in report.modules]
    facts = {**findings.facts(report), "Modules": modules}
    lines = [f"- {label}: {_some(items)}" for label, items in facts.items() if items]
    return _bounded([*lines, *(f"- Note: {sentence(note)}" for note in report.notes)])


def _why(report: ArtifactReport) -> str:
    lines = []
    for why in report.why:
        before, retained, after = findings.retention(why)
        summary = f"{sentence(before)} **{retained}**{after}"
        lines += ["", f"**Why** {code(why.name)} **is there:** {summary}", ""]
        for number, (name, origin) in enumerate(findings.chain(why), 1):
            lines.append(f"{number}. {code(name)}{origin and f' in {code(origin)}'}")
        lines += (f"- Note: {sentence(note)}" for note in why.notes)
    return _bounded(lines).strip()


def _rows(report: ArtifactReport) -> str:
    rows = [row for row in report.rows if row.name != "[file]"]
    heading = findings.row_heading(report)
    if report.size_delta is None or not (report.against or any(row.size_delta for row in rows)):
        total = report.size or 1
        shares = [(code(r.name), format_size(r.size), f"{r.size / total:.1%}") for r in rows]
        return table((heading, "Size", "Share"), "lrr", shares)
    changes = [
        (code(r.name), format_size(r.size), findings.change(r.size, r.size_delta)) for r in rows
    ]
    has_changes = any(row.size_delta for row in rows)
    return table((heading, "Size", "Change"), "lrr", changes if has_changes else [])


def _libraries(report: ArtifactReport) -> str:
    """Without their paths, which are those of a machine that the reader does not have."""
    lines = []
    for depth, library in findings.tree(report.dependencies):
        marks = ", ".join(findings.marks(library, report))
        lines.append(f"{'  ' * depth}- {code(library.name)}{marks and f' ({marks})'}")
    return f"Libraries:\n\n{_bounded(lines)}" if lines else ""


def _advice(report: ArtifactReport) -> str:
    rows = [
        (findings.advice_title(each), findings.saving(each), each.basis, sentence(each.how))
        for each in report.advice
    ]
    return table(("Advice", "Saves", "Basis", "How"), "lrll", rows)


def table(headings: Sequence[str], layout: str, rows: Sequence[Sequence[str]]) -> str:
    rule = ["--:" if side == "r" else "---" for side in layout]
    # A table is split into cells before code spans are read, so their bars need escaping too.
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (headings, rule, *rows))
    return _bounded([f"| {' | '.join(row)} |" for row in cells]) if rows else ""


def _bounded(lines: Sequence[str], room: int = _PART_CHARACTERS) -> str:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return "\n".join([*lines[:count], "", f"And {len(lines) - count:,} more."])
    return "\n".join(lines)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_IN_A_LINE
    return ", ".join(map(code, names[:_MOST_IN_A_LINE])) + (f" and {more:,} more" * (more > 0))


def sentence(text: str) -> str:
    """What stands between backticks is set as code, and so is each word that is not plain."""

    def piece(found: re.Match[str]) -> str:
        if found[2]:
            return found[1] + code(found[2], _LONGEST_SENTENCE) + found[3]
        word = _PLAIN.fullmatch(found[0])
        assert word
        if not found.start() and re.fullmatch(r"\d+[.)]", found[0]):  # it would start a list
            return code(found[0])
        return f"{word[1]}{code(word[3], _LONGEST_SENTENCE)}{word[4]}" if word[3] else found[0]

    return _QUOTED_OR_WORD.sub(piece, _shortened(text, _LONGEST_SENTENCE).strip())


def _shortened(text: str, longest: int) -> str:
    text = one_line(text[: longest + 1])
    return text if len(text) <= longest else text[: longest - 3] + "..."


def code(text: str, longest: int = _LONGEST_NAME) -> str:
    text = _shortened(text, longest)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # One space at each end is dropped when read, and keeps a backtick from joining the fence.
    gap = " " * (text != text.strip("` ") or not text)
    return f"{fence}{gap}{text}{gap}{fence}"
