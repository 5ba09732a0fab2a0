"""Disk use by part and by user, from running totals. Only work in progress is walked."""

import contextlib
import os
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.server.cache.objects import Objects
from cachesvc.server.config import Config
from cachesvc.server.tokens import OAUTH
from cachesvc.source.digest import name_for
from cachesvc.store import disk, garbage, kept
from cachesvc.store.store import Store
from cachesvc.store.uploads import Uploads

_TRUSTED_SECONDS = 60  # a choice: an idle user's folder changes only by the operator's hand


class Parts(NamedTuple):
    """In bytes."""

    stores: int = 0  # Entries, Steps, logs and the history
    workspaces: int = 0  # with fetched dependencies and tools' caches
    uploads: int = 0
    running: int = 0  # builds and uploads in progress
    shared_builds: int = 0
    cache: int = 0  # the shared cache, with other tools' data
    records: int = 0  # tokens, the audit and the shared cache's index

    @property
    def total(self) -> int:
        return sum(self)


class Usage(NamedTuple):
    parts: Parts  # of the whole server
    users: Mapping[str, Parts]  # by name; an OAuth user whom the audit lacks has a folder's
    cap: int | None


def folder_of(config: Config, name: str) -> str:
    own = f"oauth+{name_for(name)}" if name.startswith(OAUTH) else name
    return f"{config.folder}/users/{own}"


class Space:
    """A folder with a store: one user's, or that of the shared builds."""

    def __init__(self, name: str, folder: str, max_size: int, upload_size: int) -> None:
        os.makedirs(folder, 0o700, exist_ok=True)
        self.name, self.store = name, Store(folder, max_size)
        self.uploads = Uploads(f"{folder}/uploads", upload_size)
        self._parts, self._measured = Parts(), -float("inf")

    def changed(self) -> None:
        self._measured = -float("inf")

    def parts(self, is_active: bool) -> Parts:
        if is_active or time.monotonic() - self._measured > _TRUSTED_SECONDS:
            self._measured = -float("inf") if is_active else time.monotonic()
            try:
                self._parts = self._measure()
            except (CachesvcError, OSError):  # a store that is unusable, or not made yet
                self._parts = Parts(disk.usage(self.store.folder), 0, self.uploads.used_bytes)
        return self._parts

    def _measure(self) -> Parts:
        store = self.store
        names = os.listdir(store.path("workspaces"))
        store.prepare()
        idle = {each.name: each.size for each in kept.idle(store)}
        busy = [store.path("workspaces", name) for name in names if name not in idle]
        busy += store.path("jobs"), store.blobs.incoming, self.uploads.blobs.incoming
        own = garbage.stored_size(store)
        return Parts(own, sum(idle.values()), self.uploads.used_bytes, sum(map(disk.usage, busy)))


class Spaces:
    """Safe from any thread."""

    def __init__(self, config: Config, max_size: int, cache: Objects) -> None:
        self.cache = cache
        self._config, self._max_size = config, max_size
        self._lock = threading.Lock()
        self.shared = self._open("", f"{config.folder}/shared")
        self._users: dict[str, Space] = {}  # by folder
        with contextlib.suppress(FileNotFoundError):
            for each in os.scandir(f"{config.folder}/users"):
                if each.is_dir():
                    self._users[each.path] = self._open(each.name, each.path)

    def of(self, name: str) -> Space:
        folder = folder_of(self._config, name)
        with self._lock:
            if folder not in self._users:
                self._users[folder] = self._open(name, folder)
            self._users[folder].name = name
            return self._users[folder]

    def users(self) -> list[Space]:
        with self._lock:
            return list(self._users.values())

    def usage(self, active: frozenset[str]) -> Usage:
        """`active` has the users whose folders may be changing."""
        users = {each.name: each.parts(each.name in active) for each in self.users()}
        folders = self._config.folder, f"{self._config.folder}/cache"
        files = [each.path for folder in folders for each in os.scandir(folder) if each.is_file()]
        common = Parts(
            shared_builds=self.shared.parts(bool(active)).total,
            cache=self.cache.used,
            records=sum(map(disk.usage, files)),
        )
        parts = Parts(*map(sum, zip(common, *users.values(), strict=True)))
        return Usage(parts, users, self._config.disk_size)

    def _open(self, name: str, folder: str) -> Space:
        return Space(name, folder, self._max_size, self._config.upload_size)
