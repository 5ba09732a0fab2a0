"""Analyze files in a worker process, so that no file can crash, hang or bloat the caller."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from typing import TYPE_CHECKING, Any, Literal

from analyzers.report import FolderUse, Report, Row, from_json

if TYPE_CHECKING:
    from collections.abc import Sequence
    from subprocess import Popen

    from analyzers.contents import Allowance, Contents
    from analyzers.debug_files import DebugFiles
    from analyzers.inspection import Declared, Inspection, Surroundings
    from analyzers.systems import Verdict
    from analyzers.why_records import Answer, Cause, Side

Task = Literal[
    "report",
    "contents",
    "view",
    "inspect",
    "debug_files",
    "source_map",
    "declared",
    "runs_on",
    "fingerprints",
    "settle_folder",
    "why",
    "causes",
]

# Both are choices that leave a wide margin, since they are there to stop a garbled file: the view
# by symbols of node (99 MB) takes a few seconds and under 200 MB (docs/reference/performance.md).
TIMEOUT_SECONDS = 60.0
MEMORY_LIMIT = 2 << 30
# How many times as long a task may take. An archive's limit on bytes is what stops a garbled one.
PATIENCE: dict[Task, int] = {"contents": 15}
_WITH_LIEF: tuple[Task, ...] = ("inspect", "runs_on", "debug_files")

# The worker runs isolated (-I) and without site (-S): it sees the standard library and the folders
# given here, never the current folder or PYTHONPATH.
_BOOT = (
    "import json, sys; folders, *settings = json.loads(sys.argv[1]); sys.path += folders;"
    "from analyzers.worker import serve; serve(*settings)"
)


class AnalysisFailed(Exception):
    """A file got no Report. The message names the file and the cause."""


class Analyzer:
    """Owns two warm workers, each started when needed. Threads may share it.

    One does the tasks that load lief, so that they can run beside the others, and neither waits
    for that import nor holds its memory. The calls to one worker take turns.
    """

    def __init__(self, timeout: float = TIMEOUT_SECONDS, memory_limit: int = MEMORY_LIMIT) -> None:
        self._reader = _Worker(timeout, memory_limit)
        self._inspector = _Worker(timeout, memory_limit)

    def start(self) -> None:
        """Spawn a worker without waiting for it, so that it loads while the caller builds."""
        self._reader.start("analyzers.elf.report")  # the usual format

    def start_inspector(self) -> None:
        """Have lief loaded meanwhile, for a caller who is going to inspect a native file."""
        self._inspector.start("analyzers.elf.needs")

    def close(self) -> None:
        """End the workers at once. A call in progress fails, and a later one starts a new one."""
        self._reader.close()
        self._inspector.close()

    def analyze(self, path: str, name: str = "") -> Report:
        """Return the Report of a file, or raise AnalysisFailed. `name` is the Artifact's own."""
        return from_json(self._call("report", path, name=name))

    def view(self, path: str, by: str, debug: DebugFiles | None = None) -> tuple[Row, ...]:
        """Return the rows of a deeper view, or raise AnalysisFailed."""
        rows: tuple[Row, ...] = self._call("view", path, by=by, debug=debug)
        return rows

    def inspect(self, path: str, surroundings: Surroundings) -> Inspection:
        """Return what a file needs and how it could shrink, or raise AnalysisFailed."""
        from analyzers import inspection

        return inspection.from_json(self._call("inspect", path, surroundings=surroundings))

    def contents(self, path: str, into: str, allowance: Allowance) -> Contents | None:
        """Return the files in a folder or archive, None for another file, or raise AnalysisFailed.

        Those of an archive that matter are copied `into` an empty folder.
        """
        from analyzers import contents

        found = self._call("contents", path, into=into, allowance=allowance)
        return contents.from_json(found) if found else None

    def runs_on(self, path: str, surroundings: Surroundings, system: str) -> Verdict | None:
        """Judge a program or library for a named system or a sysroot, or raise AnalysisFailed."""
        from analyzers.systems import Verdict

        found = self._call("runs_on", path, surroundings=surroundings, system=system)
        return None if found is None else Verdict(*map(tuple, found))

    def declared(self, path: str, name: str) -> Declared:
        """Return the packages that a zip file is, holds and needs, or raise AnalysisFailed."""
        from analyzers import inspection

        return inspection.declared_from_json(self._call("declared", path, name=name))

    def why(self, side: Side, names: tuple[str, ...]) -> list[Answer]:
        """Say why each named part of a linked file is there, or raise AnalysisFailed."""
        from analyzers.why_records import answer_from

        return list(map(answer_from, self._call("why", side.path, known=side[1:], names=names)))

    def causes(self, new: Side, old: Side, cpu_seconds: float = 0) -> list[Cause]:
        """Name the largest things that only one of two files has, or raise AnalysisFailed.

        It also fails once it has spent `cpu_seconds`, if that is given.
        """
        from analyzers.why_records import Cause

        found = self._call("causes", new.path, known=new[1:], old=old, cpu_seconds=cpu_seconds)
        return list(map(Cause._make, found))

    def debug_files(
        self,
        path: str,
        surroundings: Surroundings,
        named: Sequence[str],
        with_units: bool,
        name: str = "",
    ) -> DebugFiles:
        """Find and check a file's separate debug files, or raise AnalysisFailed.

        `name` is the Artifact's own.
        """
        from analyzers import debug_files, magic

        more: dict[str, Any] = {"surroundings": surroundings, "named": named}
        if magic.is_bundle(name or path):  # the worker of its views remembers the map
            return debug_files.from_json(self._call("source_map", path, **more))
        return debug_files.from_json(self._call("debug_files", path, with_units=with_units, **more))

    def fingerprints(self, path: str) -> dict[str, str]:
        """Return a hash for each row of the file's Report, or raise AnalysisFailed."""
        return dict(self._call("fingerprints", path))

    def settle_folder(self, path: str, folder: str, contents: str, copy: str) -> FolderUse:
        """Tell whether an output needs the `folder` that it was built in, or raise AnalysisFailed.

        `contents` is the host's folder that was shown there. If the output does not need the
        folder but its debug information names it, `copy` is written without that name.
        """
        places = {"contents": os.path.abspath(contents), "copy": os.path.abspath(copy)}
        return FolderUse(*self._call("settle_folder", path, folder=folder, **places))

    def _call(self, task: Task, path: str, **more: Any) -> Any:
        worker = self._inspector if task in _WITH_LIEF else self._reader
        return worker.call(task, path, **more)


class _Worker:
    def __init__(self, timeout: float, memory_limit: int) -> None:
        self._timeout = timeout
        self._memory_limit = memory_limit
        self.process: Popen[bytes] | None = None
        # Two locks, so that start() and close() never wait for an analysis.
        self._process_lock = threading.Lock()
        self._turn = threading.Lock()

    def start(self, preloaded: str) -> None:
        # A call tries again, and has a file to report the failure for.
        with contextlib.suppress(OSError):
            self._running(preloaded)

    def call(self, task: Task, path: str, **more: Any) -> Any:
        with self._turn:
            try:
                return self._ask({"task": task, "path": os.path.abspath(path), **more})
            except (AnalysisFailed, OSError) as error:
                self.close()
                raise AnalysisFailed(f"cannot analyze {path}: {error}") from error
            except BaseException:
                self.close()  # or the next call would read the answer to this one
                raise

    def close(self) -> None:
        with self._process_lock:
            worker, self.process = self.process, None
        if worker is not None:
            worker.kill()
            threading.Thread(target=self._reap, args=(worker,), daemon=True).start()

    def _running(self, preloaded: str | None = None) -> Popen[bytes]:
        with self._process_lock:
            if self.process is not None and self.process.poll() is not None:
                threading.Thread(target=self._reap, args=(self.process,), daemon=True).start()
                self.process = None
            if self.process is None:
                self.process = _spawn(self._timeout, self._memory_limit, preloaded)
            return self.process

    def _reap(self, worker: Popen[bytes]) -> None:
        worker.wait()
        # Leaving the block closes the pipes; a call in progress must be done with them first.
        with self._turn, contextlib.suppress(BrokenPipeError), worker:
            pass

    def _ask(self, question: dict[str, Any]) -> Any:
        worker = self._running()
        assert worker.stdin is not None and worker.stdout is not None
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            worker.kill()

        timeout = self._timeout * PATIENCE.get(question["task"], 1)
        timer = threading.Timer(timeout, give_up)
        timer.start()
        rows: list[Row] = []
        try:
            worker.stdin.write(json.dumps(question).encode() + b"\n")
            worker.stdin.flush()
            while (line := worker.stdout.readline()).startswith(b"[") and line.endswith(b"\n"):
                rows += map(Row._make, zip(*json.loads(line), strict=True))
        except BrokenPipeError:
            line = b""
        finally:
            timer.cancel()
        if overdue.is_set():
            raise AnalysisFailed(f"it took more than {timeout:g} s")
        if not line.endswith(b"\n"):
            raise AnalysisFailed(f"the worker ended with status {worker.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise AnalysisFailed(answer["error"])
        return tuple(rows) if question["task"] == "view" else answer["result"]


def _spawn(timeout: float, memory_limit: int, preloaded: str | None) -> Popen[bytes]:
    import subprocess

    settings = json.dumps([_module_folders(), timeout, memory_limit, preloaded])
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _BOOT, settings],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=os.sep,
        start_new_session=True,  # out of reach of the terminal's Ctrl-C
    )


def _module_folders() -> list[str]:
    """Name the folder that holds this package, and those of the caller's installed packages."""
    installed = [
        folder
        for folder in sys.path
        if os.path.isabs(folder) and os.path.basename(folder) in ("site-packages", "dist-packages")
    ]
    return [os.path.dirname(os.path.dirname(os.path.abspath(__file__))), *installed]
