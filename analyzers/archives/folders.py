"""List the files below a folder. No link is followed, so none can loop or lead out of it."""

import os
import stat

from analyzers import magic
from analyzers.archives import roles
from analyzers.contents import MOST_MEMBERS, Contents, allowance_for


def contents(top: str) -> Contents:
    sizes: dict[str, int] = {}
    reported, unread = [], []
    pending, seen, problem = [""], 0, None
    while pending and not problem:
        folder = pending.pop()
        try:
            entries = sorted(os.scandir(os.path.join(top, folder)), key=lambda entry: entry.name)
        except OSError:
            unread.append(folder or ".")
            continue
        for entry in entries:
            if (seen := seen + 1) > MOST_MEMBERS:
                problem = f"it has more than {MOST_MEMBERS:,} entries"
                break
            name = folder + entry.name
            try:
                found = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(found.st_mode) and entry.name != ".git":
                    pending.append(name + "/")
                elif stat.S_ISREG(found.st_mode):
                    sizes[name] = found.st_size
                    if roles.may_matter(name, found.st_size) and _is_reported(entry.path):
                        reported.append(name)
            except OSError:
                unread.append(name)
    if unread and not problem:
        more = f" and {len(unread) - 1:,} more" if len(unread) > 1 else ""
        problem = f"{min(unread)}{more} cannot be read"
    return Contents("folder", sizes, tuple(reported), {}, allowance_for(0), problem)


def _is_reported(path: str) -> bool:
    if magic.is_bundle(path):
        return True
    # Neither flag matters unless the file was swapped for a link or a pipe since it was listed.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        return roles.is_reported(path, os.read(descriptor, magic.HEAD))
    finally:
        os.close(descriptor)
