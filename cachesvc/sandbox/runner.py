"""Runs a job: hands it to a supervisor process, and keeps its log until that has ended."""

import contextlib
import marshal
import os
import select
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import LimitName
from cachesvc.sandbox import bubblewrap, launch, layout, spares
from cachesvc.sandbox.images import engines, entry
from cachesvc.sandbox.job import Job, Outcome
from cachesvc.sandbox.landlock import terms
from cachesvc.sandbox.landlock.fence import Fence, fence_of
from cachesvc.sandbox.log import Log
from cachesvc.sandbox.spec import ENGINES, HOME, KINDS, TRACED, WORKSPACE
from cachesvc.sandbox.steps import journal
from cachesvc.sandbox.steps.channel import Inbox, framed
from cachesvc.sandbox.tracing import record, seccomp
from cachesvc.sandbox.tracing.flags import MISSING
from cachesvc.sandbox.tracing.names import Names
from cachesvc.sandbox.tracing.trace import Access, Process, Trace
from cachesvc.sandbox.view import build_owner, made_up_files

_CANCEL_POLL_MS = 15  # a choice: too short for a person to notice, and an Event cannot be polled
_IDLE_MS = 8  # a choice: longer than a launched Step takes to reach its exec
_CHUNK = 1 << 16  # the default capacity of a pipe, given in pipe(7)
_LARGEST_PIPE_BYTES = 1 << 20  # the default of /proc/sys/fs/pipe-max-size
# Room for the client of Docker or Podman. A generous choice, since the engine limits the build.
_CLIENT_BYTES, _CLIENT_THREADS = 512 << 20, 256
_STOPPED = "the build was stopped"

# Takes a message of steps/channel.py, and gives the reply if it needs one.
Answer = Callable[..., tuple[object, ...] | None]
_Names = list[tuple[bytes, bytes]]  # as tracing/names.py takes them
STOP = ("stop",)  # as a reply, it ends the job as a cancelled one


def run(
    job: Job,
    cancel: threading.Event,
    on_output: Callable[[bytes], None],
    answer: Answer | None = None,
) -> Outcome:
    """Runs the steps until one fails. Safe from any thread, and from many at once.

    `on_output` is called on this thread with exactly the bytes that are appended to the log.
    However this returns or raises, no process of the job is left.
    """
    fence = fence_of(job) if job.kind == "landlock" else None
    names = _encoded(fence.names if fence else [(job.place, WORKSPACE)] if job.place else [])
    plan = _plan(job, fence, names)
    with open(job.log_path, "ab") as file:
        log = Log(file, job.limits.log_bytes, on_output)
        try:
            report = _supervise(plan, cancel, log, answer) if not cancel.is_set() else None
        finally:
            log.finish()
    if report is None:
        return Outcome("cancelled", 137, 0, (), False, None, _STOPPED if job.trace else None)
    ending, exit_code, steps_passed, startup_text, traced, packed, refused = report
    if ending == "unstarted":
        if job.kind == "landlock":
            raise terms.unavailable(startup_text or f"the shell ended with code {exit_code}")
        if job.image:
            raise engines.unavailable(job.kind, startup_text)
        hint = entry.hint_for(startup_text) if job.root else None
        raise bubblewrap.unavailable(startup_text or f"bwrap ended with code {exit_code}", hint)
    # The supervisor's watchdog stands in for any limit that the kernel does not keep.
    enforced: tuple[LimitName, ...] = ("time", "memory", "cpu", "processes", "log")
    if job.image and not engines.keeps_limits(startup_text):
        enforced = ("time", "log")
    outcome = Outcome(
        ending, exit_code, steps_passed, enforced, log.cut, refused=tuple(sorted(refused or ()))
    )
    outcome = outcome._replace(journal=packed and journal.unpack(packed))
    if not job.trace:
        return outcome
    if job.kind == "none":
        return outcome._replace(untraced="a build with no sandbox is never traced")
    if isinstance(traced, tuple):
        return outcome._replace(trace=_unpack(traced, job, names))
    return outcome._replace(untraced=traced or _STOPPED)


def _encoded(names: list[tuple[str, str]]) -> _Names:
    return [(os.fsencode(seen), os.fsencode(usual)) for seen, usual in names]


def _unpack(packed: record.Packed, job: Job, names: _Names) -> Trace:
    rows, accesses, outside, native = packed
    processes, usual, steady = [], Names(names).usual, os.fsencode(job.steady)
    for parent, step, path, argv, folder, exit_code in rows:
        words = tuple(os.fsdecode(argv.replace(steady, b"")).split("\0")[:-1])
        program, cwd = os.fsdecode(usual(path)), os.fsdecode(usual(folder))
        processes.append(Process(parent, step, program, words, cwd, exit_code))
    if steady:
        outside = _without_search_upwards(outside, steady)
    return Trace(
        tuple(processes),
        tuple(Access(a[0], os.fsdecode(a[1]), a[2], a[3], a[4]) for a in accesses),
        {os.fsdecode(path): flags for path, flags in outside.items()},
        native,
    )


def _without_search_upwards(outside: dict[bytes, int], steady: bytes) -> dict[bytes, int]:
    """Tools look for their settings in each folder above. In a container that is only the root."""
    folders = [steady[:n] for n in range(1, len(steady)) if steady[n : n + 1] == b"/"]
    sought = (path for path, flags in outside.items() if flags == MISSING)
    passed = {folder + path for path in sought for folder in folders}
    return {
        path: flags for path, flags in outside.items() if path not in passed or flags != MISSING
    }


def _plan(job: Job, fence: Fence | None, names: _Names) -> bytes:
    """The arguments of a Supervision, serialised."""
    if job.kind not in (ENGINES if job.image else KINDS):
        raise CachesvcError(
            "bad_sandbox", f"There is no sandbox {job.kind!r}.", hint=f"Use {' or '.join(KINDS)}."
        )
    commands, environment = launch.prepare(job)
    owner = build_owner(job.kind)
    contained = job.kind == "bubblewrap"
    is_traced = job.trace and job.kind in TRACED
    try:
        for name in ("tmp", "home"):
            layout.make_folder(os.path.join(job.scratch, name), owner)
        container = bubblewrap.command(job) if contained else []
    except OSError as error:
        hint = "Put the cache on a writable file system that supports file owners."
        raise bubblewrap.unavailable(str(error), hint) from error
    limits, removal = job.limits, []
    if job.image:
        name = f"cachesvc-{os.urandom(8).hex()}"
        container = engines.command(job, name, list(environment), layout.covered(job))
        removal = engines.removal(job, name)
        environment = {**os.environ, **environment}  # the client's own settings
        # The engine keeps the limits. Ours must leave room for its client.
        limits = limits._replace(
            memory_bytes=limits.memory_bytes + _CLIENT_BYTES,
            processes=limits.processes + _CLIENT_THREADS,
        )
    return marshal.dumps(
        {
            "commands": [[os.fsencode(word) for word in container + words] for words in commands],
            "removal": [os.fsencode(word) for word in removal],
            "environment": {os.fsencode(k): os.fsencode(v) for k, v in environment.items()},
            "files": [text.encode() for text in made_up_files().values() if contained],
            "owner": owner,
            "seconds": limits.seconds,
            "memory_bytes": limits.memory_bytes,
            "cpus": limits.cpus,
            "processes": limits.processes,
            "has_rlimit": bubblewrap.limits_processes(job.kind),
            "tracing": _tracing(job, commands, fence, names) if is_traced or fence else None,
            "recording": _recording(job, names) if is_traced else None,
        }
    )


def _tracing(
    job: Job, commands: list[list[str]], fence: Fence | None, names: _Names
) -> dict[str, object]:
    """The arguments of a Tracer. Landlock needs one even if nobody wants the trace."""
    mounts = [(path, True) for path in (WORKSPACE, "/tmp", HOME, job.place) if path]
    mounts += [(mount.target, mount.writable) for mount in job.mounts]
    launches = [(len(c), launch.execs(step)) for c, step in zip(commands, job.steps, strict=True)]
    return {
        "mounts": [(os.fsencode(path), rw) for path, rw in (fence.areas if fence else mounts)],
        "launches": launches,
        "most_bytes": record.MOST_BYTES,
        "preload": job.preload,
        "names": names,
        **({"fence": fence.packed(job)} if fence else {}),
    }


def _recording(job: Job, names: _Names) -> dict[str, object] | None:
    """The arguments of a Session."""
    if not (job.recording and seccomp.can_inject()):
        return None
    areas = {WORKSPACE: job.workspace, "/tmp": f"{job.scratch}/tmp", HOME: f"{job.scratch}/home"}
    areas |= {mount.target: mount.source for mount in job.mounts if mount.writable}
    if job.steady:  # links stand where the folders were
        areas = {target: os.path.realpath(source) for target, source in areas.items()}
    own = {"areas": areas, "owner": build_owner(job.kind), "last_part": len(job.steps) - 1}
    return {**job.recording._asdict(), **own, "names": names}


def _supervise(plan: bytes, cancel: threading.Event, log: Log, answer: Answer | None) -> list[Any]:
    """Feeds the supervisor's standard input, logs its standard error, and returns its report."""
    inbox, messages = Inbox(), []
    with spares.take() as supervisor:
        assert supervisor.stdin and supervisor.stdout and supervisor.stderr
        output = supervisor.stderr.fileno()
        try:
            _send(supervisor.stdin, plan)
            for message in _follow(output, supervisor.stdout.fileno(), inbox, cancel, log):
                if message[0] == "report":
                    messages.append(message)
                    break
                reply = answer(*message) if answer else None
                if reply == STOP:
                    break
                if reply:
                    _send(supervisor.stdin, framed(*reply))
        finally:
            with contextlib.suppress(BrokenPipeError):
                supervisor.stdin.close()
            messages += inbox.add(supervisor.stdout.read())
            supervisor.wait()
            _drain(output, log)
    if not messages or messages[-1][0] != "report":
        raise CachesvcError(
            "sandbox_lost",
            f"The process that supervised the build ended with status {supervisor.returncode}.",
            hint="Build again. If it recurs, read the build's log and run `cachesvc doctor`.",
        )
    return list(messages[-1][1:])


def _send(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(BrokenPipeError):
        pipe.write(data)
        pipe.flush()


def _follow(
    output: int, messages: int, inbox: Inbox, cancel: threading.Event, log: Log
) -> Iterator[tuple[Any, ...]]:
    """Logs output and yields messages, until the supervisor ends or the job is cancelled.

    It yields ("idle",) each time that it has fallen quiet.
    """
    poll = select.poll()
    poll.register(output, select.POLLIN)
    poll.register(messages, select.POLLIN)
    was_busy = True
    while not cancel.is_set():
        ready = dict(poll.poll(_IDLE_MS if was_busy else _CANCEL_POLL_MS))
        if was_busy and not ready:
            yield ("idle",)
        was_busy = bool(ready)
        if output in ready:
            log.write(os.read(output, _CHUNK))
        if messages in ready:
            chunk = os.read(messages, _CHUNK)
            if not chunk:
                return
            yield from inbox.add(chunk)


def _drain(output: int, log: Log) -> None:
    # One read empties a pipe. Waiting for its end could hang on a process beyond our rights.
    os.set_blocking(output, False)
    with contextlib.suppress(BlockingIOError):
        log.write(os.read(output, _LARGEST_PIPE_BYTES))
