"""Keep a large checkout's Tree current, looking only at the folders where something happened.

Whenever events cannot be trusted, the next scan is a walk of the whole checkout.
"""

import errno
import os
import select
import threading
from collections.abc import Callable, Iterable
from itertools import islice

from cachesvc.model.errors import CachesvcError
from cachesvc.source import filesystems, git
from cachesvc.source.digest import stamp_of
from cachesvc.source.inotify import ATTRIBUTES, IS_FOLDER, OVERFLOW, WATCH_GONE, Inotify
from cachesvc.source.scanner import Scanner, Visit
from cachesvc.source.selection import Entry, Scope, Selection
from cachesvc.source.tree import Folder, join, parents

# A choice: a walk has no blind spots, and of fewer files than this it takes only milliseconds.
MIN_FILES = 1000
MOST_CONFIRMED = 2000  # a choice: each costs an lstat, and a hit should stay quick
_MOST_EVENTS = 100_000  # a choice: past this, something may write faster than events are read
# On others (NFS, FUSE, a virtual machine's shares) files change without this kernel's knowledge.
_LOCAL = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
)


class Watcher:
    """One checkout. Scans take turns."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._has_given_up = False
        self._watch: _Watch | None = None

    @property
    def is_watching(self) -> bool:
        return self._watch is not None

    def close(self) -> None:
        with self._lock:
            self._has_given_up = True
            self._stop()

    def scan(
        self, selection: Selection, recall: Callable[[str], bytes | None]
    ) -> tuple[Folder, dict[str, bytes]]:
        """The Tree, and the records that the Scanner learned."""
        with self._lock:
            if self._watch and not self._watch.read_events(selection):
                self._stop()
            if self._watch is None and not self._has_given_up:
                self._start()
            watch = self._watch
            scanner = _Rescanner(watch, selection, recall) if watch else Scanner(selection, recall)
            try:
                tree, top = scanner.scan(watch.top if watch else None)
            except BaseException:
                self._stop()
                raise
            if watch and watch.misses_events:
                self._has_given_up = True
                self._stop()
            elif watch:
                watch.top, watch.dirty = top, set()
            return tree, scanner.learned

    def confirm(self, paths: Iterable[str]) -> bool:
        """Whether these files still have the Stamps that the last scan saw.

        A write through a memory map, or through a hard link made elsewhere, gives no event.
        """
        with self._lock:
            watch = self._watch
            if watch is None:
                return True
            stale = {
                os.path.dirname(path)
                for path in islice(paths, MOST_CONFIRMED)
                if not watch.has_stamp(path)
            }
            watch.dirty |= stale
            return not stale

    def _start(self) -> None:
        try:
            self._watch = _Watch(self._root)
        except OSError:
            self._has_given_up = True

    def _stop(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None


class _Watch:
    """The watches on a checkout's folders, and all else that the last scan rested on."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.top: Visit | None = None
        self.dirty: set[str] = set()
        self.always_dirty: set[str] = set()  # folders that may change with no event
        self.depends_on_git: set[str] = set()
        self.tracked: dict[str, git.Tracked] = {}
        self.ignores: dict[str, git.Ignores] = {}
        self.misses_events = False
        self._folders: dict[int, set[str]] = {}
        self._restored: dict[str, dict[str, list[str]]] = {}
        self._made_folders = frozenset[str]()
        self._identity = _identity(root)
        self._inotify = Inotify()
        self._mount_table = os.open(filesystems.TABLE, os.O_RDONLY)
        self._mounts = filesystems.mounted()

    def close(self) -> None:
        self._inotify.close()
        os.close(self._mount_table)

    def add(self, path: str) -> None:
        """Before the folder is read, so that no change falls between the two."""
        folder = os.path.join(self.root, path) if path else self.root
        kind = self._mounts.get(folder) if path else filesystems.kind_of(folder)
        try:
            if kind is None or kind in _LOCAL:
                self._folders.setdefault(self._inotify.watch(folder), set()).add(path)
            else:
                self.misses_events = True
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                self.misses_events = True

    def read_events(self, selection: Selection) -> bool:
        """Work out which folders are dirty. False if that cannot be known."""
        poll = select.poll()
        poll.register(self._mount_table, select.POLLPRI)
        if (
            poll.poll(0)
            or _identity(self.root) != self._identity
            or self._ignores_differ(selection)
        ):
            return False
        for count, (watch, mask, name) in enumerate(self._inotify.drain()):
            if mask & OVERFLOW or count > _MOST_EVENTS:
                return False
            for path in self._folders.get(watch, ()):
                if mask == ATTRIBUTES and self._is_still_output(selection, path, name):
                    continue
                self.dirty.add(path)
                if mask & IS_FOLDER and name and (visit := self._visit(path)):
                    visit.children.pop(name, None)  # it may be another folder by now
            if mask & WATCH_GONE and "" in self._folders.pop(watch, ()):
                return False
        if any(selection.tracked(top) is not known for top, known in self.tracked.items()):
            self.dirty |= self.depends_on_git
            self.tracked = {top: selection.tracked(top) for top in self.tracked}
        self.dirty |= self.always_dirty
        return True

    def _ignores_differ(self, selection: Selection) -> bool:
        """Git's config and the files that it names lie outside the watched folders."""
        try:
            return any(selection.ignores(top) != known for top, known in self.ignores.items())
        except CachesvcError:  # the walk says so, if that repository still counts
            return True

    def note_ledger(self, selection: Selection) -> None:
        old, new = self._restored, selection.restored
        self.dirty |= {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
        self.dirty |= self._made_folders ^ selection.made_folders
        self._restored, self._made_folders = new, selection.made_folders

    def _is_still_output(self, selection: Selection, folder: str, name: str) -> bool:
        """Each restore dates all outputs anew, which need not cost a scan of all their folders."""
        visit = self._visit(folder)
        was_left_out = visit is not None and os.fsencode(name) + b"\0" not in visit.files
        is_placed = name in selection.restored.get(folder, ())
        return was_left_out and is_placed and selection.is_still_output(join(folder, name))

    def has_stamp(self, path: str) -> bool:
        visit = self._visit(os.path.dirname(path))
        try:
            return visit is not None and stamp_of(os.lstat(f"{self.root}/{path}")) in visit.stamps
        except OSError:
            return False

    def _visit(self, path: str) -> Visit | None:
        visit = self.top
        for name in path.split("/") if path else ():
            visit = visit and visit.children.get(name)
        return visit


class _Rescanner(Scanner):
    """A walk that takes over what no event has touched."""

    def __init__(
        self, watch: _Watch, selection: Selection, recall: Callable[[str], bytes | None]
    ) -> None:
        def tracked(top: str) -> git.Tracked:
            self._asked_git = True
            return watch.tracked.setdefault(top, selection.tracked(top))

        def ignores(top: str) -> git.Ignores:
            return watch.ignores.setdefault(top, selection.ignores(top))

        def reaches(path: str) -> bool:
            self._asked_host = True
            return selection.reaches(path)

        noting = selection._replace(tracked=tracked, ignores=ignores, reaches=reaches)
        super().__init__(noting, recall)
        watch.note_ledger(selection)
        self._watch = watch
        self._asked_git = self._asked_host = False
        self._above_dirty = {""} | {up for path in watch.dirty for up in parents(path)}

    def _visit(self, path: str, scope: Scope, before: Visit | None) -> Visit | None:
        watch = self._watch
        if before is None or before.scope != scope or path in watch.dirty:
            watch.add(path)
            self._asked_git = self._asked_host = False
            return super()._visit(path, scope, before)
        if not watch.dirty or path not in self._above_dirty:
            return before
        visit = Visit(scope, before.is_kept)
        visit.files, visit.stamps = before.files, before.stamps
        for name, old in before.children.items():
            if child := self._visit(join(path, name), old.scope, old):
                visit.children[name] = child
        return visit

    def _listed(self, path: str, files: list[Entry]) -> None:
        _set_member(self._watch.depends_on_git, path, self._asked_git)
        _set_member(
            self._watch.always_dirty, path, self._asked_host or any(map(_has_other_names, files))
        )


def _has_other_names(entry: Entry) -> bool:
    try:
        return entry.stat(follow_symlinks=False).st_nlink > 1
    except FileNotFoundError:
        return False


def _set_member(paths: set[str], path: str, is_member: bool) -> None:
    if is_member:
        paths.add(path)
    else:
        paths.discard(path)


def _identity(root: str) -> tuple[int, int]:
    status = os.stat(root)
    return status.st_dev, status.st_ino
