"""What a report says, in words that the terminal, Markdown and HTML share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from cachesvc.model.findings import ArtifactReport, ReportAdvice, ReportDependency, ReportWhy
from cachesvc.model.result import Result
from cachesvc.model.units import format_delta, format_size, percent_change

SIZE = "Size"
_USUAL_KINDS = ("needed", "import", "load")
_PARTS = {"ar": "Member", "zip": "Entry"}
_AFTER_AN_AMOUNT = {
    "Flash": "of flash",
    "RAM": "of RAM",
    "In memory": "in memory",
    "Unpacked": "unpacked",
    "With gzip": "with gzip",
}
_ADVICE = {
    "strip": "Strip symbols and debug information",
    "pack_relocations": "Pack the relocations",
    "hide_exports": "Hide unused exports",
    "share_template_code": "Share a template's code",
    "zero_large_data": "Let large data start as zeros",
    "optimize_size": "Optimize for size",
    "lto": "Optimize at link time",
    "gc_sections": "Drop unused sections",
    "all_flags": "Use all of these flags",
}


class Alert(NamedTuple):
    """What a reader should learn before any size."""

    label: str
    text: str
    details: tuple[str, ...] = ()
    is_good: bool = False


def excess(result: Result) -> str | None:
    """The summary of a build, if it is over budget."""
    return result.summary.removeprefix("Over budget: ") if result.status == "over_budget" else None


def alerts(report: ArtifactReport) -> list[Alert]:
    warnings = (Alert("Warning", text) for text in report.warnings)
    return [*faults(report), *filter(None, [verdict(report)]), *warnings]


def faults(report: ArtifactReport) -> list[Alert]:
    """Why a report is not whole."""
    if report.damaged:
        return [Alert("Damaged", report.damaged)]
    has_bad_base = report.against and report.size_delta is None
    return [Alert("Not compared", f"the base, {report.against}, is damaged")] * bool(has_bad_base)


def verdict(report: ArtifactReport) -> Alert | None:
    if (found := report.runs_on) is None:
        return None
    if found.ok:
        given = f"if it has {', '.join(found.assumed)}" if found.assumed else ""
        return Alert(f"Runs on {found.system}", given, is_good=True)
    return Alert(f"Does not run on {found.system}", "", found.reasons)


def concerns(report: ArtifactReport) -> list[str]:
    """What is wrong in a few words, for a list of artifacts."""
    bad = [each for each in (*faults(report), verdict(report)) if each and not each.is_good]
    found = [in_a_line(each.label) for each in bad]
    if missing := sum(each.status == "missing" for each in report.dependencies):
        found.append(f"{missing} missing {'libraries' if missing > 1 else 'library'}")
    if others := len(report.warnings) - bool(missing):  # one warning names those that are missing
        found += [f"{others} warning{'s' * (others > 1)}"] * (others > 0)
    if report.unread:
        found.append("not read in full")
    return found


def in_a_line(label: str) -> str:
    return label[0].lower() + label[1:]


def measures(report: ArtifactReport) -> list[tuple[str, int, int | None]]:
    """The label, amount and change of each size that the artifact has."""
    is_firmware = report.flash_size is not None
    loaded = "Unpacked" if report.format == "zip" else "In memory"
    every = (
        (SIZE, report.size, report.size_delta),
        ("Flash", report.flash_size, report.flash_delta),
        ("RAM", report.ram_size, report.ram_delta),
        (loaded, None if is_firmware else report.memory_size or None, report.memory_delta),
        ("With gzip", report.compressed_size, report.compressed_delta),
    )
    return [(label, size, delta) for label, size, delta in every if size is not None]


def other_sizes(report: ArtifactReport) -> list[tuple[str, int | None]]:
    """Such as "31.2 KiB of flash", each with its change."""
    return [
        (f"{format_size(size)} {_AFTER_AN_AMOUNT[label]}", delta)
        for label, size, delta in measures(report)[1:]
    ]


def change(size: int, delta: int | None) -> str:
    return f"{format_delta(delta)} ({percent_change(size, delta)})" if delta else "0"


def facts(report: ArtifactReport) -> dict[str, Sequence[str]]:
    every = {
        "Was": [report.previous_path] if report.previous_path else [],
        "Now needs": report.dependencies_gained,
        "No longer needs": report.dependencies_lost,
        "Requires": [
            f"{n} {v} on {arch}" if arch else f"{n} {v}" for n, v, arch in report.requires
        ],
        "Hardening": report.hardening,
        **{name.replace("_", " ").capitalize(): [value] for name, value in report.metadata},
        "Debug file": [report.debug_file] if report.debug_file else [],
    }
    return {label: items for label, items in every.items() if items}


def retention(why: ReportWhy) -> tuple[str, str, str]:
    """What a name stands for and what would go with it. The middle piece is that amount."""
    found = f"{why.found or why.name}, {format_size(why.size)}. "
    return found, format_size(why.retained), " would go with it."


def chain(why: ReportWhy) -> list[tuple[str, str]]:
    """Each link with its source file or member, if that is known."""
    return [*zip_longest(why.chain, why.origins, fillvalue="")]


def kind(report: ArtifactReport) -> str:
    words = dict.fromkeys(filter(None, (report.format, report.arch, report.kind)))
    return " ".join(word for word in words if word != "other") or "file"


def row_heading(report: ArtifactReport) -> str:
    if report.kind in ("folder", "contents"):
        return "Folder" if report.by == "packages" else "File"
    is_entries = report.format == "zip" and report.by != "packages"
    if is_entries or (report.by == "sections" and report.format in _PARTS):
        return _PARTS[report.format]
    if report.format in ("other", "script") and report.by not in ("sections", "packages"):
        return "Module"
    return report.by.removesuffix("s").capitalize()


def view_title(report: ArtifactReport) -> str:
    heading = row_heading(report)
    return "Entries" if heading == "Entry" else f"{heading}s"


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


def advice_title(advice: ReportAdvice) -> str:
    return _ADVICE.get(advice.action) or advice.action.replace("_", " ").capitalize()


def saving(advice: ReportAdvice) -> str:
    return format_size(advice.saves) if advice.saves >= 0 else f"adds {format_size(-advice.saves)}"
