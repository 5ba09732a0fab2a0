"""Knows which Program each thread of a step belongs to, and reads its memory.

A descriptor of /proc/TID names one thread for good, and one of /proc/TID/mem names one address
space, which reads as empty once it is gone. So a reused id is never taken for its earlier owner.
"""

import os
import struct

from cachesvc.sandbox.tracing.record import IncompleteTrace, Program, Record
from cachesvc.sandbox.tracing.syscalls import PATH_MAX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

ADDRESS = (1 << 56) - 1  # aarch64 keeps a tag in the top byte
_LONGEST_WORD = 128 << 10  # MAX_ARG_STRLEN of linux/binfmts.h, with 4 KiB pages
_AT_RANDOM = 25  # linux/auxvec.h
# How much of a process's memory to read at once. These are choices that affect only speed: one
# read should bring a usual path, a usual argv, or a run of its strings.
SHORT_PATH_BYTES, _POINTERS_BYTES, _STRINGS_BYTES = 256, 1024, 4096
_PROC_FILE_BYTES = 1 << 16  # a choice, far above the size of `status` and `auxv`
# Ended threads are dropped when the table has doubled and grown by this many. A choice, so that a
# small table is not swept at every call.
_SWEEP_SLACK = 32


class UnreadableMemory(IncompleteTrace):
    """Does not count if the thread was killed, since its call never ran."""


class PendingExec:
    """An exec whose result is not known yet. The kernel tells a listener of no results."""

    def __init__(
        self, program: Program, task: "Task", likely: bool, untraceable: str | None
    ) -> None:
        self.program, self.thread, self.likely, self.untraceable = (
            program,
            task.id,
            likely,
            untraceable,
        )
        self.is_replayed = False  # then it counts as done, and the process only calls exit
        # Each exec puts 16 new random bytes on the stack, even with no address randomisation.
        vector = dict(struct.iter_unpack("QQ", task.file("auxv")))
        self._address = vector[_AT_RANDOM]
        self._random = task.read(self._address, 16)

    def has_succeeded(self, task: "Task") -> bool:
        task.open_memory()
        try:
            return self.is_replayed or os.pread(task.memory, 16, self._address) != self._random
        except OSError:
            return True


class ThreadGroup:
    """The threads of one process."""

    def __init__(self, leader: int, program: Program) -> None:
        self.leader, self.program = leader, program
        self.is_fork = True  # its Program is its parent's
        self.pending_exec: PendingExec | None = None


class Task:
    """One thread."""

    group: ThreadGroup

    def __init__(self, thread: int) -> None:
        self.id = thread
        self.folder = os.open(b"/proc/%d" % thread, os.O_PATH | os.O_DIRECTORY)
        self.memory = -1

    def close(self) -> None:
        os.close(self.folder)
        if self.memory >= 0:
            os.close(self.memory)

    def exists(self) -> bool:
        return os.access("stat", os.F_OK, dir_fd=self.folder)

    def open_memory(self) -> None:
        try:
            memory = os.open("mem", os.O_RDWR, dir_fd=self.folder)
        except PermissionError:
            raise UnreadableMemory("the memory of a process cannot be read") from None
        if self.memory >= 0:
            os.close(self.memory)
        self.memory = memory

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes; fewer if the mapping ends."""
        try:
            data = os.pread(self.memory, size, address & ADDRESS)
        except OSError:
            data = b""
        if not data:
            raise UnreadableMemory("the memory of a process cannot be read")
        return data

    def text(self, address: int) -> bytes:
        """A C string, cut where no call would take it any more."""
        for size in (SHORT_PATH_BYTES, PATH_MAX, _LONGEST_WORD):
            text, end, _ = self.read(address, size).partition(b"\0")
            if end:
                break
        return text

    def pointers(self, address: int) -> list[int]:
        """An array that ends with NULL."""
        pointers: list[int] = []
        while address:
            block = memoryview(self.read(address, _POINTERS_BYTES)).cast("Q").tolist()
            pointers += block[: block.index(0)] if 0 in block else block
            address = 0 if 0 in block else address + 8 * len(block)
        return pointers

    def words(self, address: int) -> list[bytes]:
        """An array of C strings."""
        pointers = self.pointers(address)
        found, start, near = {}, 0, b""  # strings often lie side by side, so one read brings many
        for pointer in sorted(pointers):
            end = near.find(0, pointer - start) if pointer - start < len(near) else -1
            if end < 0:
                start, near = pointer, self.read(pointer, _STRINGS_BYTES)
                end = near.find(0)
            found[pointer] = near[pointer - start : end] if end >= 0 else self.text(pointer)
        return [found[pointer] for pointer in pointers]

    def read_link(self, name: bytes) -> bytes:
        """The target of a link in /proc/TID, or nothing for a closed descriptor."""
        try:
            return os.readlink(name, dir_fd=self.folder)
        except FileNotFoundError:
            return b""

    def file(self, name: str) -> bytes:
        file = os.open(name, os.O_RDONLY, dir_fd=self.folder)
        try:
            return os.read(file, _PROC_FILE_BYTES)
        finally:
            os.close(file)

    def status(self, *fields: bytes) -> list[list[bytes]]:
        text = self.file("status")
        return [text.partition(b"\n%b:" % f)[2].partition(b"\n")[0].split() for f in fields]

    def inner_ids(self) -> tuple[bytes, bytes]:
        """The ids of its process and of itself in the container's /proc."""
        own = Task(os.getpid())
        try:
            depth = len(own.status(b"NSpid")[0])
        finally:
            own.close()
        process, thread = self.status(b"NStgid", b"NSpid")
        depth = min(depth, len(thread) - 1)  # under Landlock it has no namespace of its own
        return process[depth], thread[depth]


class Tasks:
    """The threads of one step, from its launch shell down."""

    def __init__(
        self,
        record: Record,
        first: Task,
        launcher: Program,
        forked: "Callable[[ThreadGroup], None]",
        failed_to_execute: "Callable[[ThreadGroup, Program], None]",
    ) -> None:
        self._record, self._forked, self._failed_to_execute = record, forked, failed_to_execute
        self._root = launcher
        first.group = ThreadGroup(first.id, launcher)
        first.group.is_fork = False
        record.programs.add(launcher)
        self._all = {first.id: first}
        self._sweep_at = _SWEEP_SLACK
        # The threads that the tracer may use without checking that they still exist, since their
        # memory will read as empty by the time that their id is reused. That leaves out a fork,
        # which may share its parent's memory, and a thread that has called exit.
        self.fast_path: dict[int, Task] = {}
        self.container = _ancestors(first)  # bwrap's own processes

    def caller(self, thread: int) -> Task:
        """The thread that waits in a call, with its memory open and its last exec decided."""
        if len(self._all) > self._sweep_at:
            self._sweep()
        task = self._find(thread)
        group = task.group
        if group.pending_exec:
            succeeded = group.pending_exec.has_succeeded(task)
            if succeeded or group.pending_exec.thread == thread:
                self._decide(group, succeeded)
        elif task.memory < 0:
            task.open_memory()
        if not group.pending_exec and (not group.is_fork or group.leader != thread):
            self.fast_path[thread] = task
        return task

    def begin_exec(self, task: Task, pending_exec: PendingExec) -> None:
        group = task.group
        if group.pending_exec:
            raise IncompleteTrace("two threads called exec at once")
        self._register_children(task)
        group.pending_exec = pending_exec
        self.fast_path.pop(task.id, None)
        self.fast_path.pop(group.leader, None)  # a thread that calls exec takes the leader's id

    def leave(self, task: Task, exit_code: int | None) -> None:
        """`exit_code` is None if only a thread other than the leader ends."""
        self.fast_path.pop(task.id, None)
        if exit_code is None:
            return
        self._register_children(task)
        if not task.group.is_fork:
            task.group.program.exit_code = exit_code

    def close(self) -> None:
        """Ends the step."""
        tasks = list(self._all.values())
        for task in tasks:
            task.close()
        for task in tasks:
            self._decide_last_exec(task)

    def _find(self, thread: int) -> Task:
        task = self._all.get(thread)
        if task and task.exists():
            return task
        if task:
            self._drop(task)
        task = Task(thread)
        try:
            leader, parent = (int(value[0]) for value in task.status(b"Tgid", b"PPid"))
            if leader != thread:
                task.group = self._find(leader).group
            else:
                task.group = ThreadGroup(thread, self._program_of(parent))
                self._forked(task.group)
        except BaseException:
            task.close()
            raise
        self._all[thread] = task
        return task

    def _program_of(self, parent: int) -> Program:
        """What a new process was forked from. An orphan's is taken to be the step's command."""
        if parent in self.container or parent <= 1:
            return self._root
        try:
            task = self._find(parent)
            if task.group.pending_exec and task.group.pending_exec.has_succeeded(task):
                self._decide(task.group, True)
        except (FileNotFoundError, ProcessLookupError):
            return self._root
        return task.group.program

    def _register_children(self, task: Task) -> None:
        """Ties forks that have made no call yet to their parent, before it changes or ends."""
        for thread in os.listdir(f"/proc/{task.id}/task"):
            try:
                children = task.file(f"task/{thread}/children").split()
            except (FileNotFoundError, ProcessLookupError):
                continue  # it has ended, or the kernel lacks CONFIG_PROC_CHILDREN
            for child in children:
                try:
                    self._find(int(child))
                except (FileNotFoundError, ProcessLookupError):
                    continue

    def _decide(self, group: ThreadGroup, succeeded: bool) -> None:
        pending_exec, group.pending_exec = group.pending_exec, None
        assert pending_exec
        old, new = group.program, pending_exec.program
        if not succeeded:
            old.absorb(new)
            self._failed_to_execute(group, new)
            return
        if pending_exec.untraceable:
            raise IncompleteTrace(pending_exec.untraceable)
        if old.launch_execs_left and not group.is_fork:
            new.absorb(old)
            new.parent, new.launch_execs_left = None, old.launch_execs_left - 1
            self._record.programs.remove(old)
            self._root = new
        self._record.programs.add(new)
        group.program, group.is_fork = new, False

    def _sweep(self) -> None:
        for task in [task for task in self._all.values() if not task.exists()]:
            self._drop(task)
        self._sweep_at = _SWEEP_SLACK + 2 * len(self._all)

    def _drop(self, task: Task) -> None:
        del self._all[task.id]
        self.fast_path.pop(task.id, None)
        task.close()
        self._decide_last_exec(task)

    def _decide_last_exec(self, task: Task) -> None:
        """Decides the exec of a process that was killed before it made another call."""
        if task.group.pending_exec and task.id == task.group.leader:
            self._decide(task.group, task.group.pending_exec.likely)


def is_descendant(thread: int) -> bool:
    """Whether a thread is one of the job's."""
    own = os.getpid()
    try:
        while thread > 1 and thread != own:
            with open(b"/proc/%d/stat" % thread, "rb", buffering=0) as file:
                thread = int(file.read(_PROC_FILE_BYTES).rpartition(b")")[2].split()[1])
            if thread == own:
                return True
    except (OSError, IndexError):
        return False
    return False


def _ancestors(task: Task) -> set[int]:
    """The processes above a task, up to this one."""
    found = {os.getpid()}
    parent = int(task.status(b"PPid")[0][0])
    while parent not in found:
        found.add(parent)
        above = Task(parent)
        try:
            parent = int(above.status(b"PPid")[0][0])
        finally:
            above.close()
    return found
