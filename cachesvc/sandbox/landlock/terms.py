"""Says whether Landlock can run a job here, and what it then enforces."""

import re

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Guard
from cachesvc.sandbox.landlock import kernel

GUARDS: dict[Guard, str] = {
    "reads": "read what a container would hide",
    "writes": "write outside its own folders",
    "modes_and_times": "change a mode or a time there",
    "network": "reach the network",
    "host_sockets": "reach a socket of the host",
    "signals": "signal another's process",
    "leftover_processes": "leave a process behind",
    "hidden_metadata": "by raw system calls learn the names, sizes and times of hidden files",
    "process_list": "list other processes, and by such calls read their command lines",
    "host_name": "see the host's name and addresses, and its own real user id",
}
LACKING = "It has no loopback network, terminals, datagram sockets or System V IPC."
_CURE = (
    "Landlock needs Linux 5.13 or later with `landlock` among the kernel's `lsm=` modules, and a "
    "seccomp profile that allows its calls."
)


def fault() -> CachesvcError | None:
    return None if kernel.version() else unavailable("this kernel or container does not offer it")


def unavailable(reason: str, hint: str = _CURE) -> CachesvcError:
    return CachesvcError(
        "sandbox_unavailable",
        f"Landlock cannot confine the build: {reason.rstrip('.')}.",
        hint=hint,
        fixable=False,
    )


def require_plain(steady: str) -> None:
    """Makefiles and scripts seldom quote the path of their own folder."""
    if not re.fullmatch(r"[\w@+./-]+", steady, re.ASCII):
        raise unavailable(
            f"it would run in {steady}, and build tools cannot be trusted with such a path",
            "Point CACHESVC_DIR at a path of plain letters and digits.",
        )
