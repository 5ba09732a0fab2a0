"""Finds out whether bubblewrap can start here. That depends on the kernel, on security profiles
and on whatever container we are in, so it is tried rather than worked out.
"""

import subprocess
import threading

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import bubblewrap
from cachesvc.sandbox.landlock import terms

_lock, _has_started = threading.Lock(), threading.Event()


def kind_for(wanted: str, may_fall_back: bool) -> str:
    """The sandbox to use. Raises the error for one that cannot be had."""
    fault = bubblewrap_fault() if may_fall_back else None
    if wanted != "landlock" and fault is None:
        return wanted
    if (own := terms.fault()) is None:
        return "landlock"
    raise fault or own


def bubblewrap_starts() -> bool:
    return bubblewrap_fault() is None


def bubblewrap_fault() -> CachesvcError | None:
    """Why it cannot start, with the cure. A failure is quick, and is tried again each time."""
    with _lock:
        fault = None if _has_started.is_set() else _try()
        if fault is None:
            _has_started.set()
        return fault


def look_ahead() -> None:
    """Has the answer ready by the time that a miss has loaded its modules."""
    threading.Thread(target=bubblewrap_fault).start()


def _try() -> CachesvcError | None:
    try:
        done = subprocess.run(
            bubblewrap.trial(), input="", capture_output=True, errors="replace", env={}, cwd="/"
        )
    except CachesvcError as error:
        return error
    except OSError as error:
        return bubblewrap.unavailable(str(error))
    said = done.stderr.strip() or f"bwrap ended with code {done.returncode}"
    return bubblewrap.unavailable(said) if done.returncode else None
