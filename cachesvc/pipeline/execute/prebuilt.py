"""Find the sources that make has a rule for. A note names those that are out of date."""

import os
from collections.abc import Collection

import toolchains
from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.tracing.flags import READ
from cachesvc.sandbox.tracing.trace import Trace
from cachesvc.source.tree import Folder
from toolchains.c.makefiles import rules_among

_MOST = 200  # a choice: every hit compares the times of each pair


def prebuilt_in(
    tree: Folder, sources: str, trace: Trace | None, rewritten: Collection[str]
) -> tuple[tuple[str, str], ...]:
    """The sources that make has a rule for and looked at, each with a prerequisite."""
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
