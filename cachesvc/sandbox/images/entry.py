"""How a container on an image gives up its rights, with none of the host's programs in sight."""

import os

from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.tracing.preload import library_path
from cachesvc.sandbox.view import BUILD_ID

_PLACE = "/dev/.leave-root"
# The option for the number of processes is -u in bash and busybox, and -p in dash.
_LIMIT = 'ulimit -u "$0" 2>/dev/null || ulimit -p "$0" || exit; exec "$@"'


def program() -> str:
    """Where leave_root.c is compiled to, if the package was built with a C compiler."""
    return f"{os.path.dirname(library_path(''))}/leave-root-{os.uname().machine}.bin"


def mount() -> Mount:
    """What `leaving_root` needs."""
    return Mount(program(), _PLACE)


def hint_for(said: str) -> str | None:
    """For a container that did not start."""
    return "The image needs /bin/sh and /usr/bin/env, for this CPU." if "/bin/sh" in said else None


def leaving_root() -> list[str]:
    """The words that stand in for setpriv."""
    return [_PLACE, str(BUILD_ID)]


def limiting_processes(most: int) -> list[str]:
    """The words that stand in for prlimit."""
    return ["/bin/sh", "-c", _LIMIT, str(most)]
