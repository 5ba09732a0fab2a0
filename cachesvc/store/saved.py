"""The user's files that restores replaced. Each restore that saves any has a folder here.

They stay for 30 days, or until they outgrow their share of the cap. Compiled files then go first,
since plain make can make those again, and the files of the latest restore never do.
"""

import contextlib
import os
import time
from collections.abc import Callable

from analyzers.magic import HEAD, is_compiled
from cachesvc.model.errors import CachesvcError
from cachesvc.store import disk
from cachesvc.store.index import Transaction
from cachesvc.store.store import SAVED_BYTES, Store

DAYS = 30  # a choice: time to miss a file, even across a holiday
_KEPT_BY_TRIM = 0.75  # of the share; a trim opens every file, so it should be rare


def new_folder(store: Store) -> str:
    """It is not made yet."""
    return store.path("saved", time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex())


def size(store: Store) -> int:
    return sum(map(disk.usage, _folders(store)))


def count(store: Store, folder: str) -> None:
    """For a restore that has just filled `folder`."""
    added = disk.usage(folder)

    def add(txn: Transaction) -> bool:
        if (total := txn.get_json(SAVED_BYTES)) is not None:
            txn.put_json(SAVED_BYTES, total + added)
        return total is not None and total + added <= store.saved_share

    with contextlib.suppress(CachesvcError):  # a full disk, which the next trim makes up for
        if not store.index.update(add):
            trim(store)


def trim(store: Store) -> None:
    with store.lock("saved").held():
        if (total := size(store)) > store.saved_share:
            *earlier, _ = _folders(store)
            goal = store.saved_share * _KEPT_BY_TRIM
            _free(earlier, total - goal, _remove_compiled)
            _free(earlier, sum(map(disk.usage, earlier)) - goal, disk.remove)
            total = size(store)
    store.index.remember({SAVED_BYTES: b"%d" % total})


def expire(store: Store) -> None:
    if old := list(filter(is_old, _folders(store))):
        with store.lock("saved").held():
            for folder in old:
                disk.remove(folder)
        trim(store)


def is_old(path: str) -> bool:
    return _time(path) < time.time() - DAYS * 86400


def _free(folders: list[str], excess: float, remove: Callable[[str], None]) -> None:
    for folder in folders:
        if excess > 0:
            before = disk.usage(folder)
            remove(folder)
            excess -= before - disk.usage(folder)


def _remove_compiled(folder: str) -> None:
    moment = _time(folder)
    for above, _, names in os.walk(folder, topdown=False):
        for path in (os.path.join(above, name) for name in names):
            if _is_compiled(path):
                os.unlink(path)
        with contextlib.suppress(OSError):
            os.rmdir(above)
    with contextlib.suppress(FileNotFoundError):
        os.utime(folder, (moment, moment))


def _is_compiled(path: str) -> bool:
    if not os.path.islink(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return is_compiled(file.read(HEAD))
    return False


def _folders(store: Store) -> list[str]:
    """Oldest first."""
    top = store.path("saved")
    return sorted((os.path.join(top, name) for name in os.listdir(top)), key=_time)


def _time(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except FileNotFoundError:
        return time.time()
