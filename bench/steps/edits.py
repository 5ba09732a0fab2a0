"""Misses that follow a change to a project that has been built."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import table
from bench.projects import GIT
from bench.steps.cold import natively
from bench.steps.subjects import LUA, SMALL, Subject, append
from bench.tools import Agent, CommandLine, Timed, agent, race, run

_NUMBERS = itertools.count(1)
_COMMAND_LINE_ALLOWANCE = 0.3


def edit(subject: Subject, allowance: float, work: Path, rounds: int) -> None:
    """Over MCP it may take `allowance` seconds more than the native build."""
    theirs = subject.copy(work / "native")
    subject.build_cold(theirs)
    with _built(subject, work) as (place, cli, mcp):
        times = race(
            rounds,
            {
                "native": lambda: subject.edit_and(lambda: run(subject.build, theirs)[0], theirs),
                "mcp": lambda: subject.edit_and(lambda: mcp.build("miss", "any"), place),
                "cli": lambda: subject.edit_and(lambda: cli.build(place, "miss", "any"), place),
            },
        )
    what = f"{subject.name}: edit `{subject.edited}`"
    table.excess(f"{what}, MCP{_counts(mcp.result)}", times["mcp"], times["native"], allowance)
    table.excess(f"{what}, command line", times["cli"], times["native"], _COMMAND_LINE_ALLOWANCE)


def comment(work: Path, rounds: int) -> None:
    theirs = LUA.copy(work / "native")
    LUA.build_cold(theirs)
    links = []

    def after_comment(place: Path, build: Timed) -> float:
        append(place / LUA.edited, f"/* {next(_NUMBERS)} */\n")
        return build()

    with _built(LUA, work) as (place, cli, mcp):

        def ours() -> float:
            seconds = after_comment(place, lambda: mcp.build("miss", "any"))
            shown = run([cli.program, "show", "--steps", "--json"], place, cli.env)[1]
            ran = [
                each["command"] for each in json.loads(shown)["steps"] if each["outcome"] == "ran"
            ]
            if not any(os.path.basename(LUA.edited) in command for command in ran):
                raise SystemExit(f"No Step compiled {LUA.edited}. These ran: {ran}")
            links.append(sum(map(_is_link, ran)))
            return seconds

        def native() -> float:
            return after_comment(theirs, lambda: run(LUA.build, theirs)[0])

        times = race(rounds, {"native": native, "mcp": ours})
    what = "Lua: a comment-only edit"
    table.ratio(f"{what}, MCP{_counts(mcp.result)}", times["mcp"], "native", times["native"])
    table.figure(f"{what}, archives and links made", str(max(links)), "0", not any(links))


def new_file(work: Path, rounds: int) -> None:
    with _built(LUA, work) as (place, _, mcp):

        def ours() -> float:
            (place / f"src/notes{next(_NUMBERS)}.md").write_text("Notes.\n")
            return mcp.build("miss", "any")

        _beside_cold("a new file", ours, mcp, work, rounds)


def makefile_comment(work: Path, rounds: int) -> None:
    with _built(LUA, work) as (place, _, mcp):

        def ours() -> float:
            append(place / "src/Makefile", f"# {next(_NUMBERS)}\n")
            return mcp.build("miss", "any")

        _beside_cold("a Makefile comment", ours, mcp, work, rounds)


def earlier_branch(work: Path, rounds: int) -> None:
    """The two branches differ in a header that every file includes."""
    with _built(LUA, work) as (place, _, mcp):
        run(["git", "branch", "earlier"], place)
        run(["git", "checkout", "-qb", "later"], place)
        append(place / "src/luaconf.h", "static const int later __attribute__((used));\n")

        def edit_on(branch: str) -> float:
            run(["git", "checkout", "-q", branch], place)
            seconds = LUA.edit_and(lambda: mcp.build("miss", "any"), place)
            run([*GIT, "commit", "-qam", "Edit"], place)
            return seconds

        def ours() -> float:
            edit_on("later")
            return edit_on("earlier")

        _beside_cold("an earlier branch with one edit", ours, mcp, work, rounds)


def error_and_fix(work: Path, rounds: int) -> None:
    with _built(SMALL, work) as (place, _, mcp):
        source, results = place / SMALL.edited, {}

        def error() -> float:
            append(source, "int broken = ;\n")
            seconds = mcp.build("miss", "any", status="failed")
            if [each["file"] for each in mcp.result["errors"]][:1] != [SMALL.edited]:
                raise SystemExit(f"Expected an error in {SMALL.edited}, got: {mcp.result}")
            results["a compile error"] = mcp.result
            return seconds

        def fix() -> float:
            source.write_text(source.read_text().replace("int broken = ;\n", ""))
            seconds = SMALL.edit_and(lambda: mcp.build("miss", "any"), place)
            results["its fix"] = mcp.result
            return seconds

        contenders = {"a compile error": error, "its fix": fix}
        times = race(rounds, contenders | {"cold": lambda: natively(SMALL, work)})
    for name, result in results.items():
        what = f"{SMALL.name}: {name}, MCP{_counts(result)}"
        table.ratio(what, times[name], "native, cold", times["cold"], 0.2)


@contextlib.contextmanager
def _built(subject: Subject, work: Path) -> Iterator[tuple[Path, CommandLine, Agent]]:
    place, cli = subject.copy(work / "project"), CommandLine(work / "store")
    with agent(cli, place) as mcp:
        mcp.build("miss", "empty")
        yield place, cli, mcp
    subject.check(place)


def _beside_cold(change: str, ours: Timed, mcp: Agent, work: Path, rounds: int) -> None:
    times = race(rounds, {"mcp": ours, "cold": lambda: natively(LUA, work)})
    what = f"Lua: {change}, MCP{_counts(mcp.result)}"
    table.ratio(what, times["mcp"], "native, cold", times["cold"], 0.15)


def _is_link(command: str) -> bool:
    program, *arguments = command.split()
    name = os.path.basename(program)
    return name in ("ar", "ld", "collect2") or (name in ("cc", "gcc") and "-c" not in arguments)


def _counts(result: dict[str, Any]) -> str:
    steps = result["cache"].get("steps")
    return f" ({steps['ran']:,} ran, {steps['reused']:,} reused)" if steps else ""


@contextlib.contextmanager
def both_ways(
    subject: Subject, cli: CommandLine, place: Path, label: str
) -> Iterator[dict[str, Timed]]:
    """After a first build: an edit over MCP, and one on the command line, as contenders."""
    with agent(cli, place) as mcp:
        mcp.build("miss", "empty")
        subject.check(place)
        ways = {
            "MCP": partial(mcp.build, "miss", "warm"),
            "command line": partial(cli.build, place, "miss", "warm"),
        }
        yield {f"{way}, {label}": partial(subject.edit_and, ways[way], place) for way in ways}
