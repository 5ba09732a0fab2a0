"""Runs a job: hands it to a supervisor process, and keeps its log until that has ended."""

import contextlib
import marshal
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable

from cachesvc.errors import CachesvcError
from cachesvc.sandbox import bubblewrap, launch, layout
from cachesvc.sandbox.log import Log
from cachesvc.sandbox.spec import KINDS, Job, Outcome
from cachesvc.sandbox.view import build_owner

_SUPERVISOR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "supervisor.py")
_CANCEL_POLL_MS = 15
_CHUNK = 1 << 16


def run(job: Job, cancel: threading.Event, on_output: Callable[[bytes], None]) -> Outcome:
    """Runs the steps until one fails. Safe from any thread, and from many at once.

    `on_output` is called on this thread with exactly the bytes that are appended to the log.
    However this returns or raises, no process of the job is left.
    """
    plan = _plan(job)
    with open(job.log_path, "ab") as file:
        log = Log(file, job.limits.log_bytes, on_output)
        try:
            report = _supervise(plan, cancel, log) if not cancel.is_set() else None
        finally:
            log.finish()
    if report is None:
        return Outcome("cancelled", 137, 0, (), False)
    ending, exit_code, steps_passed, complaint = marshal.loads(report)
    if ending == "unstarted":
        raise bubblewrap.unavailable(complaint or f"bwrap ended with code {exit_code}")
    # The supervisor's watchdog stands in for any limit that the kernel does not keep.
    enforced = ("time", "memory", "cpu", "processes", "log")
    return Outcome(ending, exit_code, steps_passed, enforced, log.cut)


def _plan(job: Job) -> bytes:
    """The arguments of a Supervision, serialised."""
    if job.kind not in KINDS:
        raise CachesvcError(
            "bad_sandbox", f"There is no sandbox {job.kind!r}.", hint=f"Use {' or '.join(KINDS)}."
        )
    commands, environment = launch.prepare(job)
    owner = build_owner(job.kind)
    contained = job.kind == "bubblewrap"
    try:
        for name in ("tmp", "home"):
            layout.make_folder(os.path.join(job.scratch, name), owner)
        container = bubblewrap.command(job) if contained else []
    except OSError as error:
        cure = "Put the cache on a writable file system that supports file owners."
        raise bubblewrap.unavailable(str(error), cure) from error
    return marshal.dumps(
        {
            "commands": [[os.fsencode(word) for word in container + words] for words in commands],
            "environment": {os.fsencode(k): os.fsencode(v) for k, v in environment.items()},
            "files": [text.encode() for text in bubblewrap.MADE_UP_FILES.values() if contained],
            "owner": owner,
            "seconds": job.limits.seconds,
            "memory_bytes": job.limits.memory_bytes,
            "cpus": job.limits.cpus,
            "processes": job.limits.processes,
            "has_rlimit": bubblewrap.limits_processes(job.kind),
        }
    )


def _supervise(plan: bytes, cancel: threading.Event, log: Log) -> bytes:
    """Feeds the supervisor's standard input, logs its standard error, and returns its report."""
    pipe = subprocess.PIPE
    # Its own session keeps Ctrl-C from it, and the caller's terminal from the build.
    with subprocess.Popen(
        [sys.executable, "-I", "-S", _SUPERVISOR],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd="/",
        start_new_session=True,
    ) as supervisor:
        assert supervisor.stdin and supervisor.stdout and supervisor.stderr
        output = supervisor.stderr.fileno()
        try:
            with contextlib.suppress(BrokenPipeError):
                supervisor.stdin.write(plan)
                supervisor.stdin.flush()
            _follow(output, supervisor.stdout.fileno(), cancel, log)
        finally:
            with contextlib.suppress(BrokenPipeError):
                supervisor.stdin.close()
            report = supervisor.stdout.read()
            supervisor.wait()
            _drain(output, log)
    if not report:
        raise CachesvcError(
            "sandbox_lost",
            f"The process that supervised the build ended with status {supervisor.returncode}.",
            hint="Build again. If it recurs, read the build's log and run `cachesvc doctor`.",
        )
    return bytes(report)


def _follow(output: int, report: int, cancel: threading.Event, log: Log) -> None:
    """Logs output until the report is ready or the job is cancelled."""
    poll = select.poll()
    poll.register(output, select.POLLIN)
    poll.register(report, select.POLLIN)
    while not cancel.is_set():
        ready = dict(poll.poll(_CANCEL_POLL_MS))
        if report in ready:
            return
        if output in ready:
            log.write(os.read(output, _CHUNK))


def _drain(output: int, log: Log) -> None:
    # One read empties a pipe. Waiting for its end could hang on a process beyond our rights.
    os.set_blocking(output, False)
    with contextlib.suppress(BlockingIOError):
        log.write(os.read(output, 1 << 20))
