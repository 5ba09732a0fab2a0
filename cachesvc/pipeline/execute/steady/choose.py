"""Settle which sandbox runs a Plan's jobs, and give Landlock a steady folder."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.observations import LINK_TARGET, SANDBOX, Question
from cachesvc.pipeline.plan import Plan, Steady
from cachesvc.sandbox import choice
from cachesvc.sandbox.landlock import terms
from cachesvc.store import disk, kept
from cachesvc.store.garbage import NOTES
from cachesvc.store.kept import workspaces

_MOST_RECALLED = 32  # a choice: more builds than one machine runs at once
_SAID = NOTES + "landlock"


@contextlib.contextmanager
def settled(context: Context, plan: Plan) -> Iterator[Plan]:
    """Builds that run at the same time each get a folder of their own."""
    plan = plan._replace(runs_in=choice.kind_for(plan.runs_in, plan.may_fall_back))
    if plan.runs_in != "landlock":
        yield plan
        return
    store = context.store
    links = {
        m.target: real for m in plan.mounts if (real := os.path.realpath(m.target)) != m.target
    }

    def at(number: int) -> Plan:
        return plan._replace(steady=Steady(store.path("workspaces", f"at{number}"), links))

    # Steps and workspaces hold the folder's path, so the one of the last build is worth most.
    warm = {each.action for each in workspaces.of_project(store, plan.project.identity)}
    recalled = (n for n in range(_MOST_RECALLED if warm else 0) if at(n).setting in warm)
    for number in itertools.chain(recalled, itertools.count()):
        lock = kept.lock_of(store, f"at{number}")
        if lock.acquire(wait=False):
            break
    folder = at(number).steady.folder
    try:
        terms.require_plain(folder)
        disk.remove(folder)
        yield at(number)
    finally:
        lock.release()


def first_use(context: Context, plan: Plan) -> list[str]:
    """A note for the first build of a store that had to do without bubblewrap."""
    if not (plan.steady.folder and plan.may_fall_back) or context.store.index.get(_SAID):
        return []
    context.store.index.remember({_SAID: b"1"})
    return [
        "bubblewrap cannot start here, so builds run under Landlock. They are traced and cached as "
        "usual. `cachesvc doctor` says what it enforces."
    ]


def questions_of(plan: Plan, differences: tuple[str, ...]) -> set[Question]:
    """`differences` says how the build would have gone otherwise under bubblewrap.

    bubblewrap shows what a mounted link leads to. Under Landlock a build can follow it by itself.
    """
    links = {Question(LINK_TARGET, path) for path in plan.steady.links}
    return links | {Question(SANDBOX, each) for each in differences}
