"""How Steps are shown, from made-up records."""

import pytest

from cachesvc.cli import plain
from cachesvc.cli.progress import Progress
from cachesvc.cli.views import builds, steps
from cachesvc.model.errors import Problem
from cachesvc.model.result import Build, Cache, Result
from cachesvc.model.steps import StepCounts, StepReport

MISS = Result("success", "Built.", "b1", cache=Cache("miss", saved_ms=4200, steps=StepCounts(1, 3)))


def shown(result, *reports):
    return plain.render(steps.page(Build("b1", 0, "p", "/p", "make", None, None, result), reports))


def test_a_miss_says_both_counts():
    line = "  1 Step reused, 3 ran, saving 4.2 s (cachesvc show b1 --steps)\n"
    assert line in plain.render(builds.outcome(MISS))


def test_the_page_says_what_ran_and_why():
    assert shown(
        MISS,
        StepReport("./gen", "ran", "new", (), 2000, "it read a pipe"),
        StepReport("cc -c b.c", "reused", None, (), 1500),
        StepReport("cc -c a.c", "ran", "input_changed", ("a.c", "a.h"), 300),
    ).splitlines() == [
        "Build b1: 1 Step reused, 3 ran, saving 4.2 s.",
        "",
        "   Took  Why it ran                                     Command",
        "  2.0 s  not run before; not stored, as it read a pipe  ./gen",
        "  0.3 s  a.c, a.h changed                               cc -c a.c",
        "",
        "   Time  Reused",
        "  1.5 s  cc -c b.c",
    ]


def test_a_long_list_is_cut_and_says_so():
    reports = [StepReport("cc", "ran", "new", (), 1)] * 53
    assert shown(MISS, *reports).endswith("  and 3 more Steps (--json)\n")


def test_a_command_cannot_command_the_terminal():
    text = shown(MISS, StepReport("sh -c '\x1b[2J\nx'", "ran", "input_changed", ("{}\r",), 1, "\a"))
    assert r"{}\r changed; not stored, as \x07  sh -c '\x1b[2J\nx'" in text


@pytest.mark.parametrize(
    ("result", "why"),
    [
        (Result("success", "", cache=Cache("hit")), "a cache hit"),
        (Result("success", "", cache=Cache("miss")), "a version of cachesvc"),
        (Result("running", "", cache=Cache("miss")), "still running"),
        (Result("error", "", error=Problem("interrupted", "")), "interrupted"),
        (Result("failed", "", cache=Cache("miss", steps=StepCounts(0, 0))), "none were recorded"),
    ],
)
def test_a_build_without_steps_says_why(result, why):
    (line,) = shown(result).splitlines()
    assert line.startswith("Build b1 has no Steps: ") and why in line


def test_a_pipe_gets_the_counts_rarely_and_never_inside_a_line(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 0)
    progress = Progress(with_log=True)
    progress.output(b"checking for cc...")
    for tick in range(100):
        monkeypatch.setattr("time.monotonic", lambda tick=tick: tick / 2)
        progress.progress("steps", f"{min(tick, 30)} ran")
    progress.output(b" yes\n")
    assert capsys.readouterr().err == "cachesvc: 20 ran\ncachesvc: 30 ran\nchecking for cc... yes\n"
