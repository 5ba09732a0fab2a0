"""Tells apart what Steps write to one pipe, by giving each a pipe of its own and passing that on.

Nothing here blocks. While a real pipe is full, the pipes that lead to it are not read, so their
writers wait as they would have.
"""

import fcntl
import os
import select
from collections.abc import Callable
from time import monotonic_ns

from blake3 import blake3

from cachesvc.sandbox.steps.states import LOG
from cachesvc.sandbox.steps.step import RunningStep

Piece = tuple[int, int, bytes]  # the number of the Step that wrote it, when, and what

_PIPE_BYTES = 1 << 16  # the default capacity of a pipe, given in pipe(7)
_LARGEST_PIPE_BYTES = 1 << 20  # the default of /proc/sys/fs/pipe-max-size
MOST_BYTES = 16 << 20  # remembered of one stream: the default limit of a whole log


class Outlet:
    """A real destination. With no descriptor, what it is given goes nowhere."""

    def __init__(self, name: str, descriptor: int, pieces: list[Piece] | None) -> None:
        self.name, self.descriptor, self.pieces = name, descriptor, pieces
        self.size = 0
        self.pending = bytearray()
        self.taps: set[Tap] = set()  # those still open that lead here
        self.waiting: list[Callable[[], None]] = []  # until nothing is pending
        self.stays_open = self.is_broken = self.is_enlarged = False
        self.lookout = -1  # a copy of the descriptor, on which the reader's end shows


class Tap:
    """What one Step writes to one destination, with all that its descendants write there."""

    def __init__(self, step: RunningStep | None, outer: "Tap | None", outlet: Outlet) -> None:
        self.step, self.outer, self.outlet = step, outer, outlet
        self.depth: int = outer.depth + 1 if outer else 0
        self.reader, self.name = -1, ""
        self.chunks: list[bytes] = []
        self.size = 0

    def digest(self) -> str:
        """Empty if it was too much to remember."""
        return blake3(b"".join(self.chunks)).hexdigest() if self.size <= MOST_BYTES else ""


class Pipes:
    def __init__(self, owner: tuple[int, int] | None) -> None:
        self.events = select.epoll()
        self.log_pieces: list[Piece] = []
        self._owner = owner
        self._handlers: dict[int, Callable[[], None]] = {}
        self._taps: dict[int, Tap] = {}  # by reader
        self._by_name: dict[str, Tap | Outlet] = {}  # as /proc shows a descriptor of it
        self.log = Outlet(LOG, open_to_write("/proc/self/fd/2"), self.log_pieces)
        self.log.stays_open = True
        self._by_name[os.readlink("/proc/self/fd/2")] = self.log

    def watch(self, descriptor: int, handler: Callable[[], None]) -> None:
        self._handlers[descriptor] = handler
        self.events.register(descriptor, select.EPOLLIN)

    def forget(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self.events.unregister(descriptor)

    def known(self, name: str) -> Tap | Outlet | None:
        return self._by_name.get(name)

    def is_relayed(self, name: str) -> bool:
        return isinstance(self._by_name.get(name), Tap) or self._by_name.get(name) is self.log

    def add(self, name: str, outlet: Outlet) -> None:
        self._by_name[name] = outlet
        if name.startswith("pipe:"):  # a writer such as `tail -f` polls for the reader's end
            outlet.lookout = os.dup(outlet.descriptor)
            self._handlers[outlet.lookout] = lambda: self._look_out(outlet)
            self.events.register(outlet.lookout, 0)

    def open_outlets(self) -> list[Outlet]:
        return [tap.outlet for tap in self._taps.values()]

    def tap(self, step: RunningStep | None, into: Tap | Outlet) -> Tap:
        """It has no pipe yet: see `pipe_for` and `write`."""
        return Tap(step, into, into.outlet) if isinstance(into, Tap) else Tap(step, None, into)

    def pipe_for(self, tap: Tap) -> int:
        """Gives the end to write to, which the caller closes."""
        tap.reader, writer = os.pipe2(os.O_CLOEXEC)
        os.set_blocking(tap.reader, False)
        if self._owner:
            os.fchown(writer, *self._owner)  # or the build could not open /dev/stdout
        tap.name = f"pipe:[{os.fstat(writer).st_ino}]"
        self._taps[tap.reader] = self._by_name[tap.name] = tap
        tap.outlet.taps.add(tap)
        if not tap.outlet.pending:
            self.events.register(tap.reader, select.EPOLLIN)
        return writer

    def pump(self) -> None:
        """Passes on all that is ready. What a child wrote came before what its parent did next."""
        ready = [descriptor for descriptor, _ in self.events.poll(0)]
        taps = [self._taps[each] for each in ready if each in self._taps]
        if len(taps) > 1:
            taps.sort(key=lambda tap: -tap.depth)
        for tap in taps:
            self.drain(tap)
        for descriptor in ready:
            if handler := self._handlers.get(descriptor):
                handler()

    def drain(self, tap: Tap | None) -> None:
        if tap is None or tap.reader < 0:
            return
        try:
            data = os.read(tap.reader, _PIPE_BYTES)
            if len(data) == _PIPE_BYTES:  # its writer may have enlarged it
                self.write(tap, data)
                data = os.read(tap.reader, _LARGEST_PIPE_BYTES) if tap.reader >= 0 else b""
        except BlockingIOError:
            return
        if data:
            self.write(tap, data)
        else:
            self._close(tap)

    def write(self, tap: Tap, data: bytes) -> None:
        each: Tap | None = tap
        while each:
            each.size += len(data)
            if each.size <= MOST_BYTES:
                each.chunks.append(data)
            each = each.outer
        outlet = tap.outlet
        outlet.size += len(data)
        if outlet.pieces is not None and outlet.size <= MOST_BYTES:
            outlet.pieces.append((tap.step.number if tap.step else -1, monotonic_ns(), data))
        self.send(outlet, data)

    def send(self, outlet: Outlet, data: bytes) -> None:
        if outlet.descriptor < 0:
            return
        if outlet.pending:
            outlet.pending += data
            return
        rest = self._written(outlet, data)
        if rest and outlet.lookout >= 0 and not outlet.is_enlarged:
            outlet.is_enlarged = True
            _enlarge(outlet.descriptor)
            rest = self._written(outlet, rest)
        if rest:
            outlet.pending += rest
            for tap in outlet.taps:
                self.events.unregister(tap.reader)
            self._handlers[outlet.descriptor] = lambda: self._resume(outlet)
            self.events.register(outlet.descriptor, select.EPOLLOUT)

    def when_sent(self, outlets: list[Outlet], then: Callable[[], None]) -> None:
        full = next((each for each in outlets if each.pending), None)
        if full:
            full.waiting.append(lambda: self.when_sent(outlets, then))
        else:
            then()

    def release(self, outlet: Outlet) -> None:
        """Closes it unless something may still come, so that its reader sees the end."""
        if not (outlet.taps or outlet.pending or outlet.stays_open):
            self._shut(outlet)

    def close_all(self) -> None:
        """For the end of a container, when no writer is left."""
        for tap in sorted(self._taps.values(), key=lambda tap: -tap.depth):
            self.drain(tap)
            self._close(tap)

    def _resume(self, outlet: Outlet) -> None:
        rest = self._written(outlet, bytes(outlet.pending[:_LARGEST_PIPE_BYTES]), resuming=True)
        if outlet.descriptor >= 0:
            del outlet.pending[: min(len(outlet.pending), _LARGEST_PIPE_BYTES) - len(rest)]
            if outlet.pending:
                return
            self._unpause(outlet)
        waiting, outlet.waiting = outlet.waiting, []
        for then in waiting:
            then()
        self.release(outlet)

    def _unpause(self, outlet: Outlet) -> None:
        self.forget(outlet.descriptor)
        outlet.pending.clear()
        for tap in outlet.taps:
            self.events.register(tap.reader, select.EPOLLIN)

    def _written(self, outlet: Outlet, data: bytes, *, resuming: bool = False) -> bytes:
        """Gives what did not fit."""
        try:
            return data[os.write(outlet.descriptor, data) :]
        except BlockingIOError:
            return data
        except OSError:
            self._break(outlet, is_paused=resuming)
            return b""

    def _look_out(self, outlet: Outlet) -> None:
        gone = select.poll()  # the event may have been for an earlier descriptor of that number
        gone.register(outlet.lookout, 0)
        if gone.poll(0) and not outlet.pending:  # or else `_resume` finds out
            self._break(outlet, is_paused=False)

    def _break(self, outlet: Outlet, *, is_paused: bool) -> None:
        """Its reader has gone, and the writers are to learn that."""
        outlet.is_broken = True
        if is_paused:
            self._unpause(outlet)
        self._shut(outlet)
        for tap in list(outlet.taps):
            self._close(tap)

    def _close(self, tap: Tap) -> None:
        if tap.reader >= 0:
            if not tap.outlet.pending:
                self.events.unregister(tap.reader)
            del self._taps[tap.reader], self._by_name[tap.name]
            os.close(tap.reader)
            tap.reader = -1
            tap.outlet.taps.discard(tap)
            self.release(tap.outlet)

    def _shut(self, outlet: Outlet) -> None:
        if outlet.descriptor >= 0:
            os.close(outlet.descriptor)
            outlet.descriptor = -1
            if outlet.lookout >= 0:
                self.forget(outlet.lookout)
                os.close(outlet.lookout)
            self._by_name.pop(outlet.name.rpartition("#")[0], None)


def _enlarge(pipe: int) -> None:
    """What fits as its writer sent it must fit as relayed, in chunks that may half fill a page."""
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2 * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
    except OSError:
        return  # it is as large as this user may make it


def open_to_write(path: str) -> int:
    """A description of our own, so that it may be non-blocking whatever the build's is."""
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_CLOEXEC)
