"""Screenshots are Blobs. Each has a second name that ends in .png, by which viewers know it."""

import contextlib
import os

from cachesvc.model.result import Result
from cachesvc.store import disk
from cachesvc.store.blobs import Damaged
from cachesvc.store.store import Store

_FOLDER = "screenshots"


def put(store: Store, png: bytes) -> str:
    with store.writers().held(shared=True):
        return path_of(store, store.blobs.put(png))


def path_of(store: Store, digest: str) -> str:
    path = store.path(_FOLDER, f"{digest}.png")
    os.makedirs(store.path(_FOLDER), exist_ok=True)
    is_posix = os.name == "posix"  # on Windows a symbolic link takes a privilege
    try:
        (os.symlink if is_posix else os.link)(store.blobs.path(digest), path)
    except FileExistsError:
        os.utime(path, follow_symlinks=not is_posix)
    return path


def get(store: Store, path: str) -> bytes | None:
    """None if it has been evicted."""
    with contextlib.suppress(Damaged):
        return store.blobs.get(_digest(path))
    return None


def digest_in(result: Result) -> str | None:
    return _digest(result.smoke.screenshot) if result.smoke and result.smoke.screenshot else None


def every(store: Store) -> dict[str, float]:
    """By Digest, when each was last taken."""
    with contextlib.suppress(FileNotFoundError), os.scandir(store.path(_FOLDER)) as names:
        return {_digest(each.name): each.stat(follow_symlinks=False).st_mtime for each in names}
    return {}


def prune(store: Store) -> None:
    """Remove the names whose Blobs are gone."""
    for digest in every(store):
        if not os.path.exists(os.path.join(store.blobs.folder, digest)):
            disk.remove(store.path(_FOLDER, f"{digest}.png"))


def _digest(path: str) -> str:
    return os.path.basename(path).removesuffix(".png")
