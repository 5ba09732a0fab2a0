"""Move what builds made out of a workspace for the time of another run, and then back.

Files are only renamed, so they keep their bytes, times and links. No container sees them meanwhile.
"""

import os

from cachesvc.pipeline.reuse.pool import Lease
from cachesvc.pipeline.reuse.state import State
from cachesvc.source.tree import parents
from cachesvc.store import disk


class Aside:
    def __init__(self, lease: Lease, state: State) -> None:
        """`state` is the workspace's. Whatever cannot be moved is left for `Lease.make_empty`."""
        self._lease, self._state, self._emptied_ns = lease, state, lease.emptied_ns
        workspace, unmade = lease.workspace, state.differences.unmade
        self._folder = f"{workspace.folder}/aside"
        outermost = (path for path in unmade if unmade.isdisjoint(parents(path)))
        self._places = [workspace.scratch, *(f"{workspace.contents}/{p}" for p in outermost)]
        self._is_whole = True
        try:
            os.mkdir(self._folder)
            for number, place in enumerate(self._places):
                if os.path.lexists(place):
                    os.rename(place, f"{self._folder}/{number}")
        except OSError:
            self._is_whole = False

    def put_back(self) -> bool:
        """In place of what the other run made. False, with nothing changed, if that cannot be."""
        lease = self._lease
        if not (self._is_whole and lease.state):
            return False
        lease.make_empty()
        for number, place in enumerate(self._places):
            disk.remove(place)
            if os.path.lexists(moved := f"{self._folder}/{number}"):
                os.rename(moved, place)
        lease.state, lease.emptied_ns = self._state, self._emptied_ns
        return True

    def close(self) -> None:
        disk.remove(self._folder)
