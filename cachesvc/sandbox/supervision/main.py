"""The supervisor process: starts each step, keeps the limits, and leaves no process behind.

Standard input brings the plan, and its end stops the job, so a caller that is killed needs no
clean-up of its own. Standard error is the log. Standard output takes messages, the last of
which is the report. The process has
one thread, so it may run Python between fork and exec. Every job pays for the imports of this
module, cgroups.py, processes.py and tracing/, so they avoid typing, enum and contextlib.
"""

import _signal as signal  # type: ignore[import-not-found]
import fcntl
import gc
import marshal
import os
import select
import sys
import time

from cachesvc.sandbox.steps.channel import framed
from cachesvc.sandbox.supervision import processes as process_tree
from cachesvc.sandbox.supervision.cgroups import Groups

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cachesvc.sandbox.steps.session import Session
    from cachesvc.sandbox.tracing.tracer import Tracer

_CALLER, _REPORT, _LOG = 0, 1, 2
_STARTED = b"\0"  # from the script in launch.py
_NOT_JOINED = b"\1"
_KILLED = 128 + 9  # SIGKILL, as a shell reports it
# The next four are choices. The watchdog should stop a runaway build soon, yet use at most a
# twentieth of a CPU on a host with very many processes.
_WATCH_SECONDS = 0.1
_WATCH_REST_FACTOR = 20
_REMOVAL_SECONDS = 60  # generous, but an engine that hangs must not hold the job for ever
_SPARE_POLL_SECONDS = 1  # a spare that outlives its caller by this long does no harm
_GC_THRESHOLD = 100_000  # a choice: nearly all that a trace allocates is kept to the end
_PIPE_BYTES = 1 << 16  # the default capacity of a pipe, given in pipe(7)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Supervision:
    """One job, from its first step to the removal of its cgroups."""

    def __init__(
        self,
        commands: list[list[bytes]],
        removal: list[bytes],
        environment: dict[bytes, bytes],
        files: list[bytes],
        owner: tuple[int, int] | None,
        seconds: float,
        memory_bytes: int,
        cpus: int,
        processes: int,
        has_rlimit: bool,
        tracer: "Tracer | None",
    ) -> None:
        self._commands, self._environment, self._files = commands, environment, files
        self._owner, self._has_rlimit = owner, has_rlimit
        self._memory_bytes, self._processes = memory_bytes, processes
        self._tracer, self._removal = tracer, removal
        self._deadline = time.monotonic() + seconds
        self._caller = os.getppid()
        self._signals = _catch_signals()
        self._poll = select.poll()
        self._poll.register(_CALLER, 0)  # for its end; messages are the Session's
        self._poll.register(self._signals, select.POLLIN)
        self._cpus = _choose_cpus(cpus)
        self._groups = Groups(memory_bytes, processes, cpus if self._cpus else None)

    def run(self) -> tuple[str, int, int, str]:
        """The ending, the exit code, the steps passed, and what starting a container printed."""
        startup_text = ""
        try:
            for passed, command in enumerate(self._commands):
                ending, exit_code, startup_output = self._step(passed, command)
                if startup_output == _NOT_JOINED:
                    self._groups.remove()
                    ending, exit_code, startup_output = self._step(passed, command)
                startup_text = startup_output.decode(errors="replace").strip()
                if ending == "exited" and _STARTED not in startup_output:
                    return "unstarted", exit_code, passed, startup_text
                if ending != "exited" or exit_code:
                    return ending, exit_code, passed, startup_text
            return "exited", 0, len(self._commands), startup_text
        finally:
            self._groups.remove()

    def _step(self, number: int, command: list[bytes]) -> tuple[str, int, bytes]:
        """The ending, the exit code, and what was said before the build's command began."""
        startup_reader, startup_writer = os.pipe2(os.O_CLOEXEC)
        if self._tracer:
            self._tracer.prepare(number, command)
        pid = os.fork()
        if pid == 0:
            self._exec_step(command, startup_writer)
        try:
            if self._tracer:
                self._tracer.attach(self._poll)
            ending, exit_code = self._wait(pid)
            if self._removal and self._remove_container(pid, ending) and ending == "exited":
                ending, exit_code = "out_of_memory", _KILLED
        finally:
            process_tree.end_all()
        if ending == "exited" and self._groups.ran_out_of_memory():
            ending, exit_code = "out_of_memory", _KILLED
        startup_output = _drain_and_close(startup_reader, startup_writer)
        if self._tracer:
            self._tracer.detach(self._poll, _STARTED in startup_output)
        return ending, exit_code, startup_output

    def _remove_container(self, client: int, ending: str) -> bool:
        """Has an engine remove the step's container. Says whether that ran out of memory."""
        import subprocess

        if ending != "exited":
            os.kill(client, signal.SIGKILL)  # or it might yet start the container
        try:
            done = subprocess.run(
                self._removal,
                env=self._environment,
                input=b"",
                capture_output=True,
                timeout=_REMOVAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
        return done.stdout.strip() == b"true"

    def _exec_step(self, command: list[bytes], startup_writer: int) -> None:
        """Turns the forked child into the step. Never returns."""
        try:
            os.dup2(_LOG, 1)
            os.dup2(startup_writer, 2)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.setsid()
            os.umask(0o022)
            signal.set_wakeup_fd(-1)
            if self._owner:
                os.fchown(1, *self._owner)  # or the build could not open /dev/stdout
            if self._cpus:
                os.sched_setaffinity(0, self._cpus)
            if not self._groups.join():
                os.write(2, _NOT_JOINED)
                return
            if self._tracer:
                self._tracer.install()
            _open_on_descriptors(self._files)
            os.execve(command[0], command, self._environment)
        except OSError as error:
            os.write(2, str(error).encode(errors="replace"))
        finally:
            os._exit(126)

    def _wait(self, pid: int) -> tuple[str, int]:
        next_watch = time.monotonic() + _WATCH_SECONDS
        while True:
            ready = dict(self._pause(min(next_watch, self._deadline)))
            caught = os.read(self._signals, _PIPE_BYTES) if self._signals in ready else b""
            stop = any(number in caught for number in _STOP_SIGNALS)
            # A forked copy of a dead caller may still hold the pipe open.
            if stop or _CALLER in ready or os.getppid() != self._caller:
                return "cancelled", _KILLED
            exit_code = process_tree.reap(pid)
            if exit_code is not None:
                return "exited", exit_code
            now = time.monotonic()
            if now >= self._deadline:
                return "timeout", _KILLED
            if now >= next_watch:
                if ending := self._check_limits():
                    return ending, _KILLED
                next_watch = now + max(
                    _WATCH_SECONDS, _WATCH_REST_FACTOR * (time.monotonic() - now)
                )

    def _pause(self, until: float) -> list[tuple[int, int]]:
        if self._tracer:
            return self._tracer.serve(self._poll, until)
        return self._poll.poll(max(0.0, until - time.monotonic()) * 1000)

    def _check_limits(self) -> str | None:
        """The ending, if the job has broken a limit. Measures what the kernel does not limit."""
        if self._groups.ran_out_of_memory():
            return "out_of_memory"
        watch_memory = "memory" not in self._groups.controllers
        watch_processes = "pids" not in self._groups.controllers and not self._has_rlimit
        members = process_tree.descendants() if watch_memory or watch_processes else []
        if watch_memory and process_tree.use_more_than(members, self._memory_bytes):
            return "out_of_memory"
        if watch_processes and sum(member.threads for member in members) > self._processes:
            process_tree.end_all()
            _log_line(b"cachesvc: stopped at the limit of %d processes\n" % self._processes)
            return "exited"
        return None


def _drain_and_close(startup_reader: int, startup_writer: int) -> bytes:
    """Empties a pipe and closes it."""
    os.set_blocking(startup_reader, False)
    try:
        return os.read(startup_reader, _PIPE_BYTES)
    except BlockingIOError:
        return b""
    finally:
        os.close(startup_reader)
        os.close(startup_writer)


def _log_line(line: bytes) -> None:
    """Adds a line to the log, unless the caller has stopped reading it."""
    poll = select.poll()
    poll.register(_CALLER, select.POLLIN)
    poll.register(_LOG, select.POLLOUT)
    if poll.poll() == [(_LOG, select.POLLOUT)]:
        os.write(_LOG, line)


def _catch_signals() -> int:
    """Routes signals to the returned pipe.

    Whatever was ignored gets a handler as well: exec resets those, and keeps a signal ignored.
    """
    caught, catch = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
    signal.set_wakeup_fd(catch, warn_on_full_buffer=False)
    ignored = [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN]
    for number in (signal.SIGCHLD, *_STOP_SIGNALS, *ignored):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return caught


def _choose_cpus(count: int) -> list[int]:
    """The CPUs to keep the job on, or none if it may use all. Jobs spread out by their pid."""
    allowed = sorted(os.sched_getaffinity(0))
    if count >= len(allowed):
        return []
    return [allowed[(os.getpid() + n) % len(allowed)] for n in range(count)]


def _open_on_descriptors(files: list[bytes]) -> None:
    """Makes each text readable on a descriptor of its own, from 3 up."""
    for number, text in enumerate(files, 3):
        readable, writable = os.pipe()
        os.write(writable, text)
        os.close(writable)
        os.dup2(readable, number)
        fcntl.fcntl(number, fcntl.F_SETFD, 0)


def _tracer_class() -> "type[Tracer]":
    from cachesvc.sandbox.tracing.tracer import Tracer  # an untraced job does without

    return Tracer


def _tracer(tracing: "dict[str, Any]", session: "Session | None") -> "Tracer":
    if "fence" not in tracing:
        return _tracer_class()(**tracing, follower=session)
    from cachesvc.sandbox.landlock.gate import GatedTracer

    return GatedTracer(**tracing, follower=session)


def _session_class() -> "type[Session]":
    from cachesvc.sandbox.steps.session import Session

    return Session


def _wait_as_spare(caller: int) -> None:
    """Waits for a plan, as a spare. A fork of a dead caller may still hold the pipe open."""
    _session_class()
    _tracer_class().get_ready()
    while not select.select([_CALLER], [], [], _SPARE_POLL_SECONDS)[0]:
        if os.getppid() != caller:
            os._exit(1)


def main() -> None:
    sys.path.append(sys.argv[1])  # where blake3 is
    if sys.argv[2:]:
        _wait_as_spare(int(sys.argv[2]))
    try:
        plan = marshal.load(sys.stdin.buffer)
    except EOFError:
        os._exit(1)  # the caller went away before it had said what to run
    process_tree.adopt_orphans()
    gc.set_threshold(_GC_THRESHOLD)
    tracing, recording = plan.pop("tracing"), plan.pop("recording")
    session = _session_class()(**recording) if recording else None
    tracer = _tracer(tracing, session) if tracing else None
    report = Supervision(**plan, tracer=tracer).run()
    trace = tracer.result() if tracer and report[0] == "exited" else None
    message = framed(
        "report", *report, trace, session and session.journal(), tracer and tracer.refusals
    )
    try:
        if session:
            session.flush()
        with open(_REPORT, "wb", closefd=False) as file:
            file.write(message)
    finally:
        os._exit(0)
