"""Work that Steps must not slow down, beside an earlier commit of cachesvc."""

import compileall
import contextlib
import itertools
import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from bench import table
from bench.ecosystems.case import Case
from bench.steps.subjects import CJSON, LUA
from bench.tools import CACHESVC, Agent, CommandLine, Timed, agent, race, run

_NUMBERS = itertools.count(1)
_NOISE = 1.05  # two equal programs differ by about this much in medians of a few rounds


def hits(commit: str, work: Path, rounds: int) -> None:
    programs = _programs(commit, work)
    for subject in (LUA, CJSON):
        contenders: dict[str, Timed] = {}
        with contextlib.ExitStack() as stack:
            for age, program in programs.items():
                place = subject.copy(work / subject.name / age / "project")
                cli = CommandLine(place.with_name("store"), program=program)
                mcp = stack.enter_context(agent(cli, place))
                mcp.build("miss", "empty")
                subject.check(place)
                contenders[f"MCP {age}"] = partial(mcp.build, "hit")
                contenders[f"command line {age}"] = partial(cli.build, place, "hit")
            times = race(rounds, contenders)
        for way in ("MCP", "command line"):
            _compare(
                f"{subject.name}: hit, {way}", times[f"{way} now"], times[f"{way} then"], commit
            )


def ecosystem(name: str, commit: str, work: Path, rounds: int) -> None:
    """Each cold build is timed once, and includes the fetch."""
    programs = _programs(commit, work)
    for number, case in enumerate(import_module(f"bench.ecosystems.{name}").cases()):
        colds, edits = {}, {}
        with contextlib.ExitStack() as stack:
            for age, program in programs.items():
                place, shared = (work / f"{number}-{age}" / part for part in ("project", "shared"))
                place.mkdir(parents=True)
                shared.mkdir()
                cli = CommandLine(place.with_name("store"), 'fetch_runs_code = ["gradle"]', program)
                cli.env = {**os.environ, **case.write(place, shared), **cli.env}
                mcp = stack.enter_context(agent(cli, place))
                colds[age] = mcp.build("miss", "empty")
                edits[age] = partial(_edit, case, place, mcp)
            times = race(rounds, edits)
        _compare(f"{case.name}: cold", colds["now"], colds["then"], commit)
        _compare(f"{case.name}: edit", times["now"], times["then"], commit)


def _edit(case: Case, place: Path, mcp: Agent) -> float:
    case.edit(place, next(_NUMBERS))
    return mcp.build("miss", "any")


def _programs(commit: str, work: Path) -> dict[str, str]:
    """The earlier one runs from a copy of its sources, with the packages that are installed now."""
    place = work / "earlier"
    place.mkdir()
    run(["git", "archive", "-o", place / "sources.tar", commit], Path(__file__).parents[2])
    run(["tar", "xf", "sources.tar", "cachesvc", "analyzers", "toolchains"], place)
    compileall.compile_dir(place, quiet=1)
    launcher = place / "launch"
    launcher.write_text(f"#!{sys.executable}\nfrom cachesvc.__main__ import run\nrun()\n")
    launcher.chmod(0o755)
    return {"then": str(launcher), "now": CACHESVC}


def _compare(what: str, now: float, then: float, commit: str) -> None:
    table.ratio(what, now, commit, then, _NOISE, "no slower")
