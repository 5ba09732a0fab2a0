"""The trace as it grows in the supervisor, and the plain tuples that carry it to the caller."""

from cachesvc.sandbox.tracing.flags import CHANGES

# A choice: room for over a million accesses, while a runaway build cannot exhaust the memory.
MOST_BYTES = 512 << 20
_ITEM_BYTES = 250  # an estimate of what Python spends on a path or a process, apart from its text

Row = tuple[int, int, bytes, bytes, bytes, bytes, bytes, int | None]
Packed = tuple[list[Row], list[tuple[int, bytes, int, int, int]], dict[bytes, int], bool]


class IncompleteTrace(Exception):
    """The trace cannot be complete. The argument says why."""


class Program:
    """A Process in the making."""

    def __init__(self, parent: "Program | None", step: int, began: int) -> None:
        self.parent, self.step, self.began = parent, step, began
        self.path = self.cwd = self.stdout = self.stderr = b""
        self.argv = b""  # each word ends with NUL
        self.exit_code: int | None = None
        self.launch_execs_left = 0  # the execs still to come before the step's own command
        self.accesses: dict[bytes, list[int]] = {}  # flags, first, written

    def absorb(self, other: "Program") -> None:
        for path, (flags, first, written) in other.accesses.items():
            own = self.accesses.setdefault(path, [0, first, 0])
            own[:] = own[0] | flags, min(own[1], first), max(own[2], written)


class Record:
    """All that the steps of one job did."""

    def __init__(self, most_bytes: int) -> None:
        self.programs: set[Program] = set()
        self.outside: dict[bytes, int] = {}
        self.native = False
        self.clock = 0
        self._most_bytes, self._bytes = most_bytes, 0

    def count_bytes(self, text: bytes) -> None:
        """Counts one more thing that is kept."""
        self._bytes += len(text) + _ITEM_BYTES
        if self._bytes > self._most_bytes:
            raise IncompleteTrace(f"the trace grew past {self._most_bytes >> 20} MiB")

    def note_inside(self, program: Program, path: bytes, flags: int) -> None:
        access = program.accesses.get(path)
        if access is None:
            self.count_bytes(path)
            access = program.accesses[path] = [0, self.clock, 0]
        access[0] |= flags
        if flags & CHANGES:
            access[2] = self.clock

    def note_outside(self, path: bytes, flags: int) -> None:
        known = self.outside.get(path, 0)
        if not known:
            self.count_bytes(path)
        self.outside[path] = known | flags

    def pack(self) -> Packed:
        programs = sorted(self.programs, key=lambda program: program.began)
        index: dict[Program | None, int] = {program: n for n, program in enumerate(programs)}
        index[None] = -1
        rows = [
            (index[p.parent], p.step, p.path, p.argv, p.cwd, p.stdout, p.stderr, p.exit_code)
            for p in programs
        ]
        accesses = [
            (n, path, flags, first, written)
            for n, program in enumerate(programs)
            for path, (flags, first, written) in program.accesses.items()
        ]
        return rows, accesses, self.outside, self.native
