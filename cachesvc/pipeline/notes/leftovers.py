"""Name generated text files that a native build left behind.

All sources get one time, so make takes such a file as up to date however old it is.
"""

import os
from collections.abc import Collection, Iterable

import toolchains
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.trace import Trace
from cachesvc.source import git
from cachesvc.source.tree import Folder

_MOST = 200  # a choice: every hit compares the times of each pair


def prebuilt_in(
    tree: Folder, sources: str, trace: Trace | None, rewritten: Collection[str]
) -> tuple[tuple[str, str], ...]:
    """The sources that make has a rule for and looked at, each with a prerequisite."""
    from cachesvc.pipeline.notes.logs import read_clean
    from cachesvc.sandbox.tracing.flags import READ
    from toolchains.c.makefiles import rules_among

    if trace is None or rewritten:
        return ()
    makes = {n for n, each in enumerate(trace.processes) if toolchains.role_of(each.argv) == "make"}
    looked: dict[str, int] = {}
    for access in trace.accesses:
        if access.process in makes:
            path = access.path.removeprefix(WORKSPACE + "/")
            node = tree.find(path)
            if node and node.is_file and not node.compiled:
                looked[path] = looked.get(path, 0) | access.flags
    pairs = {
        pair
        for makefile, flags in looked.items()
        if flags & READ
        for pair in rules_among(
            read_clean(f"{sources}/{makefile}"), os.path.dirname(makefile), looked.keys()
        )
    }
    return tuple(sorted(pairs))[:_MOST]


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
