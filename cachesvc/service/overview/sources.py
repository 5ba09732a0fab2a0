"""A store as one reader may see it."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.overview import Disk, Part
from cachesvc.sandbox.view import within
from cachesvc.store import disk, kept
from cachesvc.store.store import BLOB_BYTES, SAVED_BYTES, Store


class Source(NamedTuple):
    store: Store
    user: str = ""  # on a team server, whose it is
    folders: tuple[str, ...] | None = None  # only the projects within these; None for all

    def shows(self, project: str) -> bool:
        return self.folders is None or any(within(project, each) for each in self.folders)

    def name_of(self, project: str) -> str:
        """On a server it holds no path, and the uploads of one project by many users share it."""
        if not self.user:
            return project
        name = os.path.basename(project)
        # An upload is named for its folder, then a hash of where that is.
        return (name.rpartition("-")[0] or name) if within(project, self.store.place) else name

    @contextlib.contextmanager
    def reading(self) -> Iterator[Store]:
        self.store.prepare()
        try:
            yield self.store
        except OSError as error:
            message = f"The store cannot be read: {error.strerror}."
            raise CachesvcError("store_unusable", message, fixable=False) from error


def disk_of(store: Store) -> Disk:
    """By the totals that hold the store to its cap. Walking its workspaces would take seconds."""
    blobs, folders, saved = store.index.read(
        lambda txn: (
            txn.get_json(BLOB_BYTES),
            kept.recorded_size(txn),
            txn.get_json(SAVED_BYTES, 0),
        )
    )
    parts = (
        Part("Outputs, Steps and logs", disk.usage(store.blobs.folder) if blobs is None else blobs),
        Part("Workspaces, dependencies and images", folders),
        Part("Index and history", disk.usage(store.index.path)),
        Part("Saved files", saved),
    )
    return Disk(parts, store.max_size)
