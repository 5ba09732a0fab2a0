"""Knows which Program each thread of a step belongs to, and reads its memory.

A descriptor of /proc/TID names one thread for good, and one of /proc/TID/mem names one address
space, which reads as empty once it is gone. So a reused id is never taken for its earlier owner.
"""

import os
import struct

from cachesvc.sandbox.tracing.record import Doubt, Program, Record

ADDRESS = (1 << 56) - 1  # aarch64 keeps a tag in the top byte
_LONGEST_WORD = 128 << 10
_AT_RANDOM = 25


class Unreadable(Doubt):
    """A doubt that does not count if the thread was killed, since its call never ran."""


class Attempt:
    """An exec whose result is not known yet. The kernel tells a listener of no results."""

    def __init__(self, program: Program, task: "Task", likely: bool, doubt: str | None) -> None:
        self.program, self.thread, self.likely, self.doubt = program, task.id, likely, doubt
        # Each exec puts 16 new random bytes on the stack, even with no address randomisation.
        vector = dict(struct.iter_unpack("QQ", task.file("auxv")))
        self._address = vector[_AT_RANDOM]
        self._random = task.read(self._address, 16)

    def has_succeeded(self, task: "Task") -> bool:
        task.open_memory()
        try:
            return os.pread(task.memory, 16, self._address) != self._random
        except OSError:
            return True


class Group:
    """The threads of one process."""

    def __init__(self, leader: int, program: Program) -> None:
        self.leader, self.program = leader, program
        self.is_fork = True  # its Program is its parent's
        self.attempt: Attempt | None = None


class Task:
    """One thread."""

    group: Group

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
            raise Unreadable("the memory of a process cannot be read") from None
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
            raise Unreadable("the memory of a process cannot be read")
        return data

    def text(self, address: int) -> bytes:
        """A C string, cut where no call would take it any more."""
        for size in (256, 4096, _LONGEST_WORD):
            text, end, _ = self.read(address, size).partition(b"\0")
            if end:
                break
        return text

    def words(self, address: int) -> list[bytes]:
        """An array of C strings."""
        words: list[bytes] = []
        start, near = 0, b""  # the strings often lie side by side, so one read brings many
        while address:
            block = self.read(address, 512)
            for (pointer,) in struct.iter_unpack("Q", block):
                if not pointer:
                    return words
                if pointer < start or near.find(0, min(pointer - start, len(near))) < 0:
                    start, near = pointer, self.read(pointer, 2048)
                end = near.find(0, pointer - start)
                words.append(near[pointer - start : end] if end >= 0 else self.text(pointer))
            address += len(block)
        return words

    def shown(self, name: bytes) -> bytes:
        """The target of a link in /proc/TID, or nothing for a closed descriptor."""
        try:
            return os.readlink(name, dir_fd=self.folder)
        except FileNotFoundError:
            return b""

    def file(self, name: str) -> bytes:
        file = os.open(name, os.O_RDONLY, dir_fd=self.folder)
        try:
            return os.read(file, 1 << 16)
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
        return process[depth], thread[depth]


class Tasks:
    """The threads of one step, from its launch shell down."""

    def __init__(self, record: Record, first: Task, launcher: Program) -> None:
        self._record = record
        self._root = launcher
        first.group = Group(first.id, launcher)
        first.group.is_fork = False
        record.programs.add(launcher)
        self._all = {first.id: first}
        self._sweep_at = 32
        # Those whose memory will read as empty by the time that their id is reused. That leaves
        # out a fork, which may share its parent's memory, and a thread that has called exit.
        self.steady: dict[int, Task] = {}
        self.container = _ancestors(first)  # bwrap's own processes

    def caller(self, thread: int) -> Task:
        """The thread that waits in a call, with its memory open and its last exec decided."""
        if len(self._all) > self._sweep_at:
            self._sweep()
        task = self._find(thread)
        group = task.group
        if group.attempt:
            succeeded = group.attempt.has_succeeded(task)
            if succeeded or group.attempt.thread == thread:
                self._decide(group, succeeded)
        elif task.memory < 0:
            task.open_memory()
        if not group.attempt and (not group.is_fork or group.leader != thread):
            self.steady[thread] = task
        return task

    def attempt(self, task: Task, attempt: Attempt) -> None:
        group = task.group
        if group.attempt:
            raise Doubt("two threads called exec at once")
        self._meet_children(task)
        group.attempt = attempt
        self.steady.pop(task.id, None)
        self.steady.pop(group.leader, None)  # a thread that calls exec takes the leader's id

    def leave(self, task: Task, exit_code: int | None) -> None:
        """`exit_code` is None if only a thread other than the leader ends."""
        self.steady.pop(task.id, None)
        if exit_code is None:
            return
        self._meet_children(task)
        if not task.group.is_fork:
            task.group.program.exit_code = exit_code

    def close(self) -> None:
        """Ends the step."""
        tasks = list(self._all.values())
        for task in tasks:
            task.close()
        for task in tasks:
            self._bury(task)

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
                task.group = Group(thread, self._program_of(parent))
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
            if task.group.attempt and task.group.attempt.has_succeeded(task):
                self._decide(task.group, True)
        except (FileNotFoundError, ProcessLookupError):
            return self._root
        return task.group.program

    def _meet_children(self, task: Task) -> None:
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

    def _decide(self, group: Group, succeeded: bool) -> None:
        attempt, group.attempt = group.attempt, None
        assert attempt
        old, new = group.program, attempt.program
        if not succeeded:
            old.absorb(new)
            return
        if attempt.doubt:
            raise Doubt(attempt.doubt)
        if old.launchers and not group.is_fork:
            new.absorb(old)
            new.parent, new.launchers = None, old.launchers - 1
            self._record.programs.remove(old)
            self._root = new
        self._record.programs.add(new)
        group.program, group.is_fork = new, False

    def _sweep(self) -> None:
        for task in [task for task in self._all.values() if not task.exists()]:
            self._drop(task)
        self._sweep_at = 32 + 2 * len(self._all)

    def _drop(self, task: Task) -> None:
        del self._all[task.id]
        self.steady.pop(task.id, None)
        task.close()
        self._bury(task)

    def _bury(self, task: Task) -> None:
        """Decides the exec of a process that was killed before it made another call."""
        if task.group.attempt and task.id == task.group.leader:
            self._decide(task.group, task.group.attempt.likely)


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
