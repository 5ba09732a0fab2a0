"""What `cachesvc doctor` says of the sandbox."""

import os
import sys
import tempfile
import threading

from cachesvc.model.errors import CachesvcError, Check
from cachesvc.sandbox import bubblewrap, choice, layout, runner
from cachesvc.sandbox.job import Job, Outcome
from cachesvc.sandbox.landlock import kernel, terms
from cachesvc.sandbox.spec import (
    HOME,
    OPEN_UNDER_LANDLOCK,
    SYSTEM_PATH,
    WORKSPACE,
    Limits,
    enforced_by,
)
from cachesvc.sandbox.supervision.cgroups import Groups
from cachesvc.sandbox.tracing.flags import READ, WRITE
from cachesvc.sandbox.tracing.preload.offers import Library
from cachesvc.sandbox.view import build_owner

_KIND = "bubblewrap"
_CGROUP_HINT = (
    "For a limit that the kernel keeps, run cachesvc in a cgroup that lets it make child groups, "
    "or cap all of it: `systemd-run --user --scope -p {} cachesvc ...`."
)
_TRACING_HINT = (
    "Tracing needs Linux 5.5 or later on x86-64 or aarch64, a bwrap that is not setuid, and the "
    "right to read a child's memory: `sudo sysctl kernel.yama.ptrace_scope=1`, and for root in a "
    "container `--cap-add SYS_PTRACE`. EBUSY means that another seccomp listener is in the way; "
    "on WSL2, try `networkingMode=NAT` in .wslconfig."
)
_COMPILE_HINT = (
    "Install a C compiler, such as with `sudo apt install gcc`, and run "
    "`{} -m cachesvc.sandbox.tracing.preload.build`."
)
_LIBRARY_HINT = "The library needs Linux 5.9 or later, and the right to run code from a memfd."


def checks(
    limits: Limits, wanted: str = _KIND, *, may_fall_back: bool = False, store: str = "/"
) -> list[Check]:
    """Starts a sandbox and, if that works, says how tracing and each limit fare."""
    with tempfile.TemporaryDirectory(prefix="cachesvc-doctor-") as top:
        try:
            kind = choice.kind_for(wanted if wanted == "landlock" else _KIND, may_fall_back)
            if kind == "landlock":
                terms.require_plain(store)
            trial = _trial(kind, os.path.realpath(top), limits)
            outcome = runner.run(trial, threading.Event(), lambda _: None)
        except CachesvcError as error:
            return [Check("container", "fault", error.problem.message, error.problem.hint)]
    if outcome.steps_passed == 0:
        detail = f"A trial build failed ({outcome.ending}, code {outcome.exit_code})."
        return [Check("container", "fault", detail, "Raise the limits in your config.")]
    sandbox = _landlock() if kind == "landlock" else [_container()]
    return [*sandbox, _tracing(outcome), *_limits(kind, limits)]


def _landlock() -> list[Check]:
    detail, fault = f"Landlock, version {kernel.version()}", choice.bubblewrap_fault()
    why = f". {fault.problem.message}" if fault else ""
    enforced = "; ".join(terms.GUARDS[guard] for guard in enforced_by("landlock"))
    lacking = "; ".join(terms.GUARDS[guard] for guard in OPEN_UNDER_LANDLOCK)
    cure = fault.problem.hint if fault else "Use the sandbox bubblewrap."
    return [
        Check("container", "ok", detail + why),
        Check("enforced", "ok", f"A build cannot {enforced}."),
        Check("not enforced", "warning", f"A build can {lacking}. {terms.LACKING}", cure),
    ]


def _tracing(outcome: Outcome) -> Check:
    if trace := outcome.trace:
        wrote = any(a.path == f"{WORKSPACE}/output" and a.flags & WRITE for a in trace.accesses)
        if wrote and trace.outside.get(trace.processes[0].program, 0) & READ:
            paths = len(trace.accesses) + len(trace.outside)
            detail = f"seccomp recorded the {paths} paths of a trial build"
            return _without_library() or Check("tracing", "ok", detail)
    reason = outcome.untraced or "the trace of a trial build lacks its files"
    return Check("tracing", "warning", f"Builds run untraced: {reason}.", _TRACING_HINT)


def _without_library() -> Check | None:
    try:
        Library(os.uname().machine).close()
    except FileNotFoundError:
        reason, hint = "it was not compiled", _COMPILE_HINT.format(sys.executable)
    except OSError as error:
        reason, hint = str(error.strerror), _LIBRARY_HINT
    else:
        return None
    return Check("tracing", "warning", f"Tracing is slower without its library: {reason}.", hint)


def _container() -> Check:
    owner = build_owner(_KIND)
    how = f"as uid {owner[0]}" if owner else "in a user namespace"
    return Check("container", "ok", f"{bubblewrap.find_bwrap()} starts builds {how}")


def _trial(kind: str, top: str, limits: Limits) -> Job:
    """Its folders lie as they would in a steady folder."""
    workspace = top + WORKSPACE
    try:
        for folder in (workspace, top + HOME):
            layout.make_folder(folder, build_owner(kind))
    except OSError as error:
        raise bubblewrap.unavailable(f"chown failed: {error}") from error
    environment = {"PATH": os.pathsep.join(SYSTEM_PATH), "HOME": HOME}
    steps = (("touch", "output", "/tmp/scratch"),)
    job = Job(kind, steps, "", environment, workspace, top, (), (), limits, f"{top}/log", True)
    return job._replace(steady=top if kind == "landlock" else "")


def _limits(kind: str, limits: Limits) -> list[Check]:
    available = len(os.sched_getaffinity(0))
    groups = Groups(limits.memory_bytes, limits.processes, min(limits.cpus, available))
    kept = dict.fromkeys(groups.controllers, "a cgroup")
    groups.remove()
    if bubblewrap.limits_processes(kind):
        kept.setdefault("pids", "RLIMIT_NPROC")
    memory, count = limits.memory_bytes >> 20, limits.processes
    cpus = f"{min(limits.cpus, available)} of {available}, by {kept.get('cpu', 'affinity')}"
    return [
        Check("time limit", "ok", f"{limits.seconds:g} s"),
        _limit("memory limit", f"{memory} MiB", kept.get("memory"), f"MemoryMax={memory}M"),
        Check("cpu limit", "ok", cpus),
        _limit("process limit", str(count), kept.get("pids"), f"TasksMax={count}"),
        Check("log limit", "ok", f"{limits.log_bytes} bytes"),
    ]


def _limit(name: str, amount: str, kept_by: str | None, setting: str) -> Check:
    if kept_by:
        return Check(name, "ok", f"{amount}, by {kept_by}")
    detail = f"{amount}, by a watchdog: a build can exceed it for a moment before it is stopped"
    return Check(name, "warning", detail, _CGROUP_HINT.format(setting))
