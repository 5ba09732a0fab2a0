"""Cut and garble files of every format for some minutes, and check every view of each.

Usage: python -m bench garbling [SECONDS [FIRST-SEED]]
"""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from analyzers.client import Analyzer
from tests.analyzers import garbling, programs

SECONDS, SEEDS_A_TURN, TIMEOUT = 300, 50, 10
GO_SEEDS_A_TURN = 3  # a Go program is a hundred times larger than the other files


def main(arguments: list[str]) -> int:
    if len(arguments) > 2 or not all(word.isdecimal() for word in arguments):
        raise SystemExit(__doc__)
    return _garble(*map(int, arguments))


def _garble(seconds: int = SECONDS, first: int = 0) -> int:
    tried = found = 0
    analyzer = Analyzer(TIMEOUT, garbling.MEMORY_LIMIT)
    with tempfile.TemporaryDirectory() as work, contextlib.closing(analyzer):
        files = _files(Path(work))
        deadline = time.monotonic() + seconds
        turns = itertools.count(first, SEEDS_A_TURN)
        for start, name in ((start, name) for start in turns for name in files):
            if time.monotonic() > deadline:
                break
            seeds = range(start, start + (GO_SEEDS_A_TURN if name[:3] == "go_" else SEEDS_A_TURN))
            tried += len(seeds)
            for fault in garbling.faults(analyzer, files[name], seeds):
                found += 1
                print(f"{name}, {fault}", flush=True)
    print(f"{tried} variants of {len(files)} files: {found} faults")
    return int(found > 0 or not tried)


def _files(work: Path) -> dict[str, Path]:
    files = {}
    for name, builder in garbling.BUILDERS.items():
        (work / name).mkdir()
        files[name] = builder(work / name)
    for system in ("linux", "windows", "darwin"):
        files[f"go_{system}"] = programs.go(work, work / "cache", system)
    return files
