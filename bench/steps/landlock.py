"""A cold build and an edit under Landlock, beside the same under bubblewrap."""

import contextlib
import tempfile
from functools import partial
from pathlib import Path

from bench import table
from bench.steps.edits import both_ways
from bench.steps.subjects import LUA
from bench.tools import CommandLine, Timed, race

_KINDS = ("bubblewrap", "landlock")
_TARGET = 1.1


def cold(work: Path, rounds: int) -> None:
    def build(kind: str) -> float:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            place = LUA.copy(Path(folder, "project"))
            seconds = _in(kind, Path(folder)).build(place, "miss", "empty")
            LUA.check(place)
            return seconds

    times = race(rounds, {kind: partial(build, kind) for kind in _KINDS})
    _compare("Lua: cold", times["landlock"], times["bubblewrap"])


def edit(work: Path, rounds: int) -> None:
    contenders: dict[str, Timed] = {}
    with contextlib.ExitStack() as stack:
        for kind in _KINDS:
            place, cli = LUA.copy(work / kind), _in(kind, work)
            contenders |= stack.enter_context(both_ways(LUA, cli, place, kind))
        times = race(rounds, contenders)
    for way in ("MCP", "command line"):
        what = f"Lua: edit `{LUA.edited}`, {way}"
        _compare(what, times[f"{way}, landlock"], times[f"{way}, bubblewrap"])


def _in(kind: str, work: Path) -> CommandLine:
    return CommandLine(work / f"{kind}-store", f'sandbox = "{kind}"\n')


def _compare(what: str, ours: float, theirs: float) -> None:
    table.ratio(f"{what}, under Landlock", ours, "bubblewrap", theirs, _TARGET)
