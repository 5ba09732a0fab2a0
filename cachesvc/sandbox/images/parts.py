"""The parts of an unpacked image that a container shows, so that there is room for its mounts.

The image is read-only and shared, so no mount point can be made in it, and older bubblewraps have
no overlays. A folder that lacks one is made anew in the container, and its entries are shown one by
one. No link is left on the way to a mount, since bwrap would follow it with the caller's rights.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox.images.paths import resolve
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import within

_MOST_PARTS = 1000  # a choice: each takes three of the 9000 arguments that bwrap allows


def parts_of(root: str, targets: Mapping[str, bool]) -> tuple[dict[str, str], list[Mount]]:
    """The links, each with its text, and the mounts. `targets` has True for a folder's place."""
    outermost = {
        path: is_folder
        for path, is_folder in targets.items()
        if not any(other != path and within(path, other) for other in targets)
    }
    parts = dict(_entries(root, "", outermost))
    if len(parts) > _MOST_PARTS:
        crowded = os.path.dirname(sorted(parts)[len(parts) // 2])
        raise CachesvcError(
            "bad_mount",
            f"Cannot add a mount to {crowded}: the image has too many files there.",
            hint="Mount it elsewhere. Or let Podman or Docker run the build, with "
            "`--sandbox podman`, or with `engine` in the user's config.",
            fixable=False,
        )
    links = {path: text for path, text in parts.items() if text}
    return links, [Mount(root + path, path) for path in parts if path not in links]


def _entries(root: str, folder: str, targets: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
    """For a folder that is made anew: what is shown in it, with a text if that is a link."""
    real, names = folder, []
    with contextlib.suppress(OSError):
        real = resolve(root, folder)
        names = os.listdir(root + real)
    below = (path[len(folder) + 1 :] for path in targets if path.startswith(folder + "/"))
    on_the_way = {path.partition("/")[0] for path in below}
    for name in sorted({*names, *on_the_way}):
        path = f"{folder}/{name}"
        if path in targets:
            continue
        if name in on_the_way and not _has_room(root, path, targets):
            yield from _entries(root, path, targets)
        elif real != folder:  # which is a link in the image
            yield path, f"{real}/{name}"
        else:
            yield path, os.readlink(root + path) if os.path.islink(root + path) else ""


def _has_room(root: str, folder: str, targets: Mapping[str, bool]) -> bool:
    try:
        return all(
            resolve(root, path) == path
            and (os.path.isdir if is_folder else os.path.isfile)(root + path)
            for path, is_folder in targets.items()
            if within(path, folder)
        )
    except OSError:
        return False
