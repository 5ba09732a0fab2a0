"""The fixed places of every container, its kinds, its limits and its mounts."""

from typing import NamedTuple, get_args

from cachesvc.model.result import Guard

WORKSPACE = "/workspace"
HOME = "/home/build"
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
TRACED = ("bubblewrap", "landlock")
KINDS = (*TRACED, "none")
ENGINES = ("podman", "docker")  # the kinds of sandbox that run an image

# A build that goes out of its way can learn these under Landlock.
OPEN_UNDER_LANDLOCK: tuple[Guard, ...] = ("hidden_metadata", "process_list", "host_name")


def enforced_by(kind: str) -> tuple[Guard, ...]:
    if kind == "none":
        return ("leftover_processes",)
    lacking = OPEN_UNDER_LANDLOCK if kind == "landlock" else ()
    return tuple(guard for guard in get_args(Guard) if guard not in lacking)


class Limits(NamedTuple):
    """Upper bounds for a whole job, all its steps together."""

    seconds: float
    memory_bytes: int
    cpus: int
    processes: int
    log_bytes: int


class Mount(NamedTuple):
    """A file or folder of the host, shown at `target` in the sandbox."""

    source: str
    target: str
    writable: bool = False
