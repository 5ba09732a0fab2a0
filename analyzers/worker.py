"""The process that parses files for an Analyzer.

Each line in is `{"task": ..., "path": ..., ...}`, and each line out `{"result": ...}` or
`{"error": ...}`. A view's result is lines of `[names, sizes, memory sizes]`, and then `{}`.
The worker ends when its input does, which is how it learns of its parent's death.
"""

import contextlib
import gc
import json
import math
import os
import signal
import sys
from importlib import import_module
from typing import Any, TextIO

from analyzers import debug_files
from analyzers.client import PATIENCE, Task
from analyzers.formats import analyze, fingerprints
from analyzers.inspection import Surroundings
from analyzers.report import Row, to_json

# A choice. In one line, the rows of a large file would take thrice their memory on both sides.
_ROWS_PER_LINE = 2048


def serve(timeout: float, memory_limit: int, preloaded: str | None) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever native code prints must not land among the answers
    _limit_memory(memory_limit)
    if preloaded:
        gc.disable()  # looking for cycles takes an eighth of the time that lief's import does
        with contextlib.suppress(Exception):  # the task that needs it has an answer to tell it in
            import_module(preloaded)
        gc.freeze()
        gc.enable()
    for line in sys.stdin.buffer:
        # The client enforces the timeout; the alarm ends a stuck worker whose client has died.
        question = json.loads(line)
        _set_alarm(math.ceil(timeout * PATIENCE.get(question["task"], 1)) + 1)
        _send(_answer(**question), answers, has_rows=question["task"] == "view")
        _set_alarm(0)


def _send(answer: dict[str, Any], answers: TextIO, has_rows: bool) -> None:
    rows: tuple[Row, ...] = answer.pop("result", ()) if has_rows else ()
    for at in range(0, len(rows), _ROWS_PER_LINE):
        print(json.dumps([*zip(*rows[at : at + _ROWS_PER_LINE], strict=True)]), file=answers)
    print(json.dumps(answer), file=answers, flush=True)


def _work(task: Task, path: str, **more: Any) -> Any:
    if task == "view":
        from analyzers.views import view

        return view(path, more["by"], debug_files.from_json(more["debug"]))
    if task == "inspect":
        from analyzers.needs import inspect

        return inspect(path, Surroundings(*more["surroundings"]))
    if task == "contents":
        from analyzers.archives.unpacking import contents
        from analyzers.contents import Allowance

        return contents(path, more["into"], Allowance(*more["allowance"]))
    if task == "runs_on":
        from analyzers.needs import runs_on

        return runs_on(path, Surroundings(*more["surroundings"]), more["system"])
    if task == "declared":
        from analyzers.archives.declared import declared

        return declared(path, **more)
    if task in ("why", "causes"):
        return _explained(task, path, **more)
    if task == "debug_files":
        from analyzers.debug.search import search

        return search(path, Surroundings(*more.pop("surroundings")), **more)
    if task == "source_map":
        from analyzers.web import bundles

        return bundles.search(path, Surroundings(*more["surroundings"]), more["named"])
    if task == "settle_folder":
        from analyzers.folder.settle import settle

        return settle(path, **more)
    return to_json(analyze(path, **more)) if task == "report" else fingerprints(path)


def _explained(task: Task, path: str, **more: Any) -> Any:
    from analyzers.why import answers, causes
    from analyzers.why_records import side_from

    side = side_from(path, *more["known"])
    gc.disable()  # as for a view: millions of tuples, and no cycles
    signal.setitimer(signal.ITIMER_PROF, more.get("cpu_seconds", 0))  # its signal ends the worker
    try:
        if task == "why":
            return answers.explain(side, more["names"])
        return causes.between(side, side_from(*more["old"]))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        gc.enable()


def _answer(**question: Any) -> dict[str, Any]:
    try:
        return {"result": _work(**question)}
    except MemoryError:
        return {"error": "it needs more memory than the worker may use"}
    except OSError as error:
        return {"error": error.strerror or str(error)}
    except Exception as error:  # the worker has no stderr, so a fault must travel in the answer
        return {"error": f"{type(error).__name__}: {error}"}


def _limit_memory(size: int) -> None:
    if sys.platform == "linux":
        import resource

        inherited, _ = resource.getrlimit(resource.RLIMIT_AS)
        if inherited != resource.RLIM_INFINITY:
            size = min(size, inherited)
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _set_alarm(seconds: int) -> None:
    if sys.platform != "win32":
        signal.alarm(seconds)
