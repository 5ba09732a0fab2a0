"""Lua on the five usual toolchains, with a smoke test of each."""

import json
import os
import subprocess
import time
from pathlib import Path

import ziglang

from bench import table
from bench.projects import checkout, debian_source
from bench.tools import BASE, CACHESVC, CommandLine

# Lua's own Makefile guesses its platform from the host.
_TARGET = """[targets.default]
command = "make -C src -j2 generic"
smoke = "src/lua -e 'print(6*7)'"
"""


def matrix(work: Path) -> None:
    files = {"cachesvc.toml": _TARGET}
    place = checkout(debian_source("lua5.4"), work / "lua", files)
    env = BASE | CommandLine(work / "store").env
    env["PATH"] += f":{os.path.dirname(ziglang.__file__)}"
    seconds = []
    for outcome in ("miss", "hit"):
        started = time.monotonic()
        done = subprocess.run(
            [CACHESVC, "matrix", "--json"], cwd=place, env=env, capture_output=True
        )
        seconds.append(time.monotonic() - started)
        cells = json.loads(done.stdout)["cells"]
        # A toolchain that is not installed never asks the cache, and its row says so.
        if {cell["cache"] for cell in cells} - {None, "bypass"} != {outcome}:
            raise SystemExit(f"Expected a {outcome} in every cell, got: {done.stdout[:2000]!r}")
    for cell in cells:
        programs = [a for a in cell["artifacts"] if Path(a["path"]).stem == "lua"]
        made = "".join(f", {each['format']}, {each['size']:,} bytes" for each in programs)
        smoke = cell["smoke"] or {"status": "none", "runner": "", "tail_log": cell["summary"]}
        said = f"{smoke['status']} {smoke['runner'] or ''} {smoke['tail_log'].strip()}"
        table.row(
            f"Lua, {cell['toolchain']}", cell["status"] + made, f"smoke: {said.strip()}", "", ""
        )
    table.ratio("Lua: the matrix again, with its smoke tests", seconds[1], "first", seconds[0])
