"""Turn a Trace into the questions that an Entry rests on.

The workspace began as the Tree and the host's folders are read-only, so the answers can be worked
out afterwards. Whatever the build made itself was absent at the start, and is observed as that.
"""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.checker import Checker, walk
from cachesvc.pipeline.lookup.observations import (
    ABSENT,
    CONTENT,
    CPU,
    PROGRAM,
    SHAPE,
    STAMPS,
    WHOLE,
    Aspect,
    Observations,
    Question,
)
from cachesvc.pipeline.plan import FIRST_ON_PATH, Plan
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE
from cachesvc.sandbox.steps.journal import Marks
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MISSING, READ, TREE
from cachesvc.sandbox.tracing.trace import Trace
from cachesvc.sandbox.view import shows
from cachesvc.source.tree import FOLDER, Folder, parents

_PREFIX = WORKSPACE + "/"
_MOST_SOUGHT = 5000  # a choice: every hit tries each of them in the checkout
# The loader's cache changes with every package. The libraries that it led to are observed.
_NOT_OBSERVED = frozenset({"/etc/ld.so.cache"})


class Inputs(NamedTuple):
    """What a build looked at."""

    inside: frozenset[Question]  # to be answered by whichever Tree was built
    outside: Observations
    sought: frozenset[str]  # paths of the project that were looked for in vain

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(
            self.inside | other.inside, self.outside | other.outside, self.sought | other.sought
        )


def relative(path: str) -> str | None:
    """A path of the container as a path of the Tree, if it lies in the workspace."""
    return path[len(_PREFIX) :] if path.startswith(_PREFIX) or path == WORKSPACE else None


def workspace_flags(trace: Trace) -> dict[str, int]:
    merged: dict[str, int] = {}
    for access in trace.accesses:
        merged[access.path] = merged.get(access.path, 0) | access.flags
    return {inner: flags for path, flags in merged.items() if (inner := relative(path)) is not None}


class Host:
    """Turns looks at the host into Questions. Each is answered once, so make one for each run.

    What the container does not show is absent from every build of this Action, or is its image's.
    """

    def __init__(self, context: Context, plan: Plan) -> None:
        self.checker = Checker(context, plan)
        self._view = plan.mounts, plan.hidden, bool(plan.action.image)
        self._added = plan.given.tools.folders
        usual = plan.tool_environment["PATH"].partition(SYSTEM_PATH[0])[0].split(":")
        self._on_path = {*usual, *self._added, SYSTEM_PATH[0]} - {""} if plan.is_local else set()
        self._ways: dict[str, tuple[tuple[Question, ...], bool]] = {"": ((), True)}
        self._by_marks: dict[Marks, list[Question]] = {}

    def questions(self, path: str, flags: int) -> tuple[Question, ...]:
        """A look in a folder of PATH also asks for the caller's program of that name."""
        folder, _, name = path.rpartition("/")
        by_name = (Question(SHAPE, FIRST_ON_PATH + name),) if folder in self._on_path else ()
        if folder in self._added and flags == MISSING:
            return by_name  # another PATH may do as well
        way, is_reachable = self._way_to(folder)
        way += by_name
        if is_reachable and path not in _NOT_OBSERVED and shows(path, *self._view):
            return *way, Question(_aspect(flags), path)
        return way

    def questions_of_marks(self, looks: Iterable[Marks]) -> frozenset[Question]:
        found: set[Question] = set()
        for marks in looks:
            if marks not in self._by_marks:
                each = (self.questions(os.fsdecode(path), flags) for path, flags in marks)
                self._by_marks[marks] = [question for some in each for question in some]
            found.update(self._by_marks[marks])
        return frozenset(found)

    def _way_to(self, folder: str) -> tuple[tuple[Question, ...], bool]:
        """The Questions about a folder and those above it, and whether it is there."""
        if folder not in self._ways:
            way, is_reachable = self._way_to(folder.rpartition("/")[0])
            if is_reachable and shows(folder, *self._view):
                way = *way, Question(SHAPE, folder)
                is_reachable = self.checker.outside(way[-1]) != ABSENT
            self._ways[folder] = way, is_reachable
        return self._ways[folder]


def inputs_of(host: Host, tree: Folder, trace: Trace, flags: dict[str, int]) -> Inputs:
    questions = {q for path, how in trace.outside.items() for q in host.questions(path, how)}
    if trace.native:
        questions.add(CPU)
    return Inputs(
        inside=frozenset(inside_question(tree, path, how) for path, how in flags.items()),
        outside={question: host.checker.outside(question) for question in questions},
        sought=_sought(tree, flags),
    )


def missing_beyond(trace: Trace) -> set[str]:
    """The paths outside the workspace that were looked for in vain."""
    return {path for path, flags in trace.outside.items() if flags & MISSING} | {
        each.path for each in trace.accesses if each.flags & MISSING and relative(each.path) is None
    }


def changed_on_host(
    context: Context, plan: Plan, outside: Observations, since_ns: int
) -> list[str]:
    """The paths of the host that may have changed while the build ran.

    Call it after the answers are taken. A file that was removed shows in its folder's time.
    """
    checker, changed = Checker(context, plan), set()
    for question, answer in outside.items():
        path = question.path
        if question.aspect not in (SHAPE, CONTENT, STAMPS) or answer.startswith((ABSENT, PROGRAM)):
            continue
        try:
            below = walk(path, context.hidden) if question.aspect == STAMPS else None
            for each, status in below or [(path, checker.status(path))]:
                # A file system that keeps no fractions rounds by up to two seconds.
                rounding = 0 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
                if since_ns - rounding <= status.st_ctime_ns <= time.time_ns():
                    changed.add(each)
        except PermissionError:
            continue
        except OSError:
            changed.add(path)
    return sorted(changed, reverse=True)


def inside_question(tree: Folder, path: str, flags: int) -> Question:
    if tree.find(path) is not None:
        return Question(WHOLE if flags & TREE else _aspect(flags), path)
    # One absent folder answers for everything below it.
    for above in parents(path):
        node = tree.find(above)
        if node is None or node.kind != FOLDER:
            return Question(SHAPE, above)
    return Question(SHAPE, path)


def _aspect(flags: int) -> Aspect:
    return CONTENT if flags & (READ | LIST) else SHAPE


def _sought(tree: Folder, flags: dict[str, int]) -> frozenset[str]:
    """What the build made, and what would lie in a folder that it made, is a product."""
    made = {path for path, how in flags.items() if how & CHANGES and tree.find(path) is None}
    return frozenset(
        sorted(
            path
            for path, how in flags.items()
            if how & MISSING
            and path not in made
            and made.isdisjoint(parents(path))
            and tree.find(path) is None
        )[:_MOST_SOUGHT]
    )
