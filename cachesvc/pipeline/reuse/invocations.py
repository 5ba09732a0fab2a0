"""Read a Trace as Invocations: a compiler with all its children, or any other single process."""

import toolchains
from cachesvc.sandbox.tracing.trace import Process, Trace
from cachesvc.source.digest import name_for

BUILD_TOOLS = ("make", "driver")
_MACHINERY = "/cachesvc/"  # where the container shows what cachesvc lends, such as go's cache


class Invocation:
    """Paths are the container's. An Invocation's name stays the same from one build to the next."""

    def __init__(self, process: Process, parent: "Invocation | None") -> None:
        self.name = name_for(process.cwd, *process.argv)
        self.title = process.argv[0].rpartition("/")[2] if process.argv else "?"
        self.program, self.argv, self.cwd = process.program, process.argv, process.cwd
        self.role = toolchains.role_of(process.argv)
        self.parent = parent
        self.exit_code = process.exit_code
        self.flags: dict[str, int] = {}
        self.first: dict[str, int] = {}
        self.written: dict[str, int] = {}

    @property
    def failed(self) -> bool:
        return self.exit_code != 0

    @property
    def start(self) -> int:
        return min(self.first.values(), default=0)


def invocations_in(trace: Trace) -> list[Invocation]:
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
            owners.append(Invocation(process, parent))
            leaders[owners[-1]] = index
    for index, path, flags, first, written in trace.accesses:
        if not path.startswith(_MACHINERY):
            owner = owners[index]
            owner.flags[path] = owner.flags.get(path, 0) | flags
            owner.first[path] = min(owner.first.get(path, first), first)
            if written:
                owner.written[path] = max(owner.written.get(path, 0), written)
    return list(leaders)
