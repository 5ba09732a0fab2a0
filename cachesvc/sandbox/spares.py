"""Starts supervisors, ahead of need where it can. It imports little, so as to start one early."""

import os
import subprocess
import sys
import threading

import blake3

_SUPERVISOR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "supervisor.py")
_PACKAGES = os.path.dirname(blake3.__path__[0])

_spares: dict[int, subprocess.Popen[bytes]] = {}  # by the caller's pid, so a fork takes none
_spare_lock = threading.Lock()


def warm_up() -> None:
    """Has one supervisor started and waiting, so that the next `run` need not wait for Python."""
    with _spare_lock:
        _spares[os.getpid()] = _take_spare() or _start(str(os.getpid()))


def take() -> subprocess.Popen[bytes]:
    return _take_spare() or _start()


def _take_spare() -> subprocess.Popen[bytes] | None:
    spare = _spares.pop(os.getpid(), None)
    if spare is None or spare.poll() is None:
        return spare
    spare.communicate()
    return None


def _start(*arguments: str) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    # Its own session keeps Ctrl-C from it, and the caller's terminal from the build.
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-X", "utf8", _SUPERVISOR, _PACKAGES, *arguments],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd="/",
        start_new_session=True,
    )
