"""Unpacked images. One request fills a folder, and then many builds read it at once.

The top of an image is the last thing to change as it is unpacked. So whatever in it has a later
ctime was altered since, and a folder with a later one has lost or gained a name.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from cachesvc.source.digest import name_for, stamp_of
from cachesvc.store import disk, kept
from cachesvc.store.kept import dependencies
from cachesvc.store.store import Store

# Raise this when an image would be unpacked in another way. Eviction then takes the older folders.
FORMAT = 1
_SHARE_OF_STORE = 2  # a choice: a larger image would push out what was built in it, or itself
_PROJECT = "(images)"


class Unpacked(kept.Folder):
    """`contents` is the image's file system, and `scratch` has room for its archive."""

    def __init__(self, store: Store, digest: str) -> None:
        super().__init__(store, f"image{FORMAT}-{name_for(digest)}")
        self._digest = digest

    def is_intact(self, paths: Iterable[str] | None) -> bool:
        """At these paths of the image, or else everywhere."""
        try:
            top = os.lstat(self.contents)
        except OSError:
            return False
        found = self._everything() if paths is None else self._along(paths)
        is_same = self.load() == stamp_of(top)
        return is_same and all(each.st_ctime_ns <= top.st_ctime_ns for each in found)

    def condemn(self) -> None:
        """It is unpacked anew once no build holds it."""
        kept.take_record(self._store, self.name)

    def _along(self, paths: Iterable[str]) -> Iterator[os.stat_result]:
        """Of all that lies on the way to each path, as far as the image has folders."""
        is_folder: dict[str, bool] = {}
        for path in paths:
            here = ""
            for name in path.split("/")[1:]:
                here += f"/{name}"
                if here not in is_folder:
                    is_folder[here] = False
                    with contextlib.suppress(OSError):
                        yield (status := os.lstat(self.contents + here))
                        is_folder[here] = stat.S_ISDIR(status.st_mode)
                if not is_folder[here]:
                    break

    def _everything(self) -> Iterator[os.stat_result]:
        pending = [self.contents]
        while pending:
            with contextlib.suppress(PermissionError), os.scandir(pending.pop()) as listed:
                for entry in listed:
                    yield (status := entry.stat(follow_symlinks=False))
                    pending += [entry.path] if stat.S_ISDIR(status.st_mode) else []

    def seal(self) -> None:
        disk.remove(self.scratch)
        _sync(self.folder)
        self.save(stamp_of(os.lstat(self.contents)))
        self._keep(_PROJECT, self._digest, disk.usage(self.folder))


def _sync(folder: str) -> None:
    """Or a power cut could leave empty files that the index vouches for."""
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)


def most_bytes(store: Store) -> int:
    return store.max_size // _SHARE_OF_STORE


@contextlib.contextmanager
def share(
    store: Store, digest: str, unpack: Callable[[Unpacked], None], pause: Callable[[], None]
) -> Iterator[Unpacked]:
    """If it is not there, one caller unpacks it while the others `pause`. None may evict it."""
    image = Unpacked(store, digest)

    def fill(folder: kept.Folder) -> None:
        unpack(image)
        image.seal()
        folder.kept = True

    if store.index.has(kept.PREFIX + image.name) and not image.is_intact(()):
        image.condemn()  # as after the store was copied
    with dependencies.share(store, image.name, fill, pause):
        yield image
        dependencies.mark_used(store, image.name)  # so that it outlasts what was built in it
