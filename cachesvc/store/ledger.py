"""What cachesvc has placed in a checkout.

It is a file of its own, so that it outlives a damaged or cleared index: without it, restored
outputs would pass for sources.
"""

import contextlib
import errno
import json
import os
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import Node
from cachesvc.store import disk
from cachesvc.store.locks import Lock
from cachesvc.store.store import Store


class Placed(NamedTuple):
    owner: str  # the target or the command that made it
    marks: list[str]  # what it may hold: two things while it is being replaced


class Ledger(NamedTuple):
    root: str
    files: dict[str, Placed]
    folders: list[str]  # made to hold outputs
    temporaries: list[str]  # of a restore that is under way, or was killed
    last: str  # the Entry restored last

    def placed(self, path: str, node: Node) -> bool:
        return path in self.files and mark(node) in self.files[path].marks


def mark(node: Node) -> str:
    return node.kind + node.content


def lock(store: Store, root: str) -> Lock:
    """Shared by scans and taken alone by a restore, so no scan sees half of one."""
    return store.lock(f"checkouts-{name_for(root)}")


def load(store: Store, root: str) -> Ledger:
    return read(store.path("checkouts", name_for(root))) or Ledger(root, {}, [], [], "")


def touch(store: Store, root: str) -> None:
    """Say that a delivery found all of its outputs in place."""
    with contextlib.suppress(OSError):
        os.utime(store.path("checkouts", name_for(root)))


def delivered_ns(store: Store, root: str) -> int:
    """When a build last placed its outputs, or found them in place."""
    try:
        return os.stat(store.path("checkouts", name_for(root))).st_mtime_ns
    except FileNotFoundError:
        return 0


def read(path: str) -> Ledger | None:
    data = disk.read_checked(path)
    if data is None:
        return None
    ledger = Ledger(**json.loads(data))
    return ledger._replace(files={p: Placed(*each) for p, each in ledger.files.items()})


def save(store: Store, ledger: Ledger) -> None:
    try:
        disk.write_checked(store.path("checkouts", name_for(ledger.root)), encode(ledger._asdict()))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Or the restore would blame the checkout's disk.
        raise CachesvcError(
            "disk_full",
            f"The disk that holds the store ({store.place}) is full, so the restore stopped.",
            hint="Free some space, or run `cachesvc gc --max-size SIZE`.",
            fixable=False,
        ) from error
