"""The note for outputs that take the place of those of a build that the user has configured."""

import os
from collections.abc import Collection

from cachesvc.source.tree import join, parents

_KEEPING_OPTIONS = ("CMakeCache.txt", "meson-private/coredata.dat", "config.status")


def of_replaced(root: str, replaced: Collection[str], outputs: Collection[str]) -> list[str]:
    """`replaced` has the user's own files. It is said once, as later builds replace none."""
    folders = sorted({"", *(folder for path in replaced for folder in parents(path))})
    for path in (join(folder, name) for folder in folders for name in _KEEPING_OPTIONS):
        if path not in outputs and os.path.isfile(f"{root}/{path}"):
            return [
                f"This build did not use the options in your {path}. If you chose any, give them "
                "in the command. Your own build tool would take these outputs as up to date, so "
                "delete them before you run it there."
            ]
    return []
