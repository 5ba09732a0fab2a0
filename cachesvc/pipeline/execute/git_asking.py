"""Read from a trace what a build asked of git."""

import os

from cachesvc.pipeline.execute.inputs import missing_beyond, workspace_flags
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, READ
from cachesvc.sandbox.tracing.trace import Trace
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.store.asked import TAGS, Asked
from toolchains import git_commands

_READ_FROM_OBJECTS = (".git", ".gitignore", ".gitattributes", ".gitmodules")


def of_trace(plan: Plan, trace: Trace) -> Asked:
    top = git.find_top(plan.project.root) if plan.is_local else None
    runs = [each.argv for each in trace.processes if each.program.endswith("/git")]
    is_below = top is not None and top != plan.project.root
    looks_above = is_below and "/.git" in missing_beyond(trace)
    asked = Asked(files=(".git",) if top and (runs or looks_above) else ())
    views = plan.given.views
    if not views:
        return asked
    levels = [git_commands.refs_shown_by(argv, [view.head for view in views]) for argv in runs]
    levels += (
        git_commands.refs_read_by(trace.processes[each.process].program)
        for each in trace.accesses
        if each.flags & READ and each.path.endswith("/.git/HEAD")
    )
    asked = asked._replace(refs=max(levels, default=TAGS))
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
    return lacked_view or lacked_place or asked.refs > plan.asked.refs
