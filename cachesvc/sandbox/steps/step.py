"""A Step while it runs: a process from its exec, until it and its descendants have ended."""

from time import monotonic_ns

from cachesvc.sandbox.tracing.record import Program
from cachesvc.sandbox.tracing.tasks import ThreadGroup

# The numbers that share one open file, its kind, its name, and where it stood at the exec.
Descriptor = tuple[tuple[int, ...], str, str, int]
# The program as it was named to exec, its words and variables (each ended by NUL), the folder, the
# umask, other inherited settings, and the descriptors.
Exec = tuple[str, bytes, bytes, str, int, str, tuple[Descriptor, ...]]


class RunningStep:
    def __init__(self, number: int, parent: "RunningStep | None", process: ThreadGroup) -> None:
        self.number, self.parent, self.process = number, parent, process
        self.exec: Exec = ("", b"", b"", "", 0, "", ())
        self.name = ""  # of its program's file
        self.launch: int | None = None  # in a Patch, which of its wave it is
        self.began = monotonic_ns()
        self.ended: int | None = None  # only once nothing of it is left
        self.exit_code: int | None = None
        self.cpu_ns = 0

        # Why it is not closed. A taint passes to every Step around it, and a flaw does not.
        self.taint = self.flaw = ""
        self.keeps_own_state = False  # then only its changes are followed
        self.is_whole_build = False  # the Entry stands for it, so it is not stored

        self.programs: list[Program] = []  # its own, and those that fold into it
        self.processes: set[ThreadGroup] = set()  # its forks that have not called exit
        self.children: set[RunningStep] = set()  # those that have not ended
        self.has_children = False

        self.changed: set[str] = set()  # paths
        self.inherited_changes: set[str] = set()  # those of its descendants that have ended
        self.unsettled: set[str] = set()  # those to be looked at before a child starts
        self.unsteady: set[str] = set()  # used while their writer could still write
        self.shared: set[str] = set()  # those that a Step beside it may write too
        self.listings: dict[str, dict[str, int]] = {}
        self.outside: set[bytes] = set()  # the tokens of its descendants' looks at the host
        self.native = False
        self.reads_times = self.ignores_sizes = False

        self.streams: dict[int, tuple[int, str]] = {}  # by descriptor: a size and a Digest
        self.is_kept = False  # its effects have been copied
        self.host = -1  # then, its place among the Recorder's `hosts`
        self.replayed = ""  # the stored Step that stood in for it
        self.mismatch: tuple[str, ...] = ()  # what differed from the nearest stored Step

    def is_within(self, other: "RunningStep") -> bool:
        step: RunningStep | None = self
        while step and step is not other:
            step = step.parent
        return step is other
