"""Kill a request with SIGKILL at its Nth step, and see what the next request makes of it.

A step is any call that changes a file. An audit hook counts them, so the product needs no hook of
its own. The index's seal is written before and after each commit, so those moments are steps too.
Requests run in forks of a driver process, `python -m tests.kills`, which spares them the imports.
"""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import cachesvc.pipeline.miss  # noqa: F401
from analyzers.client import Analyzer
from cachesvc.model.request import Observer, Request
from cachesvc.model.result import as_json
from cachesvc.service import Service
from tests.workbench import Workbench

# By name: whether the killed request is a hit, the stage from which its steps count, and the
# version that the next request asks for.
TRIALS = {
    "building": (False, None, "2"),
    "storing": (False, "store", "2"),
    "restoring": (True, None, "2"),
    "restoring-then-going-back": (True, None, "1"),
}
_CHANGES = {"rename", "remove", "mkdir", "rmdir", "symlink", "utime", "chmod", "chown", "link"}
_SCRIPT = """#!/bin/sh
read v < version
mkdir -p out/only$v
echo $v > result.txt
echo $v > out/only$v/file
ln -s only$v/file out/link
[ $v = 1 ] || echo built > out/mine
"""
_USERS_FILES = {"out/notes.txt": b"my notes", "out/mine": b"my only copy"}


def run(folder, trial, most=None):
    """Kill at each step in turn, up to `most` times. Gives {kills, steps, lost, wrong}."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.kills", folder, trial, str(most or sys.maxsize)],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


class _Killer(Observer):
    def __init__(self, step, stage):
        self.left, self.stage, self.counting = step, stage, stage is None

    def progress(self, stage, message):
        self.counting |= stage == self.stage

    def hear(self, event, args):
        if event == "open":
            named = not isinstance(args[0], int) and os.fsdecode(args[0])
            is_lock = named and ("/locks/" in named or named.endswith("-guard"))
            changes = named and not is_lock and args[2] & (os.O_WRONLY | os.O_RDWR)
        else:
            changes = event.removeprefix("os.") in _CHANGES
        if changes and self.counting:
            self.left -= 1
            if not self.left:
                os.kill(os.getpid(), signal.SIGKILL)


def _request(project, killer=None, restore=True):
    """The result, or None if the request was killed."""
    answer = project.bench.path.parent / "answer.json"
    child = os.fork()
    if not child:
        try:
            os.setsid()
            service = Service.open()
            if killer:
                sys.addaudithook(killer.hear)
            request = Request(str(project.path), (("./build.sh",),), restore=restore)
            result = service.build(request, killer)
            if killer:
                killer.counting = False
            service.close()
            answer.write_text(json.dumps(as_json(result)))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    return None if status else json.loads(answer.read_text())


def _lost(project):
    saved = project.bench.store / "v1/saved"
    return [
        path
        for path, data in _USERS_FILES.items()
        if not any(
            copy.is_file() and copy.read_bytes() == data
            for copy in (project / path, *saved.glob(f"*/{path}"))
        )
    ]


def _wrong(project, version, sources):
    """What is amiss in the next request."""
    project.write({"version": version + "\n"})
    result = _request(project)
    if result["status"] != "success":
        return [result["summary"]]
    content = (version.encode() + b"\n", False)
    expected = sources | {"out/link": f"only{version}/file"}
    expected |= dict.fromkeys(("version", "result.txt", f"out/only{version}/file"), content)
    expected["out/mine"] = (b"built\n", False)
    found = project.snapshot()
    if version == "1":  # it makes no such file, and `_lost` sees to the user's
        expected.pop("out/mine")
        if found.get("out/mine") == sources["out/mine"]:
            found.pop("out/mine")
    faults = [path for path in {*expected, *found} if expected.get(path) != found.get(path)]
    if _request(project)["cache"]["outcome"] != "hit":
        faults.append("the request after it missed")
    return faults


def _drive(folder, trial, most):
    is_hit, stage, next_version = TRIALS[trial]
    live, pristine = folder / "live", folder / "pristine"
    live.mkdir(parents=True)
    bench = Workbench(live)
    os.environ.clear()
    os.environ.update(bench.env)
    # No output is a binary, and warming the analyzer up would be most of each request's cost.
    Analyzer.start = lambda _: None
    project = bench.project({"build.sh": _SCRIPT, "version": "1\n", ".gitignore": "out/\n"})
    sources = project.snapshot() | {path: (data, False) for path, data in _USERS_FILES.items()}
    assert _request(project)["status"] == "success"
    project.write({"version": "2\n", **_USERS_FILES})
    if is_hit:
        assert _request(project, restore=False)["status"] == "success"
    subprocess.run(["cp", "-a", live, pristine], check=True)
    report = {"kills": 0, "steps": None, "lost": [], "wrong": []}
    for step in itertools.islice(itertools.count(1), most):
        if _request(project, _Killer(step, stage)):
            report["steps"] = step - 1
            break
        report["kills"] += 1
        lost = _lost(project)
        report["wrong"] += [(step, fault) for fault in _wrong(project, next_version, sources)]
        report["lost"] += [(step, path) for path in {*lost, *_lost(project)}]
        while live.exists():  # the killed request's container may still be winding down
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(live)
        subprocess.run(["cp", "-a", pristine, live], check=True)
    return report


if __name__ == "__main__":
    print(json.dumps(_drive(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))))
