"""The page of `show --steps`: what a build ran and why, and what it reused."""

from collections.abc import Sequence

from cachesvc.cli.page import Page, Span, Table
from cachesvc.cli.views.builds import step_counts
from cachesvc.cli.views.cells import counted
from cachesvc.model.result import Build, Result
from cachesvc.model.steps import StepReason, StepReport
from cachesvc.model.units import format_duration
from cachesvc.pipeline.notes.wording import some

# Choices: the page is for finding what was slow. --json has all that was kept.
_RAN_ROWS, _REUSED_ROWS = 50, 10
_NAMED_CHANGES = 3
_REASONS: dict[StepReason | None, str] = {
    "new": "not run before",
    "input_changed": "{} changed",
    "outside_changed": "{} changed",
    "damaged": "what was stored of it was damaged",
    "clean": "a clean build was asked for",
}


def page(build: Build, reports: Sequence[StepReport]) -> Page:
    title, counts = Span(f"Build {build.build_id}", "bold"), build.result.cache.steps
    if counts is None or not any(counts):
        yield [title, f" has no Steps: {_why_none(build.result)}."]
        return
    yield [title, f": {step_counts(build.result)}."]
    ran = [each for each in reports if each.outcome == "ran"]
    if ran:
        yield []
        rows = [(format_duration(each.duration_ms), _why(each), each.command) for each in ran]
        yield Table("rww", ("Took", "Why it ran", "Command"), rows[:_RAN_ROWS])
        yield from _more(len(ran) - _RAN_ROWS)
    reused = [each for each in reports if each.outcome == "reused"]
    if reused:
        yield []
        pairs = [(format_duration(each.duration_ms), each.command) for each in reused]
        yield Table("rw", ("Time", "Reused"), pairs[:_REUSED_ROWS])
        yield from _more(len(reused) - _REUSED_ROWS)


def _why_none(result: Result) -> str:
    if result.cache.outcome == "hit":
        return "it was a cache hit, so nothing ran"
    if result.status == "running":
        return "it is still running, and they are listed once it has ended"
    if result.cache.steps:
        return "none were recorded while it ran"
    if result.error and result.error.code == "interrupted":
        return "it was interrupted before they were recorded"
    return "it was run by a version of cachesvc that did not record them"


def _why(report: StepReport) -> str:
    wording = _REASONS.get(report.reason, "")  # a later version may have more reasons
    cause = wording.format(some(report.changed, _NAMED_CHANGES) or "an input")
    unstored = f"not stored, as {report.not_stored}" if report.not_stored else ""
    return "; ".join(filter(None, (cause, unstored)))


def _more(count: int) -> Page:
    if count > 0:
        yield [Span(f"  and {counted(count, 'more Step')} (--json)", "dim")]
