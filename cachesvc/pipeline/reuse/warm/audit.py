"""Check a warm build against the builds before it. Any surprise means a rebuild from empty."""

from collections.abc import Callable, Collection

import toolchains
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import BUILD_TOOLS, Invocation
from cachesvc.pipeline.reuse.warm.memory import Memory
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MISSING, MODIFY, READ, REMOVE, WRITE


def audit(memory: Memory, commands: list[Invocation], files: Files) -> None:
    """`memory` is from before the build, with what was undone for it in `owed` and `deleted`."""
    renewed: dict[str, int] = {}  # when this build first replaced each path
    last_writers: dict[str, tuple[int, str]] = {}
    for command in commands:
        for path, time in command.written.items():
            last_writers[path] = max((time, command.name), last_writers.get(path, (0, "")))
            if command.flags[path] & (WRITE | REMOVE):
                renewed[path] = min(command.first[path], renewed.get(path, time))
    youngest: dict[str, tuple[int, str]] = {}  # the last path to be made in each folder
    for path, (time, _) in memory.creations.items():
        folder = path.rpartition("/")[0]
        youngest[folder] = max((time, path), youngest.get(folder, (0, "")))
    for command in commands:
        start = memory.starts.get(command.name)
        if start is None:
            if memory.complete:
                raise StartEmpty(f"{command.title} ran in a way that the clean build did not")
            continue
        if command.name in memory.plain and not command.plain:
            raise StartEmpty(f"{command.title} no longer leaves its output")
        if command.role != "chore":
            _audit_listings(memory, command, start, youngest)
            _audit_view(memory, command, start, renewed, files.is_folder)
    for path, (_, writer) in last_writers.items():
        creation = memory.creations.get(path)
        if creation is None or toolchains.is_bookkeeping(path) or files.is_folder(path):
            continue
        # Nothing that its writer reads has changed, so a difference comes from the workspace.
        if path in memory.contents and memory.contents[path] != files.content(path):
            raise StartEmpty(f"{_shown(path)} came out unlike in the clean build")
        if (
            writer in memory.starts
            and creation.writer != writer
            and creation.writer not in memory.must_run
        ):
            raise StartEmpty(f"{_shown(path)} has more than one writer")


def audit_success(memory: Memory, expected: Collection[str] | None, made: Collection[str]) -> None:
    """`memory` is from after the build. `expected` is what the last one that passed had made."""
    if memory.deleted:
        raise StartEmpty(f"{_shown(min(memory.deleted))} was not made again")
    if memory.must_run:
        raise StartEmpty("a compile that was out of date did not run again")
    for path in {*expected} ^ {*made} if expected is not None else ():
        if not toolchains.is_bookkeeping(f"/{path}"):
            raise StartEmpty(f"the clean build differs in making {path}")


def _audit_view(
    memory: Memory,
    command: Invocation,
    start: int,
    renewed: dict[str, int],
    is_folder: Callable[[str], bool],
) -> None:
    """The Invocation must have seen each made file as it would at its place in a clean build."""
    plain = memory.plain.get(command.name)
    usual = set(plain.reads) if plain else set()
    for path, flags in command.flags.items():
        creation = memory.creations.get(path)
        if creation is None or toolchains.is_bookkeeping(path):
            continue
        if command.role in BUILD_TOOLS:  # looking at outputs is their job
            wrong = bool(flags & MODIFY)
        elif creation.time < start:
            wrong = bool(flags & MISSING and not flags & CHANGES)
        elif not flags & (READ | MODIFY) and (flags & MISSING or is_folder(path)):
            wrong = False
        elif renewed.get(path, command.first[path]) < command.first[path]:
            # Made again just now, as before. But an edit may read it earlier than it exists.
            wrong = plain is not None and path not in usual and not flags & CHANGES
        elif path in memory.deleted:
            wrong = False
        else:  # a survivor that the clean build makes only later
            overwrites = flags & WRITE and not flags & (READ | MODIFY)
            wrong = not (overwrites and (plain or flags == WRITE))
        if wrong:
            raise StartEmpty(f"{command.title} saw {_shown(path)} unlike in a clean build")


def _audit_listings(
    memory: Memory, command: Invocation, start: int, youngest: dict[str, tuple[int, str]]
) -> None:
    """What a shell finds shows in the commands and files that follow, once those are known."""
    if command.role in BUILD_TOOLS or (
        command.role == "shell" and memory.complete and not command.written
    ):
        return
    for folder, flags in command.flags.items():
        if flags & LIST and folder in youngest and youngest[folder][0] >= start:
            raise StartEmpty(f"{command.title} listed {_shown(youngest[folder][1])} too early")


def _shown(path: str) -> str:
    return path.removeprefix(WORKSPACE + "/")
