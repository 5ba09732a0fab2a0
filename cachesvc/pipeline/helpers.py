"""The processes and watchers that make a later request of the same process quicker."""

import sys
from typing import TYPE_CHECKING

from analyzers.client import Analyzer
from cachesvc.source.tree import Folder

if TYPE_CHECKING:
    from cachesvc.source.watch import Watcher

# A choice: more worktrees than one agent works in at a time, and few enough inotify instances that
# many servers fit in the kernel's default of 128 for each user.
_MOST_WATCHED = 8


class Helpers:
    """Only a `resident` process, which will serve many requests, prepares for the next one."""

    def __init__(self, *, resident: bool) -> None:
        self.analyzer = Analyzer()
        self.watchers: dict[str, Watcher] = {}  # by root, oldest first
        self._resident = resident

    def watch(self, root: str, tree: Folder) -> None:
        """Follow a large checkout's changes, so that its next scan need not walk it."""
        if not self._resident or sys.platform != "linux":
            return
        from cachesvc.source import watch

        if tree.file_count >= watch.MIN_FILES:
            self.watchers.setdefault(root, watch.Watcher(root))
            for oldest in list(self.watchers)[:-_MOST_WATCHED]:
                if watcher := self.watchers.pop(oldest, None):
                    watcher.close()

    def start_spare_supervisor(self) -> None:
        if self._resident:
            from cachesvc.sandbox.spares import warm_up

            warm_up()

    def close(self) -> None:
        """A later request starts them again."""
        self.analyzer.close()
        while self.watchers:
            self.watchers.popitem()[1].close()
