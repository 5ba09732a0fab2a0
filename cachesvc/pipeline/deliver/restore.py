"""Restore: place outputs in the checkout. Verify, stage, rename.

The ledger is written before anything is touched, so after a kill at any point each file is either
the user's own, or known to be an output.

Sources may have changed since they were hashed, and plain make judges outputs by their times. So:
- Outputs are dated no later than the last look at the sources. A source that is saved after that
  look is newer than they are, however long the restore takes.
- A request that has taken time looks again, under the lock that restores take. If its sources have
  changed, its outputs are dated long ago, and are placed only if nothing newer is in their way.
"""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import outdated, some
from cachesvc.pipeline.plan import Plan, Scan
from cachesvc.source import git
from cachesvc.source.digest import FINE_TICK_NS, name_for
from cachesvc.source.selection import RESTORE_PREFIX
from cachesvc.source.tree import EXECUTABLE, FOLDER, LINK, Folder, Node, join, parents
from cachesvc.store import disk, ledger
from cachesvc.store.entries import Product
from cachesvc.store.ledger import Placed, mark

_LONG_AGO_NS = 315_705_600 * 10**9  # 1980-01-03, which FAT and zip can hold in every time zone

# Given the ledger, with its lock held: the sources that have changed since they were hashed.
Recheck = Callable[[ledger.Ledger], list[str]]


class Placement(NamedTuple):
    root: str
    tree: Folder  # the sources, which no output may replace
    owner: str
    identity: str  # equal for the same outputs
    outputs: dict[str, Node]
    scan: Scan  # of the sources
    recheck: Recheck | None  # None if the scan has only just ended
    modes: Mapping[str, int] = {}  # of the outputs that lack a usual permission


def placement_of(
    plan: Plan, product: Product, recheck: Recheck | None, spared: Collection[str]
) -> Placement:
    action, (entry, details) = plan.action, product
    owner = owner_of(plan.target, action.directory, command.show(action.steps), plan.own_outputs)
    outputs = {path: node for path, node in details.outputs.items() if path not in spared}
    identity, root = entry.name + entry.details, plan.project.root
    return Placement(root, plan.tree, owner, identity, outputs, plan.scan, recheck, details.modes)


def restore(context: Context, placement: Placement) -> list[str]:
    """Gives notes. Raises Damaged, with the checkout as it was, if a Blob is bad."""
    with ledger.lock(context.store, placement.root).held():
        try:
            with contextlib.suppress(_Overtaken):
                return _Restore(context, placement, may_yield=True).run()
            return _Restore(context, placement, may_yield=False).run()
        except OSError as error:
            raise CachesvcError(
                "restore_failed",
                f"The outputs could not be restored: {error.strerror or error} "
                f"({error.filename2 or error.filename or placement.root}).",
                hint="Mend that and ask again; the build is cached. --no-restore skips this step.",
                fixable=False,
            ) from error


def owner_of(target: str | None, directory: str, steps: str, outputs: Sequence[str] = ()) -> str:
    """An output is removed only when its owner stops making it. `outputs` are the request's."""
    owner = f"command:{name_for(directory, steps)}" if target is None else f"target:{target}"
    return f"{owner} {name_for(*outputs)}" if outputs else owner


def _set_time(path: str, time_ns: int) -> None:
    # Windows can only follow links, and is given none.
    os.utime(path, ns=(time_ns, time_ns), follow_symlinks=os.name == "nt")


class _Overtaken(Exception):
    """Something wrote to an output's path while the outputs were staged. Nothing was placed."""


class _Restore:
    def __init__(self, context: Context, placement: Placement, *, may_yield: bool) -> None:
        self._context = context
        self._root, self._tree, self._owner, self._entry, self._outputs = placement[:5]
        self._scan, self._recheck = placement.scan, placement.recheck
        self._modes = placement.modes
        self._may_yield = may_yield and self._recheck is not None
        self._time_ns = self._scan.began_ns  # of the newest output
        self._ledger = ledger.load(context.store, self._root)
        self._real_folders = {"": True}
        self._repository = cache(git.find_top)
        self._tracked = cache(context.stamps.tracked)
        self._saved: list[str] = []
        self._saved_in = ""

    def run(self) -> list[str]:
        self._remove(self._ledger.temporaries)
        stale = self._stale()
        present = {path: self._present(path) for path in self._outputs}
        changed = self._changed_sources()
        if changed and (newer := self._newer(present, stale)):
            return [
                f"{outdated(changed)} Nothing was restored, because the checkout has newer "
                f"outputs: {some(newer, 3)}."
            ]
        blocked = [
            path
            for path, node in self._outputs.items()
            if present[path] != node and self._is_blocked(path, present[path], stale)
        ]
        for path in blocked:
            del present[path]
        wanted = {path: self._outputs[path] for path in present}
        differing = {path: present[path] for path, node in wanted.items() if present[path] != node}
        is_last = self._ledger.last == self._entry and not changed
        if differing or stale or self._ledger.temporaries or not is_last:
            self._apply(wanted, differing, stale)
        else:
            ledger.touch(self._context.store, self._root)
        return self._notes(changed, blocked)

    def _changed_sources(self) -> list[str]:
        """Also settles the time that the outputs get."""
        if self._recheck is None:
            return []
        # A file that is saved just after now may be stamped up to a tick before it.
        self._time_ns = max(self._time_ns, time.time_ns() - FINE_TICK_NS)
        changed = self._recheck(self._ledger)
        if changed:
            # No Entry counts as restored, so that a later hit on this one dates the files anew.
            self._time_ns, self._entry = _LONG_AGO_NS, ""
        return changed

    def _newer(self, present: dict[str, Node | None], stale: list[str]) -> list[str]:
        """The outputs that were made since the scan, or that a later request may have delivered."""
        since, placed = self._scan.began_ns, self._ledger
        was_delivered = placed.last and ledger.delivered_ns(self._context.store, self._root) > since
        newer = []
        for path, node in (present | {path: self._present(path) for path in stale}).items():
            if node is None or node.kind == FOLDER:
                continue
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(self._at(path))
                # On Windows the ctime is the time of creation.
                is_written = max(status.st_mtime_ns, status.st_ctime_ns) > since
                is_current = is_written or (was_delivered and path in placed.files)
                if is_current and status.st_mtime_ns > _LONG_AGO_NS:
                    newer.append(path)
        return newer

    def _apply(
        self, wanted: dict[str, Node], differing: dict[str, Node | None], stale: list[str]
    ) -> None:
        """`differing` has what is now at each path that is to be written."""
        store, before = self._context.store, self._ledger
        temporaries = {path: self._temporary(path) for path in differing}
        # An equal file that is a source stays one, which keeps the Key as it is.
        claims = {
            path: Placed(self._owner, [mark(node)])
            for path, node in wanted.items()
            if path in temporaries or not self._tree.find(path)
        }
        new_folders = {up for path in differing for up in parents(path) if not self._is_folder(up)}
        folders = sorted(new_folders.union(before.folders))
        either = {
            path: claim._replace(marks=sorted({*claim.marks, *before.files.get(path, claim).marks}))
            for path, claim in claims.items()
        }
        intent = ledger.Ledger(
            self._root, before.files | either, folders, [*temporaries.values()], ""
        )
        ledger.save(store, intent)

        first_ns = self._time_ns - 1000 * len(wanted)
        times = {path: first_ns + 1000 * at for at, path in enumerate(wanted)}
        try:
            for path, temporary in temporaries.items():
                self._write(temporary, wanted[path], times[path], self._modes.get(path, 0o777))
            if self._may_yield and any(self._present(p) != was for p, was in differing.items()):
                ledger.save(store, before._replace(temporaries=intent.temporaries))
                raise _Overtaken
            for path in stale:
                self._remove_stale(path)
            self._remove_empty([up for up in folders if up not in new_folders], temporaries)
            for path, node in wanted.items():
                self._place(path, node, temporaries.get(path), times[path])
        except BaseException:
            self._remove(intent.temporaries)
            raise
        finally:
            if self._saved:
                from cachesvc.store import saved

                saved.count(store, self._saved_in)
        gone = set(stale)
        files = {path: placed for path, placed in before.files.items() if path not in gone}
        self._real_folders = {"": True}
        folders = list(filter(self._is_folder, folders))
        ledger.save(store, ledger.Ledger(self._root, files | claims, folders, [], self._entry))

    def _stale(self) -> list[str]:
        """What this target or command placed before, and makes no longer."""
        files = self._ledger.files.items()
        return [p for p, placed in files if placed.owner == self._owner and p not in self._outputs]

    def _is_blocked(self, path: str, present: Node | None, stale: list[str]) -> bool:
        """Whether placing this would take a source away."""
        for above in parents(path):
            if not self._is_folder(above):
                obstacle = self._present(above)
                return obstacle is not None and (
                    self._tree.find(above) is not None or self._is_tracked(above)
                )
        if present is None:
            return False
        if present.kind == FOLDER:
            return path not in self._ledger.folders or not self._holds_only(path, set(stale))
        source = self._tree.find(path)
        return (source is not None and not source.compiled) or self._is_tracked(path)

    def _holds_only(self, folder: str, paths: set[str]) -> bool:
        return all(
            join(folder, name) in paths
            or (self._is_folder(join(folder, name)) and self._holds_only(join(folder, name), paths))
            for name in os.listdir(self._at(folder))
        )

    def _write(self, temporary: str, node: Node, time_ns: int, most: int) -> None:
        place = self._at(temporary)
        if node.kind == LINK:
            os.symlink(node.content, place)
        else:
            mode = most & (0o777 if node.kind == EXECUTABLE else 0o666)
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                self._context.store.blobs.stream(node.content, file.write)
        _set_time(place, time_ns)

    def _place(self, path: str, node: Node, temporary: str | None, time_ns: int) -> None:
        if temporary:
            for above in parents(path):
                if not self._is_folder(above):
                    if self._save_unless_ours(above):
                        os.unlink(self._at(above))
                    os.mkdir(self._at(above))
                    self._real_folders[above] = True
            self._save_unless_ours(path)
            os.replace(self._at(temporary), self._at(path))
        elif self._present(path) == node:
            with contextlib.suppress(PermissionError):  # the right bytes, but another user's
                _set_time(self._at(path), time_ns)
                if path in self._modes and node.is_file:
                    os.chmod(self._at(path), os.stat(self._at(path)).st_mode & self._modes[path])
        if node.is_file:
            self._context.stamps.vouch(self._at(path), node, time_ns)

    def _save_unless_ours(self, path: str) -> bool:
        """Gives whether anything is there."""
        present = self._present(path)
        if present and not self._ledger.placed(path, present):
            import shutil

            from cachesvc.store import saved

            self._saved_in = self._saved_in or saved.new_folder(self._context.store)
            copy = f"{self._saved_in}/{path}"
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copy2(self._at(path), copy, follow_symlinks=False)
            if present.is_file:
                with open(copy, "r+b" if os.name == "nt" else "rb") as file:
                    os.fsync(file.fileno())
            self._saved.append(path)
        return present is not None

    def _remove_stale(self, path: str) -> None:
        present = self._present(path)
        if present and self._ledger.placed(path, present) and not self._is_tracked(path):
            os.unlink(self._at(path))

    def _remove_empty(self, folders: list[str], coming: dict[str, str]) -> None:
        needed = {above for path in coming for above in parents(path)}
        for folder in reversed(folders):
            if folder not in needed and self._is_folder(folder):
                with contextlib.suppress(OSError):
                    os.rmdir(self._at(folder))
                    self._real_folders[folder] = False

    def _remove(self, temporaries: list[str]) -> None:
        for path in temporaries:
            if self._is_folder(os.path.dirname(path)):
                disk.remove(self._at(path))

    def _temporary(self, path: str) -> str:
        """In the nearest folder that exists, so that the rename stays on one file system."""
        folder = os.path.dirname(path)
        while not self._is_folder(folder):
            folder = os.path.dirname(folder)
        return join(folder, RESTORE_PREFIX + name_for(path))

    def _present(self, path: str) -> Node | None:
        """What is there, unless the way to it leads through a link."""
        reachable = self._is_folder(os.path.dirname(path))
        return self._context.stamps.node(self._at(path)) if reachable else None

    def _is_folder(self, path: str) -> bool:
        if path not in self._real_folders:
            place = self._at(path)
            self._real_folders[path] = (
                self._is_folder(os.path.dirname(path))
                and os.path.isdir(place)
                and not os.path.islink(place)
            )
        return self._real_folders[path]

    def _is_tracked(self, path: str) -> bool:
        top = self._repository(os.path.dirname(self._at(path)))
        return top is not None and self._tracked(top).has(self._at(path))

    def _at(self, path: str) -> str:
        return f"{self._root}/{path}"

    def _notes(self, changed: list[str], blocked: list[str]) -> list[str]:
        notes = []
        if changed:
            dated = (
                " The outputs are dated 1980, so that make rebuilds them." if self._outputs else ""
            )
            notes.append(outdated(changed) + dated)
        if blocked:
            notes.append(
                f"Not restored, because a source or a folder of yours is in the way: "
                f"{some(blocked)}. What is there now is not this build's output."
            )
        if self._saved:
            from cachesvc.store import saved

            notes.append(
                f"Replaced {some(self._saved)}, which cachesvc had not placed. Your version is "
                f"saved for up to {saved.DAYS} days in {self._saved_in}."
            )
            from cachesvc.pipeline.notes.configured import of_replaced

            notes += of_replaced(self._root, self._saved, self._outputs)
        return notes
