"""Pages about the store and the machine: stats, clear and doctor."""

from collections.abc import Sequence

from cachesvc.cli.page import Bar, Page, Span, Table
from cachesvc.cli.views.cells import counted
from cachesvc.model.answers import Count, Stats, Tally
from cachesvc.model.errors import Check
from cachesvc.model.result import Freed
from cachesvc.model.units import format_duration, format_size

# Choices, to keep the page near one screen. --json has more.
_PROJECTS = 10
_DAYS = 14
_CHECK_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


def stats(figures: Stats) -> Page:
    yield [Span("Cache", "bold"), " ", Span(figures.store, "dim")]
    yield _overview(figures)
    if figures.workers:
        rows = [
            (w.name, w.platform, f"{w.running} of {w.builds}", ", ".join(w.toolchains))
            for w in figures.workers
        ]
        yield []
        yield Table("llrw", ("Worker", "Platform", "Builds", "Toolchains"), rows)
    for note in figures.notes:
        yield [Span("note", "yellow"), ": ", note]
    yield from _tallies("Busiest projects", "Project", figures.projects[:_PROJECTS])
    yield from _tallies("By day", "Day", figures.days[-_DAYS:])
    yield from _counts("Why builds missed", "Reason", figures.reasons)
    yield from _counts("Files that cause most misses", "File", figures.files)


def freed(figures: Freed, place: str) -> Page:
    yield [
        f"Removed {counted(figures.entries, 'entry', 'entries')} and freed "
        f"{format_size(figures.freed_bytes)}. The {place} takes {format_size(figures.size_bytes)}."
    ]


def checks(found: Sequence[Check]) -> Page:
    rows = [(Span(c.status, _CHECK_COLOURS[c.status]), c.name, c.detail) for c in found]
    yield Table("llw", (), rows)
    for check in found:
        if check.cure:
            yield []
            yield [Span(check.name, _CHECK_COLOURS[check.status]), ":"]
            yield from (["  ", line] for line in check.cure.splitlines())


def _overview(figures: Stats) -> Table:
    rate = figures.hit_rate
    saved = figures.saved_ms / ((figures.saved_ms + figures.build_ms) or 1)
    used = figures.size_bytes / (figures.max_size_bytes or 1)
    entries = counted(figures.entries, "entry", "entries")
    rows = [
        (
            "Hit rate",
            Span("-" if rate is None else f"{rate:.0%}", "bold"),
            Bar(((rate or 0, "green"),)),
            f"{counted(figures.hits, 'hit')}, {counted(figures.misses, 'miss', 'misses')}",
        ),
        (
            "Time saved",
            Span(format_duration(figures.saved_ms), "bold"),
            Bar(((saved, "green"),)),
            f"{format_duration(figures.build_ms)} spent building",
        ),
        (
            "Disk use",
            Span(format_size(figures.size_bytes), "bold"),
            Bar(((used, "cyan"),)),
            f"of {format_size(figures.max_size_bytes)}, {entries}",
        ),
    ]
    if figures.saved_files_bytes:
        size = Span(format_size(figures.saved_files_bytes), "bold")
        share = Bar(((figures.saved_files_bytes / figures.size_bytes, "cyan"),))
        rows.append(("Saved files", size, share, "of that space: yours, which restores replaced"))
    if figures.steps_saved_ms:
        by_steps = Span(format_duration(figures.steps_saved_ms), "bold")
        share = Bar(((figures.steps_saved_ms / figures.saved_ms, "green"),))
        rows.insert(2, ("Saved by Steps", by_steps, share, "of that time, in builds that missed"))
    if figures.remote_hits or figures.pulled_bytes or figures.pushed_bytes:
        share = Bar(((figures.remote_hits / (figures.hits or 1), "green"),))
        moved = (
            f"{figures.local_hits:,} local; {format_size(figures.pulled_bytes)} pulled, "
            f"{format_size(figures.pushed_bytes)} pushed"
        )
        rows.insert(1, ("Remote hits", Span(f"{figures.remote_hits:,}", "bold"), share, moved))
    return Table("lrbw", (), rows)


def _counts(title: str, heading: str, counts: Sequence[Count]) -> Page:
    if counts:
        most = counts[0].misses
        rows = [(c.name, f"{c.misses:,}", Bar(((c.misses / most, "yellow"),))) for c in counts]
        yield []
        yield [Span(title, "bold")]
        yield Table("wrb", (heading, "Misses", ""), rows)


def _tallies(title: str, heading: str, tallies: Sequence[Tally]) -> Page:
    if not tallies:
        return
    most = max(tally.hits + tally.misses for tally in tallies) or 1
    rows = [
        (
            tally.name,
            Span(f"{tally.hits:,}", "green"),
            Span(f"{tally.misses:,}", "yellow"),
            Bar(((tally.hits / most, "green"), (tally.misses / most, "yellow"))),
            f"{tally.hits / ((tally.hits + tally.misses) or 1):.0%}",
            format_duration(tally.saved_ms),
        )
        for tally in tallies
    ]
    yield []
    yield [Span(title, "bold")]
    yield Table("wrrbrr", (heading, "Hits", "Misses", "", "Rate", "Saved"), rows)
