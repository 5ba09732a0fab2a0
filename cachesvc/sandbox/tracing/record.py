"""The trace as it grows in the supervisor, and the plain tuples that carry it to the caller."""

from cachesvc.sandbox.tracing.flags import CHANGES
from cachesvc.sandbox.tracing.tokens import MARK

# A choice: room for over a million accesses, while a runaway build cannot exhaust the memory.
MOST_BYTES = 512 << 20
_ITEM_BYTES = 250  # an estimate of what Python spends on a path or a process, apart from its text
_MEMBER_BYTES = 32  # likewise for a member of a set: a slot of 16 bytes, in a table half full

Marks = tuple[tuple[bytes, int], ...]  # paths outside, each with its flags
Row = tuple[int, int, bytes, bytes, bytes, int | None]
Packed = tuple[list[Row], list[tuple[int, bytes, int, int, int]], dict[bytes, int], bool]


class IncompleteTrace(Exception):
    """The trace cannot be complete. The argument says why."""


class Program:
    """A Process in the making."""

    def __init__(self, parent: "Program | None", step: int, began: int) -> None:
        self.parent, self.step, self.began = parent, step, began
        self.path = self.cwd = b""
        self.argv = self.environment = b""  # each word ends with NUL
        self.native = False  # its command line asks for this machine's CPU
        self.exit_code: int | None = None
        self.launch_execs_left = 0  # the execs still to come before the step's own command
        self.accesses: dict[bytes, list[int]] = {}  # flags, first, written
        self.outside: set[bytes] = set()  # keys of Record.tokens

    def absorb(self, other: "Program") -> None:
        self.outside |= other.outside
        self.native |= other.native
        for path, (flags, first, written) in other.accesses.items():
            own = self.accesses.setdefault(path, [0, first, 0])
            own[:] = own[0] | flags, min(own[1], first), max(own[2], written)


class Record:
    """All that the steps of one job did."""

    def __init__(self, most_bytes: int) -> None:
        self.programs: set[Program] = set()
        self.tokens: dict[bytes, Marks] = {}  # what each gives, for any process at any time
        self.outside: dict[bytes, int] = {}  # the union of those marks
        self.native = False
        self._copies: dict[bytes, bytes] = {}  # the one copy of each token and environment
        self.clock = 0
        self._most_bytes, self._bytes = most_bytes, 0

    def count_bytes(self, text: bytes) -> None:
        """Counts one more thing that is kept."""
        self._grow(len(text) + _ITEM_BYTES)

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes:
            raise IncompleteTrace(f"the trace grew past {self._most_bytes >> 20} MiB")

    def intern(self, text: bytes) -> bytes:
        if text not in self._copies:
            self.count_bytes(text)
        return self._copies.setdefault(text, text)

    def note_access(self, program: Program, path: bytes, flags: int) -> None:
        """Takes every mark in a writable folder."""
        access = program.accesses.get(path)
        if access is None:
            self.count_bytes(path)
            access = program.accesses[path] = [0, self.clock, 0]
        access[0] |= flags
        if flags & CHANGES:
            access[2] = self.clock

    def define(self, token: bytes, marks: Marks) -> None:
        self.tokens[self.intern(token)] = marks
        for path, flags in marks:
            known = self.outside.get(path, 0)
            if not known:
                self.count_bytes(path)
            self.outside[path] = known | flags

    def note_token(self, program: Program, token: bytes) -> None:
        """The token must be defined."""
        if token not in program.outside:
            program.outside.add(self._copies[token])
            self._grow(_MEMBER_BYTES)

    def forget_tokens(self, program: Program) -> None:
        """Once it has ended. Their marks stay in `outside`."""
        self._bytes -= _MEMBER_BYTES * len(program.outside)
        program.outside = set()

    def note_defined(self, program: Program, tokens: list[bytes]) -> set[bytes]:
        """Notes those tokens that are defined, and returns the others."""
        new = set(tokens) - program.outside
        others = new.difference(self.tokens)
        program.outside.update(map(self._copies.__getitem__, new - others))
        self._grow(_MEMBER_BYTES * (len(new) - len(others)))
        return others

    def note_outside(self, program: Program, path: bytes, flags: int) -> None:
        """Takes a mark of a call that has no token, or might go another way at another time."""
        token = b"%b%c%b" % (MARK, flags, path)
        if token not in self.tokens:
            self.define(token, ((path, flags),))
        self.note_token(program, token)

    def pack(self) -> Packed:
        programs = sorted(self.programs, key=lambda program: program.began)
        index: dict[Program | None, int] = {program: n for n, program in enumerate(programs)}
        index[None] = -1
        rows = [(index[p.parent], p.step, p.path, p.argv, p.cwd, p.exit_code) for p in programs]
        accesses = [
            (n, path, flags, first, written)
            for n, program in enumerate(programs)
            for path, (flags, first, written) in program.accesses.items()
        ]
        return rows, accesses, self.outside, self.native
