"""The seal vouches that the index is as the last commit left it, so its pages need no check.

It holds the index's Stamp and the identity of this boot. Another writer breaks it, and so does a
power cut, a kill in the middle of a commit, or a crash.
"""

import contextlib
import faulthandler
import os
import time

from cachesvc.source.digest import stamp_of

_READ_BYTES = 512  # more than a seal holds, so that what a crash appended shows


class Seal:
    """Whoever sets or breaks it holds the index's guard."""

    def __init__(self, index_path: str) -> None:
        self._index_path = index_path
        self._path = index_path + "-seal"
        self._boot = b""
        with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb") as file:
            self._boot = file.read()

    def holds(self) -> bool:
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read(_READ_BYTES) == self._expected()
        except OSError:
            return False

    def set(self) -> None:
        with contextlib.suppress(OSError):
            # The kernel's own times are coarse, so a write in the same tick would not show.
            os.utime(self._index_path, ns=(time.time_ns(),) * 2)
            self._write(self._expected())

    def invalidate(self) -> None:
        with contextlib.suppress(OSError):
            self._write(b"-")

    def break_on_crash(self) -> None:
        """A failing disk changes bytes and no Stamp. If LMDB dies of that, the next run checks."""
        global _crash_log
        if _crash_log is None and faulthandler.is_enabled():
            return  # the program that embeds this one has its own use for it
        with contextlib.suppress(OSError):
            earlier = _crash_log
            _crash_log = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            faulthandler.enable(_crash_log, all_threads=False)
            if earlier is not None:
                os.close(earlier)

    def _expected(self) -> bytes:
        return b"+" + stamp_of(os.stat(self._index_path)) + self._boot

    def _write(self, data: bytes) -> None:
        # In place, which needs no room on a full disk.
        flags = os.O_RDWR | os.O_CREAT
        with open(os.open(self._path, flags, 0o600), "r+b", buffering=0) as file:
            file.write(data)
            file.truncate()


_crash_log: int | None = None
