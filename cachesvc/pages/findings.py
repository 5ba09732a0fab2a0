"""What a report says, in words that the terminal, Markdown and HTML share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cachesvc.model.findings import ArtifactReport, ReportAdvice, ReportDependency
from cachesvc.model.units import format_size

_USUAL_KINDS = ("needed", "import", "load")
_PARTS = {"ar": "Member", "zip": "Entry"}


def kind(report: ArtifactReport) -> str:
    words = dict.fromkeys(filter(None, (report.format, report.arch, report.kind)))
    return " ".join(word for word in words if word != "other") or "file"


def row_heading(report: ArtifactReport) -> str:
    if report.kind in ("folder", "contents"):
        return "Folder" if report.by == "packages" else "File"
    if report.by == "sections" and report.format in _PARTS:
        return _PARTS[report.format]
    return report.by.removesuffix("s").capitalize()


def uncompared(report: ArtifactReport) -> list[str]:
    """Why a sound file has no change against the base that was asked for, if it has none."""
    has_bad_base = report.against and report.size_delta is None and not report.damaged
    return [f"the base, {report.against}, is damaged"] if has_bad_base else []


def tree(libraries: Sequence[ReportDependency]) -> Iterator[tuple[int, ReportDependency]]:
    """Each library with its depth, below the first that needs it."""
    below = defaultdict(list)
    seen = set()
    for library in libraries:
        below[library.needed_by if library.needed_by in seen else None].append(library)
        seen.add(library.name)
    pending = [(0, library) for library in reversed(below.pop(None, []))]
    while pending:
        depth, library = pending.pop()
        yield depth, library
        pending += ((depth + 1, each) for each in reversed(below.pop(library.name, [])))


def marks(library: ReportDependency, report: ArtifactReport) -> list[str]:
    """What is unusual about a library, gravest first."""
    applies = {
        "missing": library.status == "missing",
        f"lacks {' and '.join(library.lacks)}": library.lacks,
        "unused": library.unused,
        "new": library.name in report.dependencies_gained,
        library.kind.replace("_", " "): library.kind not in _USUAL_KINDS,
    }
    return [word for word, does in applies.items() if does]


def saving(advice: ReportAdvice) -> str:
    return format_size(advice.saves) if advice.saves >= 0 else f"adds {format_size(-advice.saves)}"
