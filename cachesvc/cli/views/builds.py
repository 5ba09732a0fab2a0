"""Pages about builds: one result, the history, and a pre-warm."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cachesvc.cli.page import Line, Log, Page, Span, Table
from cachesvc.cli.views.cells import change, counted
from cachesvc.model.result import Build, Candidate, Message, Result
from cachesvc.model.units import format_duration, format_size

if TYPE_CHECKING:
    from cachesvc.model.answers import Difference, Prewarmed

# Choices: a hit should take a few lines, and a miss less than a screen.
_HIT_ROWS = 3
_BUILD_ROWS = 10
_COLOURS = {
    "hit": "green",
    "miss": "cyan",
    "bypass": "cyan",
    "running": "yellow",
    "cancelled": "yellow",
    "need_input": "yellow",
}


def brief(result: Result) -> Page:
    """A hit. Its summary already names a lone artifact."""
    if result.tail_log:  # of tests that could not be counted
        yield Log(result.tail_log)
    yield from _headline(result)
    if result.artifact_count > 1:
        shown = result.artifacts[:_HIT_ROWS]
        yield Table("wrr", (), [(a.path, format_size(a.size), change(a.size_delta)) for a in shown])
        yield from _more(result, result.artifact_count - len(shown), "artifact")
    yield from _page(result)
    yield from _notes(result)


def outcome(result: Result, with_log: bool = True, rows: int | None = _BUILD_ROWS) -> Page:
    """The verdict comes after the log and the messages, where the eye lands."""
    if (with_log or result.smoke) and not result.errors:
        yield Log(result.tail_log)
    for label, messages, count in (
        (Span("warning", "yellow"), result.warnings[:rows], result.warning_count),
        (Span("error", "red"), result.errors[:rows], result.error_count),
    ):
        yield from (_message(label, message) for message in messages)
        yield from _more(result, count - len(messages), label.text)
    if tests := result.tests:
        for name, file, line, text in tests.failures[:rows]:
            failure = Message(file, line, None, None, f"{name}: {text}")
            yield _message(Span("failed", "red"), failure)
        yield from _more(result, tests.failed - len(tests.failures[:rows]), "failure")
    yield from _headline(result)
    yield from _advice(result)
    if counts := step_counts(result):
        yield [Span(f"  {counts} (cachesvc show {result.build_id} --steps)", "dim")]
    yield from _sizes(result, rows)
    yield from _page(result)
    yield from _notes(result)


def verification(result: Result, differences: Sequence[Difference], with_log: bool) -> Page:
    yield from outcome(result, with_log)
    if differences:
        rows = [(d.path, d.change.replace("_", " "), ", ".join(d.sections)) for d in differences]
        yield Table("wlw", ("Output", "Differs in", "Sections"), rows)


def details(build: Build) -> Page:
    result, cache = build.result, build.result.cache
    facts = {
        "Started": _when(build),
        "Project": build.root,
        "Target": build.target,
        "Command": build.command,
        "Took": format_duration(result.duration_ms),
        "Exit status": None if result.exit_code is None else str(result.exit_code),
        "Cache": ", ".join(filter(None, (cache.outcome, cache.tier, cache.reason))),
        "Changed": ", ".join(cache.changed),
        "Key": cache.key,
        "Sandbox": cache.sandbox,
        "Enforced": ", ".join(cache.enforced or ()).replace("_", " "),
        "Producer": cache.producer,
        "Commit": cache.commit,
        "Worker": cache.worker,
        "Toolchain": cache.toolchain,
        "Limits": ", ".join(result.limits),
    }
    yield [Span(f"Build {build.build_id}", "bold")]
    yield Table("lw", (), [(Span(name, "dim"), text) for name, text in facts.items() if text])
    yield []
    yield from outcome(result, rows=None)


def history(builds: Sequence[Build], with_root: bool) -> Page:
    if not builds:
        yield ["No builds yet. Run `cachesvc build` in a project."]
        return
    headings = ("Build", "Started", "Result", "Took", "Command", "Project")
    rows = [
        (
            Span(build.build_id, "dim"),
            _when(build),
            _verdict(build.result),
            format_duration(build.result.duration_ms),
            build.command,
            build.root,
        )
        for build in builds
    ]
    end = None if with_root else -1
    yield Table("lllrww"[:end], headings[:end], [row[:end] for row in rows])


def prewarmed(builds: Sequence[Prewarmed], pushed: bool) -> Page:
    rows = [
        (
            each.ref or "(checkout)",
            Span((each.commit or "")[:10], "dim"),
            each.target or "",
            prewarm_verdict(each.result, pushed),
            format_duration(each.result.duration_ms),
            Span(each.result.build_id or "", "dim"),
        )
        for each in builds
    ]
    yield Table("wlwlrl", ("Ref", "Commit", "Target", "Result", "Took", "Build"), rows)
    for each in builds:
        if each.result.status != "success" or each.result.notes:
            yield []
            yield [Span(" ".join(filter(None, (each.ref, each.target))) or "(checkout)", "bold")]
            yield from outcome(each.result, with_log=False)


def prewarm_verdict(result: Result, pushed: bool) -> Span:
    if result.status != "success" or not pushed:
        return _verdict(result)
    return Span("present", "green") if result.cache.outcome == "hit" else Span("pushed", "cyan")


def step_counts(result: Result) -> str:
    """Empty if the build had no Steps."""
    steps, saved_ms = result.cache.steps, result.cache.saved_ms
    if steps is None or not any(steps):
        return ""
    return steps.in_words() + (f", saving {format_duration(saved_ms)}" if saved_ms else "")


def _verdict(result: Result) -> Span:
    word = (result.status == "success" and result.cache.outcome) or result.status
    return Span(word.replace("_", " "), _COLOURS.get(word, "red"))


def labelled(label: Span, text: str) -> Page:
    """Further lines are indented, so that a tool's words cannot pass for a verdict."""
    first, *rest = text.rstrip("\n").split("\n")
    yield [label, ": ", first]
    yield from (["      ", line.expandtabs(4)] for line in rest)


def _headline(result: Result) -> Page:
    return labelled(_verdict(result), result.summary.removeprefix("Over budget: "))


def _message(label: Span, message: Message) -> Line:
    place = ":".join(str(part) for part in (message.file, message.line, message.column) if part)
    code = f" [{message.code}]" if message.code else ""
    where = Span(f"{place}: " if message.file else "", "bold")
    mark = [Span(" (new)", "bold")] if message.new else []
    return [where, label, ": ", message.message, Span(code, "dim"), *mark]


def _advice(result: Result) -> Page:
    if result.error and result.error.message not in result.summary:
        yield from (["  ", line] for line in result.error.message.rstrip("\n").split("\n"))
    if result.error and result.error.hint:
        yield from labelled(Span("hint", "cyan"), result.error.hint)
    if result.status == "over_budget":
        command = f"cachesvc report {result.build_id} --by symbols"
        yield [Span("hint", "cyan"), f": `{command}` shows where the bytes go."]
    for candidate in result.candidates:
        remark = f"  # {candidate.command}" if candidate.command else ""
        yield ["  ", _invocation(candidate), Span(remark, "dim")]


def _invocation(candidate: Candidate) -> str:
    import shlex

    folder = ("-C", candidate.cwd) if candidate.cwd else ()
    target = ("-t", candidate.target) if candidate.target else ()
    steps = ("--", candidate.command) if candidate.command and not (folder or target) else ()
    return shlex.join(("cachesvc", "build", *folder, *target, *steps))


def _sizes(result: Result, limit: int | None) -> Page:
    rows = [
        (a.path, format_size(a.size), change(a.size_delta), a.format, ", ".join(a.dependencies))
        for a in result.artifacts[:limit]
    ]
    if rows:
        yield Table("wrrlw", ("Artifact", "Size", "Change", "Format", "Needs"), rows)
    yield from _more(result, result.artifact_count - len(rows), "artifact")


def _more(result: Result, count: int, noun: str) -> Page:
    if count > 0:
        command = f"cachesvc {'show' if noun == 'artifact' else 'log'} {result.build_id}"
        yield [Span(f"  and {counted(count, f'more {noun}')} ({command})", "dim")]


def _page(result: Result) -> Page:
    smoke = result.smoke
    if smoke and smoke.url:
        title = f' "{smoke.title}"' if smoke.title else ""
        yield [Span("page", "cyan"), f": {smoke.url}{title}"]
        for text in smoke.console_errors:
            yield [Span("console", "red"), f": {text}"]
        for text in smoke.failed_requests:
            yield [Span("request", "red"), f": {text}"]
        if smoke.screenshot:
            yield [Span("screenshot", "cyan"), f": {smoke.screenshot}"]


def _notes(result: Result) -> Page:
    for note in result.notes:
        yield from labelled(Span("note", "yellow"), note)


def _when(build: Build) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(build.started))
