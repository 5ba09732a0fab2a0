"""Read from a trace what a build asked of git."""

import os
from collections import defaultdict
from collections.abc import Iterator

from cachesvc.pipeline.execute.inputs import missing_beyond, workspace_flags
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, READ
from cachesvc.sandbox.tracing.trace import Trace
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.store.asked import Asked
from toolchains import git_commands

_READ_FROM_OBJECTS = (".git", ".gitignore", ".gitattributes", ".gitmodules")


def of_trace(plan: Plan, trace: Trace, journal: Journal | None) -> Asked:
    top = git.find_top(plan.project.root) if plan.is_local else None
    runs = [each.argv for each in trace.processes if each.program.endswith("/git")]
    is_below = top is not None and top != plan.project.root
    looks_above = is_below and "/.git" in missing_beyond(trace)
    asked = Asked(files=(".git",) if top and (runs or looks_above) else ())
    views = plan.given.views
    if not views:
        return asked
    # What ran after a wrong answer, such as a detached HEAD, may ask for more than the build needs.
    lacked = (refs for refs in _refs_wanted(plan, trace, journal) if refs & ~plan.asked.refs)
    asked = asked._replace(refs=next(lacked, 0))
    if above := next((view.above for view in views if view.above), ""):
        looks = [trace.outside.get(above, 0), *(a.flags for a in trace.accesses if a.path == above)]
        return asked._replace(lists_above=any(flags & LIST for flags in looks))
    if not (is_below and plan.tree.find(".git")) or plan.scanned.find(".git"):
        return asked
    changed = (path for path, flags in workspace_flags(trace).items() if flags & CHANGES)
    changes = any(plan.scanned.find(path) and not plan.scanned.folder(path) for path in changed)
    commands = (git_commands.depends_on_paths(argv, changes_sources=changes) for argv in runs)
    why = next(filter(None, commands), "git" if looks_above else "")
    return asked._replace(place=why and f"{why} in a subfolder of the repository")


def _refs_wanted(plan: Plan, trace: Trace, journal: Journal | None) -> Iterator[int]:
    """By each process, in the order in which they began."""
    read = defaultdict[int, set[str]](set)
    for each in trace.accesses:
        if each.flags & (READ | LIST) and "/.git/" in each.path:
            read[each.process].add(each.path.partition("/.git/")[2])
    replayed = {s.exec.words for s in journal.steps.values() if s.replayed} if journal else set()
    heads = [view.head for view in plan.given.views]
    for number, process in enumerate(trace.processes):
        if process.program.endswith("/git"):
            yield git_commands.refs_shown_by(process.argv, heads)
        # The config says which refs are shown, so a stored Step that read it was content with them.
        if number in read and not ("config" in read[number] and process.argv in replayed):
            yield git_commands.refs_read_by(process.program, read[number])


def is_answered(plan: Plan, path: str) -> bool:
    """Whether git does as well without this file, which it has missed above the workspace."""
    is_above = any(view.above and within(path, view.above) for view in plan.given.views)
    return is_above and os.path.basename(path) in _READ_FROM_OBJECTS


def was_misled(plan: Plan, asked: Asked) -> bool:
    """Whether git may have given answers that no Observation of a Step would correct.

    A replay hides the commands within a Step. It does repeat a look for a ref's file.
    """
    lacked_view = ".git" in asked.files and ".git" not in plan.asked.files
    lacked_place = bool(plan.given.views and asked.place and not plan.action.place)
    return lacked_view or lacked_place or bool(asked.refs & ~plan.asked.refs)
