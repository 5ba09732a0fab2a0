"""One call that waits at the Gate, and the ways to answer it."""

import errno
import os
import struct

from cachesvc.sandbox.steps.waiting import Waiting
from cachesvc.sandbox.tracing import seccomp
from cachesvc.sandbox.tracing.tasks import Task

# Choices: room for a path, and for this many threads of one process to repeat a call at once.
_SLOT_BYTES, _SLOTS = 4608, 4
_CLEAR_BYTES = 16 << 10  # a choice: more than a signal's frame takes
_FIXED_PATH = "use a fixed path such as /tmp"


class Refused(OSError):
    """What a container would have allowed. The message says what the build tried to do."""


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Call:
    """Each method that replies returns True."""

    def __init__(self, listener: int, notification: bytes, known: Task | None) -> None:
        self._listener, self._id = listener, notification[:8]
        thread, self._number, _, *arguments = seccomp.NOTIFICATION.unpack(notification)
        self.arguments: tuple[int, ...] = tuple(arguments)
        self._waiting = Waiting(listener, notification, thread)
        self._task, self._is_borrowed = known, known is not None

    @property
    def task(self) -> Task:
        if self._task is None:
            self._task = Task(self._waiting.thread)
            self._task.open_memory()
            if not self._waiting.still_waits():  # its id may be another's by now
                raise failure(errno.ESRCH)
        return self._task

    def close(self) -> None:
        if self._task and not self._is_borrowed:
            self._task.close()

    def succeed(self, value: int) -> bool:
        self._waiting.succeed(value)
        return True

    def fail(self, code: int) -> bool:
        seccomp.reply(self._listener, self._id + struct.pack("=qiI", 0, -code, 0))
        return True

    def give(self, descriptor: int, flags: int) -> bool:
        """Returns the descriptor from the call, and closes it here."""
        try:
            given = seccomp.inject(self._listener, self._id, descriptor, flags & os.O_CLOEXEC)
            return given or self.fail(errno.EMFILE)
        finally:
            os.close(descriptor)

    def replace(self, number: int, descriptor: int) -> None:
        """Puts a descriptor in the place of one that the process has, and closes it here."""
        try:
            flags = int(self.task.file(f"fdinfo/{number}").split()[3], 8)
            os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
            self._waiting.give(descriptor, number, flags & os.O_CLOEXEC)
        finally:
            os.close(descriptor)

    def repeat(self, at: int, data: bytes, size_at: int | None = None) -> bool:
        """Has the thread make the call again, with the argument `at` pointing at other bytes.

        This is for what nobody can do in its place, such as chdir and exec. The argument's register
        stays changed, which a function may do.
        """
        address = self._slot()
        changes = {at: address} if size_at is None else {at: address, size_at: len(data)}
        return self._restart(address, data, changes)

    def execute_through(self, words: list[bytes]) -> bool:
        """Repeats an execve with these words in place of its first, as the kernel runs a script."""
        address, rest = self._slot(), self.task.pointers(self.arguments[1])[1:]
        place, starts = address + 8 * (len(words) + len(rest) + 1), []
        for word in words:
            starts.append(place)
            place += len(word) + 1
        table = b"".join(struct.pack("Q", each) for each in (*starts, *rest, 0))
        data = table + b"\0".join([*words, b""])
        return self._restart(address, data, {0: starts[0], 1: address})

    def _slot(self) -> int:
        """Room at the far end of the main stack."""
        with open(b"/proc/%d/maps" % self.task.id, "rb") as maps:
            bottom = next(int(x.partition(b"-")[0], 16) for x in maps if x.endswith(b" [stack]\n"))
        state = self.task.file("syscall").split()
        room = int(state[-2], 16) - bottom if len(state) > 2 else -1  # below the stack pointer
        if 0 <= room < _SLOTS * _SLOT_BYTES + _CLEAR_BYTES:
            raise Refused(errno.EACCES, _FIXED_PATH)
        return bottom + self.task.id % _SLOTS * _SLOT_BYTES

    def _restart(self, address: int, data: bytes, changes: dict[int, int]) -> bool:
        if len(data) > _SLOT_BYTES or not self._waiting.seize():
            raise Refused(errno.EACCES, _FIXED_PATH)
        os.pwrite(self.task.memory, data, address)
        self._waiting.restart_as(self._number, changes)
        return True
