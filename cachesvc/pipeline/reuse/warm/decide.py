"""Decide whether a workspace can take some edits, and what must be undone for them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from fnmatch import filter as matching
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.lookup.observations import CONTENT, SHAPE, Question
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.warm.memory import Memory
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.source.tree import FOLDER, Change


class Undo(NamedTuple):
    commands: set[str]  # plain ones, which must run again
    files: set[str]  # what they wrote
    first_step: int  # the steps of the chain before this one saw nothing that has changed


def decide(
    memory: Memory, observed: Collection[Question], changes: Sequence[Change], warned: set[str]
) -> Undo:
    """`observed` holds the questions that the workspace's builds have put to the Tree.

    A warning does not say which compile of a source gave it, so all the compiles of a source in
    `warned` are undone together.
    """
    readers, writers = defaultdict(list), defaultdict(list)
    for name, plain in memory.plain.items():
        for path in plain.reads:
            readers[path].append(name)
        for path in plain.writes:
            writers[path].append(name)

    pending = []
    for change in changes:
        if _was_observed(change, observed):
            path = f"{WORKSPACE}/{change.path}"
            _require_edit(change)
            is_unexplained = path not in readers and Question(CONTENT, change.path) in observed
            if path not in memory.opaque and (
                path in writers or is_unexplained or toolchains.is_bookkeeping(path)
            ):
                raise StartEmpty(f"{change.path} is not just a compiler's input")
            pending.append(path)

    visited, files, reached = set[str](), set[str](), set(pending)
    names: list[str] = []
    while pending or names:
        if pending:
            path = pending.pop()
            if path in memory.opaque:
                shown = path.removeprefix(WORKSPACE + "/")
                raise StartEmpty(f"{memory.opaque[path]} uses {shown}")
            names += (*readers.pop(path, ()), *writers.pop(path, ()))
            continue
        plain = memory.plain[name := names.pop()]
        if name not in visited:
            visited.add(name)
            fresh = set(plain.writes) - reached
            files |= fresh
            reached |= fresh
            pending += fresh
            for source in warned.intersection(plain.reads):
                names += readers.pop(source, ())
    commands = memory.must_run | visited
    if not commands:
        raise StartEmpty("no compile is out of date")
    files = {path for path in files if not toolchains.is_bookkeeping(path)}
    return Undo(commands, files, min(memory.plain[name].step for name in commands))


def require_no_globbing(memory: Memory, made: Collection[str], read: Callable[[str], str]) -> None:
    """Make matches wildcards against listings that it reads anyway, so no trace shows them.

    Once a build has passed, a match shows in the command lines unless it takes a hidden way.
    """
    texts = [read(makefile) for makefile in memory.makefiles]
    if memory.complete:
        globs = toolchains.hidden_globs_in(texts)
    else:
        globs = {glob for text in texts for glob in toolchains.globs_in(text)}
    names = {p.rpartition("/")[2] for p in made if not toolchains.is_bookkeeping(p)}
    for glob in globs:
        if found := matching(names, glob):
            raise StartEmpty(f"a wildcard of make's may match {found[0]}")


def _was_observed(change: Change, observed: Collection[Question]) -> bool:
    path, old, new = change
    if Question(SHAPE, path) in observed or Question(CONTENT, path) in observed:
        return True
    if old and new and old.is_file and new.is_file:
        return False
    if Question(CONTENT, path.rpartition("/")[0]) in observed:
        return True
    was_folder = old is not None and old.kind == FOLDER
    return was_folder and any(question.path.startswith(path + "/") for question in observed)


def _require_edit(change: Change) -> None:
    path, old, new = change
    if old is None or new is None:
        raise StartEmpty(f"{path} is {'new' if new else 'gone'}")
    # A shell can test for all of these without opening the file.
    if not old.is_file or (old.kind, old.compiled, not old.size) != (
        new.kind,
        new.compiled,
        not new.size,
    ):
        raise StartEmpty(f"{path} changed in kind")
