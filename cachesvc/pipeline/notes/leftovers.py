"""Name generated text files that a native build left behind.

All sources get one time, so make takes such a file as up to date however old it is.
"""

import os
from collections.abc import Iterable

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.source import git


def notes(context: Context, plan: Plan, prebuilt: Iterable[tuple[str, str]]) -> list[str]:
    root, stale = plan.project.root, {}
    for target, prerequisite in prebuilt:
        if _time(f"{root}/{prerequisite}") > _time(f"{root}/{target}"):
            top = git.find_top(os.path.dirname(f"{root}/{target}"))
            if not (top and context.stamps.tracked(top).has(f"{root}/{target}")):
                stale[target] = f"{target} is older than {prerequisite}"
    if not stale:
        return []
    return [
        f"In your checkout {some([*stale.values()], 3)}, but counts as a source and was not made "
        "again. If an earlier build left it, delete it or name it in .gitignore."
    ]


def _time(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0
