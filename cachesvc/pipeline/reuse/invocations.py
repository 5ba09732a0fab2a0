"""Read a Trace as Invocations: a compiler with all its children, or any other single process."""

from collections.abc import Callable

import toolchains
from cachesvc.pipeline.reuse.files import Files
from cachesvc.sandbox.trace import LOG, Process, Trace
from cachesvc.sandbox.tracing.flags import CHANGES, MODIFY, READ, REMOVE, WRITE
from cachesvc.source.digest import name_for

BUILD_TOOLS = ("make", "driver")
MACHINERY = "/cachesvc/"  # where the container shows the compiler cache


class Invocation:
    """Paths are the container's. An Invocation's name stays the same from one build to the next."""

    def __init__(self, process: Process, parent: "Invocation | None", first_step: int) -> None:
        self.name = name_for(process.cwd, *process.argv)
        self.title = process.argv[0].rpartition("/")[2] if process.argv else "?"
        self.program, self.argv, self.cwd = process.program, process.argv, process.cwd
        self.role = toolchains.role_of(process.argv)
        self.step = first_step + process.step
        self.parent = parent
        self.exit_code = process.exit_code
        self.flags: dict[str, int] = {}
        self.first: dict[str, int] = {}
        self.written: dict[str, int] = {}
        self.plain = False
        self.in_recipe: bool = parent is not None and (
            parent.in_recipe or parent.role in BUILD_TOOLS
        )
        self.in_probe: bool = parent is not None and (parent.in_probe or parent.role == "configure")
        self.logged: set[str] = {
            channel for channel in (process.stdout, process.stderr) if self._reaches_log(channel)
        }
        self.is_quiet: bool = self.logged == {process.stdout, process.stderr}

    @property
    def failed(self) -> bool:
        return self.exit_code != 0

    @property
    def start(self) -> int:
        return min(self.first.values(), default=0)

    def _reaches_log(self, channel: str) -> bool:
        """Whether what is written there can only be shown, and never decide anything."""
        parent = self.parent
        if channel in (LOG, "/dev/null"):
            return True
        if parent is None:
            return False
        # Ninja collects output through pipes, and make through deleted files. A pipe of make's
        # is a $(shell ...).
        collects = parent.role == "driver" or (
            parent.role == "make" and channel.endswith(" (deleted)")
        )
        return channel in parent.logged or (collects and parent.is_quiet)

    def products(self, exists: Callable[[str], bool]) -> set[str]:
        """What it wrote, less its own temporary files."""
        return {
            path
            for path, flags in self.flags.items()
            if flags & (WRITE | MODIFY) and (exists(path) or not flags & REMOVE)
        }


def invocations_in(trace: Trace, first_step: int) -> list[Invocation]:
    owners: list[Invocation] = []
    leaders: dict[Invocation, int] = {}
    for index, process in enumerate(trace.processes):
        parent = owners[process.parent] if process.parent >= 0 else None
        if parent and parent.role == "compiler":
            owners.append(parent)
            # A wrapper that becomes the compiler ends with the compiler's code.
            if (
                leaders[parent] == process.parent
                and trace.processes[process.parent].exit_code is None
            ):
                parent.exit_code = process.exit_code
                if process.exit_code is None:
                    leaders[parent] = index
        else:
            owners.append(Invocation(process, parent, first_step))
            leaders[owners[-1]] = index
    for index, path, flags, first, written in trace.accesses:
        if not path.startswith(MACHINERY):
            owner = owners[index]
            owner.flags[path] = owner.flags.get(path, 0) | flags
            owner.first[path] = min(owner.first.get(path, first), first)
            if written:
                owner.written[path] = max(owner.written.get(path, 0), written)
    return list(leaders)


def mark_plain(commands: list[Invocation], passed: bool, files: Files) -> None:
    """A plain Invocation turns files into files, so deleting those undoes all that it did."""
    is_made, exists = files.is_made, files.exists
    changed = {path for each in commands for path, flags in each.flags.items() if flags & CHANGES}
    for command in commands:
        if not (command.role == "compiler" and command.in_recipe and command.is_quiet):
            continue
        if command.in_probe or command.exit_code is None:
            continue
        products = command.products(exists)
        # An input that is gone by now would not be there for a second run.
        lost_input = any(
            flags & READ and not flags & CHANGES and path in changed and not exists(path)
            for path, flags in command.flags.items()
        )
        stray = any(exists(path) and not is_made(path) for path in products)
        leaves_output = any(is_made(p) and not toolchains.is_bookkeeping(p) for p in products)
        command.plain = not (lost_input or stray) and (
            not passed if command.failed else leaves_output
        )
