"""Keep apart the users who are given one CACHESVC_DIR, as by `sudo -E` or a volume of containers.

Files that root left in a user's store would stop that user for good, and no user should run what
another has cached. So a user who finds the place taken gets a store of their own within it.
"""

import contextlib
import os
import stat

from cachesvc.store.disk import nearest_existing


def own_place(place: str, name: str) -> str:
    """The folder in which this user's store, called `name`, lies."""
    user, usual = os.geteuid(), os.path.join(place, name)
    if user == 0:
        is_taken = _other_owner(nearest_existing(usual)) is not None
    else:
        # Some file systems show every file as another user's, and let it be written all the same.
        is_taken = not os.access(usual, os.R_OK | os.W_OK | os.X_OK) and bool(_other_owner(usual))
    return os.path.join(place, f"uid-{user}") if is_taken else place


def make_place(place: str) -> None:
    """What root makes in a user's folder, such as a first ~/.cache, becomes that user's."""
    top = nearest_existing(place)
    os.makedirs(place, exist_ok=True)
    if os.name == "posix" and os.geteuid() == 0 and (owner := _other_owner(top)):
        while place != top:
            with contextlib.suppress(PermissionError):
                os.lchown(place, *owner)
            place = os.path.dirname(place)


def _other_owner(folder: str) -> tuple[int, int] | None:
    """One that everybody may write, such as /tmp, is nobody's."""
    with contextlib.suppress(OSError):
        status = os.stat(folder)
        if status.st_uid != os.geteuid() and not status.st_mode & stat.S_IWOTH:
            return status.st_uid, status.st_gid
    return None
