"""Time one project over MCP and natively: cold, unchanged, and after a one-file edit."""

import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from bench import table
from bench.tools import CommandLine, Timed, agent, race, run

_NUMBERS = itertools.count(1)


class Case(NamedTuple):
    name: str
    # Writes the project into an empty folder. Gives the variables that both contenders run with,
    # such as those of a stand-in registry. The second folder is for what they share.
    write: Callable[[Path, Path], Mapping[str, str]]
    fetch: tuple[tuple[str, ...], ...]  # the native commands that get the dependencies
    build: tuple[str, ...]  # the native command
    edit: Callable[[Path, int], None]  # makes an edit of one file that is new for each number
    # Variables that keep the native tool's caches in this folder, so that it starts cold too.
    native_caches: Callable[[Path], Mapping[str, str]] = lambda _: {}


def measure(case: Case, work: Path) -> None:
    ours, theirs, shared = (work / name for name in ("cachesvc", "native", "shared"))
    for folder in (ours, theirs, shared):
        folder.mkdir(parents=True)
    case.write(theirs, shared)
    env = {**os.environ, **case.write(ours, shared)}
    cli = CommandLine(work / "store", 'fetch_runs_code = ["gradle"]')
    cli.env = env | cli.env
    native_env = env | dict(case.native_caches(work / "native-caches"))

    def native() -> float:
        return run(case.build, theirs, native_env)[0]

    def after_edit(place: Path, build: Timed) -> Timed:
        def edit_and_build() -> float:
            case.edit(place, next(_NUMBERS))
            return build()

        return edit_and_build

    native_cold = sum(run(step, theirs, native_env)[0] for step in case.fetch) + native()
    with agent(cli, ours) as mcp:
        cold = mcp.build("miss", "empty")
        same = race(5, {"hit": lambda: mcp.build("hit"), "native": native})
        edited = race(
            5,
            {
                "mcp": after_edit(ours, lambda: mcp.build("miss", "any")),
                "native": after_edit(theirs, native),
            },
        )
    table.ratio(f"{case.name}: cold, with the fetch", cold, "native", native_cold)
    table.ratio(
        f"{case.name}: hit", same["hit"], "native", same["native"], 0.05 / same["native"], "50 ms"
    )
    allowed = max(2, 1 + 0.3 / edited["native"])
    table.ratio(
        f"{case.name}: edit", edited["mcp"], "native", edited["native"], allowed, "2x, or +300 ms"
    )
