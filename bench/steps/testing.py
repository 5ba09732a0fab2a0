"""An edit followed by the project's tests, beside its own build and test commands."""

import json
from pathlib import Path
from typing import Any

from bench import table
from bench.steps.subjects import JOBS, Subject
from bench.tools import CommandLine, agent, expect, race, run

CTEST = ("ctest", "--test-dir", "build")
MAKE_CHECK = ("make", JOBS, "check")
_ALLOWANCE = 0.2


def edit(subject: Subject, test: tuple[str, ...], work: Path, rounds: int) -> None:
    theirs, place = subject.copy(work / "native"), subject.copy(work / "project")
    subject.build_cold(theirs)
    run(test, theirs)
    cli = CommandLine(work / "store")
    with agent(cli, place) as mcp:
        mcp.build("miss", "empty", tool="run_tests")
        tests = mcp.result["tests"]

        def checked(seconds: float, result: dict[str, Any]) -> float:
            expect(result, "miss", "warm")
            if result["tests"] != tests:
                raise SystemExit(f"Expected {tests}, got {result['tests']}.")
            return seconds

        def native() -> float:
            return run(subject.build, theirs)[0] + run(test, theirs)[0]

        def over_mcp() -> float:
            return checked(mcp.build("miss", "warm", tool="run_tests"), mcp.result)

        def command_line() -> float:
            seconds, out = run([cli.program, "test", "--json"], place, cli.env)
            return checked(seconds, json.loads(out))

        times = race(
            rounds,
            {
                "native": lambda: subject.edit_and(native, theirs),
                "MCP": lambda: subject.edit_and(over_mcp, place),
                "command line": lambda: subject.edit_and(command_line, place),
            },
        )
    what = f"{subject.name}: edit `{subject.edited}` and run {tests['passed']} tests"
    for way in ("MCP", "command line"):
        table.excess(f"{what}, {way}", times[way], times["native"], _ALLOWANCE)
