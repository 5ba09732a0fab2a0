"""The logs that the library writes: one for each Program, shared by its forks and threads.

    log    = head tail closed lock ring fence  four 32-bit words, RING_BYTES and FENCE_BYTES
    record = token NUL                         see tokens.py; it may wrap around the ring's end
    fence  = (("+" | "-") path NUL)* NUL       under Landlock, where a call may be marked

A record is appended before its call is made, and is resolved only when it is drained. That finds
what the call found, because every log is drained before any call that changes a path goes on.

The build can write anything here. The size is sealed, no lock is ever taken, and a log that makes
no sense ends the trace.
"""

import fcntl
import mmap
import os

from cachesvc.sandbox.tracing.record import IncompleteTrace, Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

RING_BYTES = 1 << 16  # as in library.c. A choice: a compiler fills it a few times at most
FENCE_BYTES = 1 << 14  # likewise. A choice: room for hundreds of mounts
_HEAD, _TAIL, _CLOSED = range(3)
_HEADER_BYTES = 16
_WORD = 0xFFFFFFFF
_SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
# The logs of killed processes are closed when the table has doubled and grown by this many. A
# choice, as in tasks.py.
_SWEEP_SLACK = 32


class _Log:
    def __init__(self, process: int, fence: bytes) -> None:
        self.process = process
        self.tail = self.records = 0
        self.file = os.memfd_create("cachesvc-log", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.ftruncate(self.file, _HEADER_BYTES + RING_BYTES + FENCE_BYTES)
            if fence:
                os.pwrite(self.file, fence, _HEADER_BYTES + RING_BYTES)
            fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, _SEALS)
            # The mapping ends with this view, which is the only reference to it.
            self.header = memoryview(mmap.mmap(self.file, _HEADER_BYTES)).cast("I")
        except OSError:
            os.close(self.file)
            raise

    def take(self) -> list[bytes]:
        """Removes and returns the records.

        Python has no memory fence, but a read of the file has one. So the head is read after the
        closing, and the ring after the head.
        """
        head = int.from_bytes(os.pread(self.file, 4, 0), "little")
        size, start = head - self.tail & _WORD, self.tail % RING_BYTES
        if not size:
            return []
        data = os.pread(self.file, min(size, RING_BYTES - start), _HEADER_BYTES + start)
        if len(data) < size <= RING_BYTES:
            data += os.pread(self.file, size - len(data), _HEADER_BYTES)
        records = data.split(b"\0")
        if len(data) != size or records.pop():
            raise IncompleteTrace("a program damaged the tracer's log")
        self.header[_TAIL] = self.tail = head
        self.records += len(records)
        return records


class Logs:
    """The open logs of one step. `note` takes a Program and tokens that it logged."""

    def __init__(self, note: "Callable[[Program, list[bytes]], None]", fence: bytes = b"") -> None:
        self._note = note
        self._fence = fence if len(fence) < FENCE_BYTES else b"-\0"  # which is nowhere
        self._open: dict[Program, _Log] = {}
        self._sweep_at = _SWEEP_SLACK
        self._history: dict[bytes, tuple[int, int]] = {}  # by `_role`: closed logs, their records

    def history(self, program: Program) -> tuple[int, int]:
        """How many Programs like this one have had a log, and how many records they wrote."""
        return self._history.get(_role(program), (0, 0))

    def create(self, program: Program, process: int) -> int:
        """Returns a descriptor, which stays the log's own."""
        if len(self._open) > self._sweep_at:
            for other, log in list(self._open.items()):
                if not os.access(b"/proc/%d" % log.process, os.F_OK):
                    self.close(other)
            self._sweep_at = _SWEEP_SLACK + 2 * len(self._open)
        if program not in self._open:
            self._open[program] = _Log(process, self._fence)
        return self._open[program].file

    def drain(self) -> None:
        for program, log in self._open.items():
            if log.header[_HEAD] != log.tail:
                self._drain(program, log)

    def close(self, program: Program) -> None:
        """From now on, whatever is left of the Program notifies of each call."""
        if log := self._open.pop(program, None):
            log.header[_CLOSED] = 1
            try:
                self._drain(program, log)
            finally:
                os.close(log.file)
            runs, records = self.history(program)
            self._history[_role(program)] = runs + 1, records + log.records

    def close_all(self) -> None:
        for program in list(self._open):
            self.close(program)

    def discard(self) -> None:
        """Closes the logs unread, once the trace has been given up."""
        while self._open:
            log = self._open.popitem()[1]
            log.header[_CLOSED] = 1
            os.close(log.file)

    def _drain(self, program: Program, log: _Log) -> None:
        try:
            if records := log.take():
                self._note(program, records)
        except OSError as error:  # which the tracer would excuse if its caller had just died
            raise IncompleteTrace(f"a log cannot be read: {error}") from None


def _role(program: Program) -> bytes:
    """The program, and for a shell its script: `bash configure` is nothing like `bash -c :`."""
    if program.path.endswith(b"sh"):
        return b"\0".join([program.path, *program.argv.split(b"\0", 2)[1:2]])
    return program.path
