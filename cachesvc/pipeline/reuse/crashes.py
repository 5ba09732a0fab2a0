"""Find the line at which a test program crashed, by running it once more under gdb.

The workspace is read-only for that run. A program that had written there might then crash
elsewhere, so it is left without a line.
"""

import os
from collections.abc import Sequence

from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.execute.jobs import carry_out, job_of, log_of
from cachesvc.pipeline.reuse.pool import Lease
from cachesvc.sandbox.steps.journal import Step
from cachesvc.sandbox.view import within
from cachesvc.store import disk

_GDB = "/usr/bin/gdb"
_OPTIONS = (
    *("-batch", "-nx", "-iex", "set auto-load off", "-iex", "set print frame-arguments none"),
    *("-ex", "run", "-ex", "backtrace 50", "--args"),
)
_SECONDS = 10  # a choice: what gdb may add to twice the program's own time
_SIGNAL = " received signal "


def culprit(name: str, crashed: Sequence[Step], *, is_only_failure: bool) -> Step | None:
    """The program of a failed test. libtool puts lt- before a name."""
    stem = name.split()[-1].rpartition("/")[2] if name.split() else ""
    named = [step for step in crashed if step.name.removeprefix("lt-") == stem]
    found = named or (crashed if is_only_failure else ())
    return found[0] if len(found) == 1 else None


def backtrace(lease: Lease, step: Step) -> str:
    """From the name of the signal on. Empty if it cannot be had."""
    plan, given = lease.plan, step.exec
    inherited = {each.name for each in given.descriptors}
    has_written = any(relative(path) is not None for path in {*step.made} - inherited)
    has_input = any(each.kind == "in" for each in given.descriptors)
    if has_written or has_input or plan.action.image or not os.path.exists(_GDB):
        return ""
    scratch = f"{lease.workspace.folder}/crash"
    disk.remove(scratch)
    os.mkdir(scratch)
    try:
        variables = os.fsdecode(given.environment).split("\0")[:-1]
        start = "/usr/bin/env", "-i", "-C", given.folder, "--", *variables
        seconds = _SECONDS + 2 * ((step.ended or step.began) - step.began) / 1e9
        job = job_of(lease.context, plan, lease.workspace, f"{scratch}/log")
        job = job._replace(
            steps=((*start, _GDB, *_OPTIONS, given.program, *given.words[1:]),),
            scratch=scratch,
            mounts=tuple(m for m in job.mounts if not (job.place and within(m.target, job.place))),
            limits=job.limits._replace(seconds=min(seconds, job.limits.seconds)),
            read_only=True,
        )
        carry_out(job, lease.call.cancel, lambda _: None)
        _, found, rest = log_of(job).rpartition(_SIGNAL)
        return rest if found else ""
    finally:
        disk.remove(scratch)
