"""Restore: place outputs in the checkout. Verify, stage, rename.

The ledger is written before anything is touched, so after a kill at any point each file is either
the user's own, or known to be an output.
"""

import contextlib
import os
import time
from functools import cache
from typing import NamedTuple

from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.source import git
from cachesvc.source.digest import name_for
from cachesvc.source.selection import RESTORE_PREFIX
from cachesvc.source.tree import EXECUTABLE, FOLDER, LINK, Folder, Node, join, parents
from cachesvc.store import disk, ledger
from cachesvc.store.entries import Product
from cachesvc.store.garbage import SAVED_DAYS
from cachesvc.store.ledger import Placed, mark

_UNNAMED = "command:"


class Placement(NamedTuple):
    root: str
    tree: Folder  # the sources, which no output may replace
    owner: str
    identity: str  # equal for the same outputs
    outputs: dict[str, Node]


def placement_of(plan: Plan, product: Product) -> Placement:
    owner = owner_of(plan.target, plan.action.directory, command.show(plan.action.steps))
    identity = product.entry.name + product.entry.details
    return Placement(plan.project.root, plan.tree, owner, identity, product.details.outputs)


def restore(context: Context, placement: Placement) -> list[str]:
    """Gives notes. Raises Damaged, with the checkout as it was, if a Blob is bad."""
    with ledger.lock(context.store, placement.root).held():
        try:
            return _Restore(context, placement).run()
        except OSError as error:
            raise CachesvcError(
                "restore_failed",
                f"The outputs could not be restored: {error.strerror or error} "
                f"({error.filename2 or error.filename or placement.root}).",
                hint="Mend that and ask again; the build is cached. --no-restore skips this step.",
                fixable=False,
            ) from error


def owner_of(target: str | None, directory: str, steps: str) -> str:
    return _UNNAMED + name_for(directory, steps) if target is None else f"target:{target}"


def _set_time(path: str, time_ns: int) -> None:
    # Windows can only follow links, and is given none.
    os.utime(path, ns=(time_ns, time_ns), follow_symlinks=os.name == "nt")


class _Restore:
    def __init__(self, context: Context, placement: Placement) -> None:
        self._context = context
        self._root, self._tree, self._owner, self._entry, self._outputs = placement
        self._ledger = ledger.load(context.store, self._root)
        self._real_folders = {"": True}
        self._repository = cache(git.find_top)
        self._tracked = cache(context.stamps.tracked)
        self._saved: list[str] = []
        self._saved_in = context.store.path(
            "saved", time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex()
        )

    def run(self) -> list[str]:
        self._remove(self._ledger.temporaries)
        stale = self._stale()
        present = {path: self._present(path) for path in self._outputs}
        blocked = [
            path
            for path, node in self._outputs.items()
            if present[path] != node and self._is_blocked(path, present[path], stale)
        ]
        for path in blocked:
            del present[path]
        wanted = {path: self._outputs[path] for path in present}
        differing = [path for path, node in wanted.items() if present[path] != node]
        if differing or stale or self._ledger.temporaries or self._ledger.last != self._entry:
            self._apply(wanted, differing, stale)
        return self._notes(blocked)

    def _apply(self, wanted: dict[str, Node], differing: list[str], stale: list[str]) -> None:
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

        first_ns = time.time_ns() - 1000 * len(wanted)
        times = {path: first_ns + 1000 * at for at, path in enumerate(wanted)}
        try:
            for path, temporary in temporaries.items():
                self._write(temporary, wanted[path], times[path])
            for path in stale:
                self._remove_stale(path)
            self._remove_empty([up for up in folders if up not in new_folders], temporaries)
            for path, node in wanted.items():
                self._place(path, node, temporaries.get(path), times[path])
        except BaseException:
            self._remove(intent.temporaries)
            raise
        gone = set(stale)
        files = {path: placed for path, placed in before.files.items() if path not in gone}
        self._real_folders = {"": True}
        folders = list(filter(self._is_folder, folders))
        ledger.save(store, ledger.Ledger(self._root, files | claims, folders, [], self._entry))

    def _stale(self) -> list[str]:
        """What this target placed before and makes no longer.

        Commands without a target count as one target when this one replaces the other's outputs,
        or makes just some of them. Otherwise they are different jobs, and both stay.
        """
        files, owners = self._ledger.files, {self._owner}
        if self._owner.startswith(_UNNAMED):
            shared = {path: files[path] for path in self._outputs if path in files}
            owners |= {
                placed.owner
                for path, placed in shared.items()
                if placed.owner.startswith(_UNNAMED)
                and (
                    len(shared) == len(self._outputs)
                    or mark(self._outputs[path]) not in placed.marks
                )
            }
        return [
            p for p, placed in files.items() if placed.owner in owners and p not in self._outputs
        ]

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

    def _write(self, temporary: str, node: Node, time_ns: int) -> None:
        place = self._at(temporary)
        if node.kind == LINK:
            os.symlink(node.content, place)
        else:
            mode = 0o777 if node.kind == EXECUTABLE else 0o666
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
        if node.is_file:
            self._context.stamps.vouch(self._at(path), node, time_ns)

    def _save_unless_ours(self, path: str) -> bool:
        """Gives whether anything is there."""
        present = self._present(path)
        if present and not self._ledger.placed(path, present):
            import shutil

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

    def _notes(self, blocked: list[str]) -> list[str]:
        notes = []
        if blocked:
            notes.append(
                f"Not restored, because a source or a folder of yours is in the way: "
                f"{some(blocked)}. What is there now is not this build's output."
            )
        if self._saved:
            notes.append(
                f"Replaced {some(self._saved)}, which cachesvc had not placed. Your version is "
                f"saved for {SAVED_DAYS} days in {self._saved_in}."
            )
        return notes
