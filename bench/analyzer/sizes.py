"""How much of a binary `report --by symbols` can name, and what that costs on the node program."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import table
from bench.tools import BASE, CACHESVC, CommandLine, children, peak, run

_ROUNDS = 3
_C = """
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) { return printf("%f\\n", strtod(argv[argc - 1], NULL)) < 0; }
"""
_GO = """package main

import (
	"encoding/json"
	"net/http"
	"os"
)

func main() { json.NewEncoder(os.Stdout).Encode(http.StatusText(len(os.Args))) }
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: int  # the sum of each process's peak


def sizes(work: Path) -> None:
    cli = CommandLine(work / "store")
    _node(work, cli)
    (work / "main.c").write_text(_C)
    (work / "main.go").write_text(_GO)
    run(["gcc", "-O2", "-static", "main.c", "-o", "static"], work)
    share("Static C: the file", cli, work / "static", 0.9)
    go = {"PATH": os.environ["PATH"], "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    run(["go", "build", "-ldflags=-s -w", "-o", "stripped", "main.go"], work, go)
    share("Stripped Go: .text", cli, work / "stripped", 0.99, ".text")
    run(["x86_64-w64-mingw32-gcc", "-O2", "main.c", "-o", "mingw.exe"], work)
    share("MinGW: .text", cli, work / "mingw.exe", 0.9, ".text")


def _node(work: Path, cli: CommandLine) -> None:
    if not (found := shutil.which("node")):
        raise SystemExit("node is not on the PATH. Run scripts/setup.sh.")
    node = Path(found).resolve()
    what = f"node ({node.stat().st_size / 1e6:.0f} MB) by symbols"
    share(f"{what}: the file", cli, node, 0.9)
    commands = (
        [CACHESVC, "report", str(node), "--by", "symbols"],
        ["nm", "-CS", "--size-sort", str(node)],
    )
    rounds = [[cost(command, work, cli.env) for command in commands] for _ in range(_ROUNDS)]
    ours, nm = (
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    )
    table.ratio(f"{what}: time", ours.wall, "nm -CS --size-sort", nm.wall, 8)
    table.ratio(f"{what}: CPU time", ours.cpu, "nm -CS --size-sort", nm.cpu, 8)
    table.memory(f"{what}: peak memory, with the worker's", ours.memory, 400)


def share(what: str, cli: CommandLine, path: Path, target: float, section: str = "") -> None:
    """A function that is known only by its place does not count as named."""
    rows = _rows(cli, path, "symbols")
    whole = _rows(cli, path, "sections")[section] if section else path.stat().st_size
    unnamed = (f"[{section}]", "[function at ") if section else "["
    left = sum(size for name, size in rows.items() if name.startswith(unnamed))
    table.share(f"{what}, named", 1 - left / whole, target)


def _rows(cli: CommandLine, path: Path, by: str) -> dict[str, int]:
    command = [CACHESVC, "report", path, "--by", by, "--limit", 0, "--json"]
    (artifact,) = json.loads(run(command, Path(cli.env["CACHESVC_DIR"]), cli.env)[1])["artifacts"]
    rows = {row["name"]: row["size"] for row in artifact["rows"]}
    if (artifact["by"], artifact["damaged"], sum(rows.values())) != (by, None, path.stat().st_size):
        raise SystemExit(f"The report of {path} is not a whole one by {by}.")
    return rows


def cost(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Cost:
    """Watch the command's children too: wait4 leaves out a worker that it did not wait for."""
    cpu: dict[int, float] = {}
    peaks: dict[int, int] = {}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=cwd, env=BASE | dict(env), stdout=subprocess.DEVNULL) as one:
        # An ended process that is not yet waited for still shows its CPU time.
        while True:
            has_ended = os.waitid(os.P_PID, one.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            with contextlib.suppress(OSError):  # a thread or a child has just gone
                for pid in (one.pid, *children(one.pid)):
                    cpu[pid], peaks[pid] = _cpu(pid), max(peak(pid), peaks.get(pid, 0))
            if has_ended:
                break
            time.sleep(0.01)
    if one.returncode:
        raise SystemExit(f"{command} failed.")
    return Cost(time.perf_counter() - start, sum(cpu.values()), sum(peaks.values()))


def _cpu(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime and stime
