"""Hits on Lua, cJSON and GNU Hello."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from bench import table
from bench.projects import checkout, debian_source
from bench.tools import CommandLine, Turbo, agent, race, run

JOBS = f"-j{len(os.sched_getaffinity(0))}"


class Project(NamedTuple):
    name: str
    package: str
    configure: tuple[str, ...]
    build: tuple[str, ...]  # as parallel as the command that cachesvc detects
    outputs: list[str]
    smoke: tuple[str, ...]
    says: str


LUA = Project(
    "Lua", "lua5.4", (), ("make", JOBS), ["src/lua", "src/luac", "src/liblua.a"],
    ("src/lua", "-e", "print(6 * 7)"), "42",
)  # fmt: skip
CJSON = Project(
    "cJSON", "cjson", ("cmake", "-B", "build", "-G", "Ninja"), ("cmake", "--build", "build", JOBS),
    ["build/*cjson*", "build/cJSON_test"], ("build/cJSON_test",), "Version:",
)  # fmt: skip


def hits(work: Path) -> None:
    for project in (LUA, CJSON):
        first, second, theirs = (_copy(project, work / project.name / name) for name in "abt")
        cli, turbo = CommandLine(work / "store"), Turbo(theirs, work / "turbo")
        _configure(project, theirs)
        turbo.build("miss")
        cli.build(first, "miss", "empty")
        _smoke(project, first)
        elsewhere = cli.build(second, "hit")
        _smoke(project, second)
        with agent(cli, first) as mcp:
            mcp.build("hit")
            times = race(
                31,
                {
                    "python": lambda first=first: run([sys.executable, "-c", "pass"], first)[0],
                    "cli": lambda cli=cli, first=first: cli.build(first, "hit"),
                    "mcp": lambda mcp=mcp: mcp.build("hit"),
                    "turbo": lambda turbo=turbo: turbo.build("hit"),
                },
            )
        _smoke(project, first)
        name, python = project.name, ("`python -c pass`", times["python"])
        table.ratio(f"{name}: hit, command line", times["cli"], *python, 5)
        table.ratio(f"{name}: first hit in a second checkout", elsewhere, *python)
        target = 0.5 if project is LUA else None
        table.ratio(f"{name}: hit over MCP", times["mcp"], "Turborepo", times["turbo"], target)
        table.within(f"{name}: hit over MCP", times["mcp"], 0.025)


def autotools(work: Path) -> None:
    """A release tarball, with no git and no configuration."""
    place, cli = work / "hello", CommandLine(work / "store")
    run(["cp", "-a", debian_source("hello"), place], work)
    first = cli.build(place, "miss", "empty")
    if "Hello" not in run(["./hello"], place)[1]:
        raise SystemExit("GNU Hello does not greet.")
    table.ratio("GNU Hello (autotools): hit", cli.build(place, "hit"), "its miss", first)


def _copy(project: Project, place: Path) -> Path:
    ignored = "\n".join(["*.o", "/build", ".turbo", "node_modules", *project.outputs])
    files = Turbo.files(" ".join(project.build), project.outputs) | {".gitignore": ignored}
    return checkout(debian_source(project.package), place, files)


def _configure(project: Project, place: Path) -> None:
    if project.configure:
        run(project.configure, place)


def _smoke(project: Project, place: Path) -> None:
    if project.says not in run(project.smoke, place)[1]:
        raise SystemExit(f"{project.smoke[0]} does not work in {place}.")
