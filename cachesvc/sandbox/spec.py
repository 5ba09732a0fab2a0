"""The fixed places of every container, its kinds, its limits and its mounts."""

from typing import NamedTuple

WORKSPACE = "/workspace"
HOME = "/home/build"
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
KINDS = ("bubblewrap", "none")
ENGINES = ("podman", "docker")  # the kinds of sandbox that run an image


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
