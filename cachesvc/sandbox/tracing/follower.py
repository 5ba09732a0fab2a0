"""What the tracer tells, call by call, to whoever must act while a process waits."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cachesvc.sandbox.tracing.record import Program, Record
    from cachesvc.sandbox.tracing.tasks import Task, ThreadGroup

Call = tuple[int, bytes, int]  # the seccomp listener, a notification, and the thread that waits


class Follower:
    """This one ignores everything. A method that returns True has taken over the call's reply."""

    events = -1  # a descriptor that is readable when `pump` has work

    def begin(self, record: "Record") -> None:
        """Comes before all else."""

    def pump(self) -> None:
        pass

    def marked(self, by: "Program", path: bytes, flags: int, mode: int, shows_size: bool) -> None:
        """A path in a writable folder. A change has not happened yet."""

    def missed(self, path: bytes) -> None:
        """A look in vain for something that the caller may be able to provide."""

    def left_trace(self, by: "Program", how: str) -> None:
        """It has reached something that no path of the trace stands for."""

    def forked(self, process: "ThreadGroup") -> None:
        pass

    def executes(
        self,
        call: Call,
        task: "Task",
        new: "Program",
        names: tuple[bytes, bytes],
        read: "Callable[[bytes], None]",
    ) -> bool:
        """`names` has the path given to exec, and the ELF file that runs. `read` notes an input."""
        return False

    def failed_to_execute(self, process: "ThreadGroup", new: "Program") -> None:
        pass

    def exits(self, call: Call, process: "ThreadGroup", code: int | None) -> bool:
        """`code` is None if the leader ends only itself."""
        return False

    def opens(self, call: Call, by: "Program", path: bytes) -> bool:
        """An open of a path under /dev/cachesvc/."""
        return False

    def container_ended(self) -> None:
        pass

    def give_up(self) -> None:
        """The trace is incomplete, and from now on only `pump` is called."""
