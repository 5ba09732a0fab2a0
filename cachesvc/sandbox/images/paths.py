"""Resolves paths in an unpacked image as a container would, so that no link leads out of it."""

import errno
import os

from cachesvc.sandbox.tracing.syscalls import MOST_LINKS


def resolve(root: str, path: str) -> str:
    """Where `path` leads if `root` is the top, which is "". No link lies on the way or at the end.

    The path need not exist. Raises OSError for a loop.
    """
    here, names, links = "", path.split("/")[::-1], 0
    while names:
        name = names.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            if not os.path.islink(link := f"{root}{here}/{name}"):
                here += f"/{name}"
                continue
            links += 1
            if links > MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = os.readlink(link)
            names += target.split("/")[::-1]
            here = "" if target.startswith("/") else here
    return here
