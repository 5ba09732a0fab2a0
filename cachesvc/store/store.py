"""The store's folder, with its index and Blobs."""

import os

from cachesvc.model.errors import CachesvcError
from cachesvc.store import disk
from cachesvc.store.blobs import Blobs
from cachesvc.store.index import Transaction, open_index
from cachesvc.store.locks import Lock

FORMAT = 1
BLOB_BYTES = "usage/blobs"
_FOLDERS = ("blobs", "checkouts", "incoming", "jobs", "locks", "saved", "workspaces")
# The signature is that of the Cache Directory Tagging Specification, which backup tools follow.
_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# The store of cachesvc.\n"


class Store:
    """Everything lies in one folder named for the format, so other files are never touched."""

    def __init__(self, place: str, max_size: int) -> None:
        self.place = place
        self.folder = os.path.join(place, f"v{FORMAT}")
        self.max_size = max_size
        self.index = open_index(self.folder)
        self.blobs = Blobs(self.path("blobs"), self.path("incoming"), self._count_bytes)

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
                os.makedirs(self.folder, 0o700, exist_ok=True)
                with open(self.path("CACHEDIR.TAG"), "wb") as file:
                    file.write(_TAG)
                for name in _FOLDERS:
                    os.makedirs(self.path(name), exist_ok=True)
            self.index.refresh()
        except OSError as error:
            raise CachesvcError(
                "store_unusable",
                f"Cannot use {self.place} as the store: {error.strerror}.",
                hint="Point CACHESVC_DIR at a folder that you can write, on a local disk.",
                fixable=False,
            ) from error

    def _count_bytes(self, size: int) -> None:
        def add(txn: Transaction) -> None:
            # With no total, as after damage, the next garbage collection measures it.
            if (total := txn.get_json(BLOB_BYTES)) is not None:
                txn.put_json(BLOB_BYTES, total + disk.blocks(size))

        self.index.update(add)
