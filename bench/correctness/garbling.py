"""Cut and garble files of every format for some minutes, and check every view of each.

Usage: python -m bench garbling [SECONDS [FIRST-SEED]]
"""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from analyzers.client import Analyzer
from tests.analyzers import garbling, programs
from tests.analyzers.debug import garbling as debug_garbling

SECONDS, SEEDS_A_TURN, TIMEOUT = 300, 20, 10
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
            if start > first and time.monotonic() > deadline:  # every file has one turn at least
                break
            seeds = range(start, start + (GO_SEEDS_A_TURN if name[:3] == "go_" else SEEDS_A_TURN))
            tried += len(seeds)
            for fault in files[name](analyzer, seeds=seeds):
                found += 1
                print(f"{name}, {fault}", flush=True)
    print(f"{tried} variants of {len(files)} files: {found} faults")
    return int(found > 0 or not tried)


def _files(work: Path) -> dict[str, Callable[..., Iterator[str]]]:
    """For each file, a function of an Analyzer and some `seeds` that yields the faults."""
    files = {}
    for name, builder in garbling.BUILDERS.items():
        (work / name).mkdir()
        files[name] = partial(garbling.faults, path=builder(work / name))
    for name, builder in debug_garbling.BUILDERS.items():
        (work / name).mkdir()
        files[name] = partial(debug_garbling.faults, pair=builder(work / name))
    for system in ("linux", "windows", "darwin"):
        path = programs.go(work, work / "cache", system)
        files[f"go_{system}"] = partial(garbling.faults, path=path)
    return files
