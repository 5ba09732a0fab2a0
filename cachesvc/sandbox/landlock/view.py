"""Resolves the host's paths to what a container would have found there."""

import os

from cachesvc.sandbox.tracing.names import Names
from cachesvc.sandbox.tracing.paths import ABSENT, ALIAS, VIRTUAL, Found, View
from cachesvc.sandbox.tracing.record import IncompleteTrace
from cachesvc.sandbox.tracing.tasks import Task, is_descendant

SHOWN, HIDDEN, ELSEWHERE = range(3)  # the last is for what really lies in the steady folder


class FencedView(View):
    """After a walk, `strayed` says whether the kernel, left alone, might answer otherwise."""

    def __init__(
        self,
        steady: bytes,
        zones: dict[bytes, int],
        passages: set[bytes],
        areas: list[tuple[bytes, bool]],
        names: Names,
    ) -> None:
        self.steady, self.passages, self._zones = steady, passages, zones
        self._inside = steady + b"/"
        self.strayed = self.was_moved = False
        self.strays: set[bytes] = set()  # absolute paths, as they were given, whose walk did
        super().__init__(os.open("/", os.O_PATH | os.O_DIRECTORY), None, areas, names)

    def _lay_out(self, mounts: list[tuple[bytes, bool]]) -> None:
        super()._lay_out(mounts)
        self._areas.insert(0, (self.steady + b"/dev/", VIRTUAL))
        self._changing += (self.steady + b"/dev/",)

    def zone(self, path: bytes) -> int:
        while path not in self._zones and path:
            path = path[: path.rfind(b"/")]
        return self._zones.get(path, HIDDEN)

    def shortcuts(self) -> bytes:
        """For the library, deepest first: where it may mark a call (+) and where not (-)."""
        virtual = (b"/proc", b"/dev/")
        signs = {
            path: zone == SHOWN and path[:5] not in virtual for path, zone in self._zones.items()
        }
        rows = sorted(signs.items(), reverse=True)
        return b"".join((b"+" if is_shown else b"-") + path + b"\0" for path, is_shown in rows)

    def walk(
        self, task: Task | None, start: bytes, raw: bytes, last_link: int, top: bytes = b""
    ) -> Found:
        before, self.strayed, self.was_moved = self.strayed, False, False
        path, mode = super().walk(task, start, raw, last_link, top)
        self.strayed |= path in self.passages
        if self.strayed and self.is_stable and raw[:1] == b"/":
            self.strays.add(raw)
        if self.was_moved and task is None and mode > 0:
            raise IncompleteTrace(f"a link led a program to {os.fsdecode(self.usual_name(path))}")
        self.strayed |= before
        return path, mode

    def _look_up(self, task: Task | None, path: bytes) -> tuple[int, bytes]:
        if path.startswith(self._inside) or path in self.passages:
            return super()._look_up(task, path)
        zone = self.zone(path)
        if path[:6] == b"/proc/" and path[6:].isdigit() and not is_descendant(int(path[6:])):
            zone, self.is_stable = HIDDEN, False
        if zone == SHOWN:
            return super()._look_up(task, path)
        self.strayed = True
        if zone == HIDDEN:
            return ABSENT, b""
        self.was_moved, self.is_stable = True, False
        return ALIAS, self.steady + path
