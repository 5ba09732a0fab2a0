"""The Gate's answers to calls that name another process. Only the job's own seem to exist."""

import errno
import os

from cachesvc.sandbox.landlock import guards
from cachesvc.sandbox.landlock.call import Call, failure
from cachesvc.sandbox.tracing.syscalls import INT
from cachesvc.sandbox.tracing.tasks import is_descendant

# By call, the argument that names the process.
TARGETS = {name: row[2] for name, row in (guards.AIMED | guards.SIGNALS).items()}
TARGETS |= {"kill": 0, "rt_sigqueueinfo": 0}
_ONE_PROCESS = {"setpriority": 0, "ioprio_set": 1}  # PRIO_PROCESS and IOPRIO_WHO_PROCESS


def check(call: Call, name: str) -> bool:
    target = _signed(call.arguments[TARGETS[name]])
    if name in _ONE_PROCESS and _signed(call.arguments[0]) != _ONE_PROCESS[name]:
        raise failure(errno.EPERM)
    # 0 is the caller, or its group, which is the job's since the job has a session of its own.
    if target == 0 or (is_descendant(target) if target > 0 else _is_own_group(-target)):
        return False
    raise failure(errno.ESRCH)


def _is_own_group(group: int) -> bool:
    """A group lies within one session, so one member tells. To `kill`, 1 means all processes."""
    for name in os.listdir("/proc") if group != 1 else ():
        try:
            if name.isdigit() and os.getpgid(int(name)) == group:
                return is_descendant(int(name))
        except ProcessLookupError:
            continue
    return False


def _signed(argument: int) -> int:
    return int.from_bytes((argument & INT).to_bytes(4, "little"), "little", signed=True)
