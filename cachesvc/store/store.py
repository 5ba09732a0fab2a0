"""The store's folder, with its index and Blobs."""

import contextlib
import os
from functools import cached_property

from cachesvc.source.filesystems import kind_of
from cachesvc.store import disk
from cachesvc.store.blobs import Blobs
from cachesvc.store.index import Transaction, open_index
from cachesvc.store.locks import Lock

FORMAT = 1
USE_A_LOCAL_DISK = "Point CACHESVC_DIR at a local disk."
BLOB_BYTES, SAVED_BYTES = "usage/blobs", "usage/saved"
_SAVED_DIVISOR = 10  # a choice: 1 GiB by default, which is years of files that people wrote
_FOLDERS = ("blobs", "checkouts", "incoming", "jobs", "locks", "saved", "workspaces")
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "nfs4", "cifs", "smb3", "9p", "afs", "ceph", "lustre", "gpfs"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.s3fs", "fuse.rclone", "fuse.gcsfuse"),
)
# The signature is that of the Cache Directory Tagging Specification, which backup tools follow.
_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# The store of cachesvc.\n"


class Store:
    """Everything lies in one folder named for the format, so other files are never touched."""

    def __init__(self, place: str, max_size: int) -> None:
        self._given_place = place
        self.place = _own_place(place)
        self.folder = os.path.join(self.place, f"v{FORMAT}")
        self.max_size = max_size
        self.saved_share = max_size // _SAVED_DIVISOR  # for the user's files that restores replace
        self.index = open_index(self.folder)
        self.blobs = Blobs(self.path("blobs"), self.path("incoming"), self._count_bytes)

    @cached_property
    def network_warning(self) -> str | None:
        """Machines do not see each other's writes to a mapped file, and the index is one."""
        if (kind := kind_of(self.folder)) not in _NETWORK_FILE_SYSTEMS:
            return None
        return f"The store {self.place} is on {kind}, where its index can be damaged."

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def lock(self, name: str) -> Lock:
        return Lock(self.path("locks", name))

    def writers(self) -> Lock:
        """Shared by all who add Blobs and then refer to them; garbage collection takes it alone."""
        return self.lock("writers")

    def prepare(self) -> None:
        """Begin each operation with this: the store may have been deleted since the last."""
        try:
            present = os.listdir(self.folder) if os.path.isdir(self.folder) else []
            if not {*_FOLDERS, "CACHEDIR.TAG"}.issubset(present):
                from cachesvc.store import owners

                owners.make_place(self._given_place)
                os.makedirs(self.folder, 0o700, exist_ok=True)
                with open(self.path("CACHEDIR.TAG"), "wb") as file:
                    file.write(_TAG)
                for name in _FOLDERS:
                    os.makedirs(self.path(name), exist_ok=True)
            self.index.refresh()
        except OSError as error:
            message = f"Cannot use {self.place} as the store: {error.strerror}."
            raise disk.unusable(message, self.folder) from error

    def _count_bytes(self, size: int) -> None:
        def add(txn: Transaction) -> None:
            # With no total, as after damage, the next garbage collection measures it.
            if (total := txn.get_json(BLOB_BYTES)) is not None:
                txn.put_json(BLOB_BYTES, total + disk.blocks(size))

        self.index.update(add)


def _own_place(place: str) -> str:
    with contextlib.suppress(OSError):
        if os.name != "posix" or os.stat(f"{place}/v{FORMAT}").st_uid == os.geteuid():
            return place
    from cachesvc.store import owners  # a hit seldom pays for loading it

    return owners.own_place(place, f"v{FORMAT}")
