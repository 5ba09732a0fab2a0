"""How a container on an image gives up its rights before any code of the image runs.

Root becomes the build's user through the host's `unshare`, which is started by the host's loader
with the host's libraries. Unlike setpriv it looks up no name, for which libc would load modules of
the image. Only /etc/ld.so.preload could still bring in some, so `preloads` must be false.
"""

import contextlib
import os
import re
import shutil
import subprocess
from functools import cache

from cachesvc.sandbox.images.paths import resolve
from cachesvc.sandbox.spec import SYSTEM_PATH, Mount
from cachesvc.sandbox.view import BUILD_ID

_PLACE = "/dev/.host"
# The option for the number of processes is -u in bash and busybox, and -p in dash.
_LIMIT = 'ulimit -u "$0" 2>/dev/null || ulimit -p "$0" || exit; exec "$@"'


@cache
def host_files() -> dict[str, str]:
    """By their names in the container. Empty if the host has no such program."""
    program = shutil.which("unshare", path=os.pathsep.join(SYSTEM_PATH))
    if program is None:
        return {}
    listing = {"LD_TRACE_LOADED_OBJECTS": "1"}  # as ldd does
    done = subprocess.run([program, "--version"], env=listing, input=b"", capture_output=True)
    rows = re.findall(r"^\t(?:(\S+) => )?(/\S+) \(", os.fsdecode(done.stdout), re.MULTILINE)
    found = {name if name and "/" not in name else "loader": path for name, path in rows}
    return found | {"unshare": program} if "loader" in found else {}


def mounts() -> list[Mount]:
    """What `leaving_root` needs."""
    return [Mount(path, f"{_PLACE}/{name}") for name, path in host_files().items()]


def preloads(root: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.lexists(f"{root}{resolve(root, '/etc')}/ld.so.preload")
    return False


def hint_for(said: str) -> str | None:
    """For a container that did not start."""
    return "The image needs /bin/sh and /usr/bin/env, for this CPU." if "/bin/sh" in said else None


def leaving_root() -> list[str]:
    """The words that stand in for setpriv. bwrap has already forbidden new privileges."""
    program = f"{_PLACE}/loader", "--library-path", _PLACE, f"{_PLACE}/unshare"
    return [*program, f"--setgid={BUILD_ID}", f"--setuid={BUILD_ID}", "--"]


def limiting_processes(most: int) -> list[str]:
    """The words that stand in for prlimit."""
    return ["/bin/sh", "-c", _LIMIT, str(most)]
