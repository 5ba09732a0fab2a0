"""What `cachesvc doctor` says of the sandbox."""

import os
import tempfile
import threading

from cachesvc.errors import CachesvcError, Check
from cachesvc.sandbox import bubblewrap, layout, runner
from cachesvc.sandbox.cgroups import Groups
from cachesvc.sandbox.spec import HOME, SYSTEM_PATH, Job, Limits
from cachesvc.sandbox.view import build_owner

_KIND = "bubblewrap"
_CGROUP_CURE = (
    "For a limit that the kernel keeps, run cachesvc in a cgroup that lets it make child groups, "
    "or cap all of it: `systemd-run --user --scope -p {} cachesvc ...`."
)


def checks(limits: Limits) -> list[Check]:
    """Starts a container and, if that works, says how each limit is enforced."""
    container = _container(limits)
    return [container, *(_limits(limits) if container.status == "ok" else ())]


def _container(limits: Limits) -> Check:
    with tempfile.TemporaryDirectory(prefix="cachesvc-doctor-") as top:
        try:
            outcome = runner.run(_trial(top, limits), threading.Event(), lambda _: None)
        except CachesvcError as error:
            return Check("container", "fault", error.problem.message, error.problem.hint)
    if outcome.steps_passed == 0:
        detail = f"A trial build failed ({outcome.ending}, code {outcome.exit_code})."
        return Check("container", "fault", detail, "Raise the limits in your config.")
    owner = build_owner(_KIND)
    how = f"as uid {owner[0]}" if owner else "in a user namespace"
    return Check("container", "ok", f"{bubblewrap.find_bwrap()} starts builds {how}")


def _trial(top: str, limits: Limits) -> Job:
    workspace = f"{top}/workspace"
    try:
        layout.make_folder(workspace, build_owner(_KIND))
    except OSError as error:
        raise bubblewrap.unavailable(f"chown failed: {error}") from error
    environment = {"PATH": os.pathsep.join(SYSTEM_PATH), "HOME": HOME}
    steps = (("touch", "output", "/tmp/scratch"),)
    return Job(_KIND, steps, "", environment, workspace, top, (), (), limits, f"{top}/log")


def _limits(limits: Limits) -> list[Check]:
    available = len(os.sched_getaffinity(0))
    groups = Groups(limits.memory_bytes, limits.processes, min(limits.cpus, available))
    kept = dict.fromkeys(groups.controllers, "a cgroup")
    groups.remove()
    if bubblewrap.limits_processes(_KIND):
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


def _limit(name: str, amount: str, keeper: str | None, setting: str) -> Check:
    if keeper:
        return Check(name, "ok", f"{amount}, by {keeper}")
    detail = f"{amount}, by a watchdog: a build can exceed it for a moment before it is stopped"
    return Check(name, "warning", detail, _CGROUP_CURE.format(setting))
