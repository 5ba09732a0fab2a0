"""What the builds in one workspace have shown of a tool that tracks its own dependencies.

What such a tool (cargo) wrote stays for the next build, less its outputs, and all else is deleted.
Paths here are relative to the workspace.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import toolchains
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import BUILD_TOOLS, Invocation
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MISSING, MODIFY, READ, TREE, WRITE
from cachesvc.source.tree import parents


class Unit(NamedTuple):
    """A program that the tool ran, with all its children: a compile or a build script."""

    title: str
    is_local: bool  # it belongs to the project, and not to a fetched package
    program: str | None  # if the build made it
    looks: list[str]  # a folder that it listed also stands here with a slash after it
    reads: list[str]  # the made files among those
    must_run: bool  # it failed or was undone, and has not run since
    always_runs: bool  # the tool has run it again for no reason that a trace shows


class Writer(NamedTuple):
    tool: str
    unit: str  # the tool again, for a file of its own
    is_link: bool = False  # the tool made it, as another name for a file of that Unit


class Tracking(NamedTuple):
    """Tools and Units go by the names of their Invocations."""

    tools: dict[str, list[str]]  # the manifests and settings that each read itself
    units: dict[str, Unit]
    writers: dict[str, Writer]  # by made path

    @staticmethod
    def blank() -> "Tracking":
        return Tracking({}, {}, {})

    @staticmethod
    def from_json(data: list[Any]) -> "Tracking":
        tools, units, writers = data
        return Tracking(
            tools,
            {name: Unit(*fields) for name, fields in units.items()},
            {path: Writer(*fields) for path, fields in writers.items()},
        )


class Run:
    """What one tool or Unit did in one build."""

    def __init__(self, leader: Invocation, tool: Invocation) -> None:
        self.leader, self.tool = leader, tool
        self.is_tool = leader is tool
        self.flags: dict[str, int] = {}

    def paths(self, wanted: int) -> set[str]:
        return {path for path, flags in self.flags.items() if flags & wanted}

    def looks(self, files: Files) -> set[str]:
        seen = {
            p
            for p, how in self.flags.items()
            if not how & WRITE or files.is_source(f"{WORKSPACE}/{p}")
        }
        return seen | {f"{folder}/" for folder in self.paths(LIST)}


def runs_in(commands: Sequence[Invocation]) -> tuple[dict[str, Run], list[Invocation]]:
    """By name. Also gives the Invocations that ran under no tool."""
    runs: dict[str, Run] = {}
    owners: dict[Invocation | None, Run] = {}
    outside_tools = []
    for command in commands:
        run = owners.get(command.parent)
        if run is None and command.role == "relinker":
            run = runs.setdefault(command.name, Run(command, command))
        elif run is None:
            outside_tools.append(command)
            continue
        elif run.is_tool and command.role != "relinker":
            run = runs.setdefault(command.name, Run(command, run.tool))
        owners[command] = run
        for place, flags in command.flags.items():
            if (path := relative(place)) is not None:
                run.flags[path] = run.flags.get(path, 0) | flags
    _require_no_side_channel(commands, owners)
    return runs, outside_tools


def learn(
    before: Tracking,
    runs: dict[str, Run],
    outside_tools: Sequence[Invocation],
    made: Collection[str],
    files: Files,
    passed: bool,
) -> Tracking:
    """`made` holds folders too. Raises StartEmpty if what the tools wrote cannot be kept."""
    writers = {path: names for path, names in before.writers.items() if path in made}
    writers |= _writers(runs.values(), made, writers, files)
    tools, units = dict(before.tools), dict(before.units)
    for name, run in runs.items():
        leader, read = run.leader, run.paths(READ) - run.paths(CHANGES)
        if run.is_tool:
            reads = {path for path in read if files.is_own(path) and path not in writers}
            tools[name] = list(reads.union(tools.get(name, ())))
            continue
        for path in run.paths(WRITE | MODIFY).intersection(made):
            is_its_own = path in writers and writers[path].unit == name
            if not (is_its_own or toolchains.is_bookkeeping(f"/{path}")):
                raise StartEmpty(f"{path} has more than one writer")
        looks = run.looks(files)
        # cargo runs one build script once for each platform, and may repeat only one of those.
        if (old := units.get(name)) and not old.must_run:
            looks.update(old.looks)
            read.update(old.reads)
        program = relative(leader.program)
        units[name] = Unit(
            title=leader.title,
            is_local=relative(leader.cwd) is not None,
            program=program if program in made else None,
            looks=list(looks),
            reads=[path for path in read if path in made],
            must_run=leader.failed and not passed,
            always_runs=old is not None and old.always_runs,
        )
    _require_order(runs, outside_tools, writers, files)
    return Tracking(tools, units, writers)


def _writers(
    runs: Collection[Run], made: Collection[str], known: Collection[str], files: Files
) -> dict[str, Writer]:
    found: dict[str, Writer] = {}
    moved: dict[str, Writer] = {}
    for run in sorted(runs, key=lambda run: not run.is_tool):
        names = Writer(run.tool.name, run.leader.name)
        for path in run.paths(WRITE).intersection(made):
            found[path] = names
        moved |= dict.fromkeys(run.paths(TREE), names)
    for path in made if moved else ():
        if path not in found and path not in known:
            found.update((path, moved[above]) for above in parents(path) if above in moved)
    # A link that the tool made to a Unit's file goes when that file does.
    for run in (each for each in runs if each.is_tool):
        originals = {files.inode(p): found[p] for p in run.paths(READ) if p in found}
        for path in run.paths(WRITE).intersection(made):
            if (original := originals.get(files.inode(path))) and original != found[path]:
                found[path] = original._replace(is_link=True)
    return found


def _require_order(
    runs: dict[str, Run],
    outside_tools: Iterable[Invocation],
    writers: dict[str, Writer],
    files: Files,
) -> None:
    """A script may use what a tool made. It may not change that, nor look before the tool runs."""
    tools = [run.leader for run in runs.values() if run.is_tool]
    starts = {tool.name: tool.start for tool in tools}
    holders: dict[str, set[str]] = {}  # the tools that wrote at or below each path
    for path, (tool, *_) in writers.items():
        while tool not in holders.setdefault(path, set()):
            holders[path].add(tool)
            path = path.rpartition("/")[0]
    launchers = {above for tool in tools for above in _ancestors(tool) if above.role != "shell"}
    for command in outside_tools:
        for place, flags in command.flags.items():
            if (inner := relative(place)) is None or inner not in holders:
                continue
            is_early = any(
                command.first[place] < starts.get(tool, 1 << 62) for tool in holders[inner]
            )
            if files.is_source(place):
                wrong = is_early and bool(flags & LIST) and command not in launchers
            elif command.role in BUILD_TOOLS:
                # It may ask for an output, which is deleted before each build.
                wrong = bool(flags & CHANGES) or (is_early and bool(flags & READ))
            else:
                wrong = is_early or bool(flags & CHANGES)
            if wrong:
                raise StartEmpty(f"{command.title} uses {inner or '.'}, which a tool keeps")


def _ancestors(command: Invocation) -> Iterable[Invocation]:
    while command.parent:
        command = command.parent
        yield command


def _require_no_side_channel(
    commands: Sequence[Invocation],
    owners: dict[Invocation | None, Run],
) -> None:
    """A Unit that does not run again would leave nothing in /tmp or the home folder."""
    written = {
        path: run
        for command in commands
        if (run := owners.get(command)) and not run.is_tool
        for path, flags in command.flags.items()
        if flags & WRITE and relative(path) is None
    }
    for command in commands:
        for path in written.keys() & command.flags.keys():
            is_used = command.flags[path] & ~(MISSING | WRITE)
            if is_used and owners.get(command) is not written[path]:
                raise StartEmpty(f"{command.title} uses {path}, which is not kept")
