"""Times a cold build on the command line, and what its supervisor uses meanwhile."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from bench.tools import BASE, CommandLine, children, expect, peak

# /proc counts CPU time in steps of 10 ms, and what is used after the last look is lost.
_LOOK_EVERY = 0.02


class Usage(NamedTuple):
    seconds: float
    supervisor_share: float  # of one core, without its children
    supervisor_bytes: int
    largest_bytes: int  # the peak of the largest process of all


def build_cold(cli: CommandLine, place: Path) -> Usage:
    with tempfile.TemporaryFile() as out:
        start = time.perf_counter()
        process = subprocess.Popen(
            [cli.program, "build", "--json"],
            cwd=place,
            env=BASE | cli.env,
            stdout=out,
            stderr=subprocess.DEVNULL,
        )
        watcher = _Watcher(process.pid)
        watcher.start()
        _, process.returncode, resources = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        watcher.stop()
        out.seek(0)
        expect(json.load(out), "miss", "empty")
    if not watcher.cpu_seconds:
        raise SystemExit(f"The build in {place} had no supervisor.")
    share = sum(watcher.cpu_seconds.values()) / seconds
    return Usage(seconds, share, watcher.peak_bytes, resources.ru_maxrss * 1024)


class _Watcher(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.cpu_seconds: dict[int, float] = {}
        self.peak_bytes = 0
        self._pid, self._is_over = pid, threading.Event()

    def stop(self) -> None:
        self._is_over.set()
        self.join()

    def run(self) -> None:
        while not self._is_over.wait(_LOOK_EVERY):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for pid in filter(_is_supervisor, children(self._pid)):
                    self.cpu_seconds[pid] = _cpu_seconds(pid)
                    self.peak_bytes = max(self.peak_bytes, peak(pid))


def _is_supervisor(pid: int) -> bool:
    return b"/supervisor.py\0" in Path(f"/proc/{pid}/cmdline").read_bytes()


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime and stime
