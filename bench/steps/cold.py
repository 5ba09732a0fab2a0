"""Builds with an empty store, and how they and an edit grow with the number of Steps."""

import shutil
import statistics
import tempfile
from pathlib import Path

from bench import table
from bench.steps import usage
from bench.steps.subjects import LARGE, SMALL, Subject
from bench.steps.usage import Usage
from bench.tools import CommandLine, agent, race, run

_EDITS = 7


def cold(subject: Subject, target: float, work: Path, rounds: int) -> None:
    usages = []

    def ours() -> float:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            usages.append(_build(subject, Path(folder))[0])
        return usages[-1].seconds

    times = race(rounds, {"native": lambda: natively(subject, work), "ours": ours})
    table.ratio(f"{subject.name}: cold", times["ours"], "native", times["native"], target)
    _show_supervisor(subject, _median(usages))


def natively(subject: Subject, work: Path) -> float:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        return subject.build_cold(subject.copy(Path(folder, "project")))


def growth(work: Path, rounds: int) -> None:
    usages: dict[Subject, list[Usage]] = {SMALL: [], LARGE: []}
    overheads: dict[Subject, list[float]] = {SMALL: [], LARGE: []}
    for subject in [SMALL, LARGE] * rounds:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            used, cli, place = _build(subject, Path(folder))
            usages[subject].append(used)
            overheads[subject].append(_overhead_of_edit(subject, cli, place))
    small, large = _median(usages[SMALL]), _median(usages[LARGE])
    table.ratio(f"{LARGE.name}: cold", large.seconds, SMALL.name, small.seconds, 12)
    for what, ours, theirs in (
        ("the largest process", large.largest_bytes, small.largest_bytes),
        ("the supervisor", large.supervisor_bytes, small.supervisor_bytes),
    ):
        table.figure(
            f"{LARGE.name}: peak memory of {what}",
            f"{ours / 1e6:.0f} MB",
            "12x",
            ours <= 12 * theirs,
            f"{SMALL.name}: {theirs / 1e6:.0f} MB",
            f"{ours / theirs:.2f}x",
        )
    _show_supervisor(LARGE, large)
    few, many = (statistics.median(overheads[subject]) for subject in (SMALL, LARGE))
    table.ratio(
        f"{LARGE.name}: an edit over MCP, less its three commands", many, SMALL.name, few, 3
    )


def _build(subject: Subject, work: Path) -> tuple[Usage, CommandLine, Path]:
    place, cli = subject.copy(work / "project"), CommandLine(work / "store")
    used = usage.build_cold(cli, place)
    subject.check(place)
    return used, cli, place


def _overhead_of_edit(subject: Subject, cli: CommandLine, place: Path) -> float:
    """Beyond the compile, the archive and the link, run with no build tool."""
    bare = place.with_name("bare")
    shutil.copytree(place, bare, ignore=shutil.ignore_patterns(".git"))
    run(["make", "main.o", "d0/lib.a"], bare)
    objects, archives = sorted(bare.glob("d0/*.o")), sorted(bare.glob("d*/lib.a"))
    commands = (
        ["cc", "-c", "-o", "d0/f0.o", subject.edited],
        ["ar", "rcs", "d0/lib.a", *objects],
        ["cc", "-o", "app", "main.o", *archives],
    )

    def run_commands() -> float:
        return sum(run(argv, bare)[0] for argv in commands)

    with agent(cli, place) as mcp:
        mcp.build("hit")
        times = race(
            _EDITS,
            {
                "bare": lambda: subject.edit_and(run_commands, bare),
                "mcp": lambda: subject.edit_and(lambda: mcp.build("miss", "any"), place),
            },
        )
    return times["mcp"] - times["bare"]


def _median(usages: list[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*usages, strict=True)))


def _show_supervisor(subject: Subject, used: Usage) -> None:
    figure = f"{used.supervisor_share:.0%} of a core, {used.supervisor_bytes / 1e6:.0f} MB"
    table.figure(f"{subject.name}: the supervisor of the cold build", figure)
