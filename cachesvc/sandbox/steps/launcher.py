"""Runs single Steps in a container that stays up, for a Patch.

The job's command is a shell with several lanes. Each reads its next command from a path that does
not exist: the supervisor holds that call until there is one, and answers with a made-up file.
"""

import fcntl
import os

from cachesvc.sandbox.steps.files import Files, open_beneath
from cachesvc.sandbox.steps.pipes import Outlet, Pipes
from cachesvc.sandbox.steps.states import LOG
from cachesvc.sandbox.steps.step import Exec
from cachesvc.sandbox.steps.waiting import Waiting

NEXT = b"/dev/cachesvc/next"  # under /dev, so that the preloaded library leaves the call alone
_ENV = b"/usr/bin/env\0-i\0-u\0"  # the name to unset tells which launch an exec belongs to


def command(lanes: int) -> tuple[str, ...]:
    lane = f"while . {NEXT.decode()}; do :; done"
    return "/bin/sh", "-c", " | ".join([lane] * lanes)  # after "&", a lane would ignore SIGINT


class Launcher:
    def __init__(self, files: Files, pipes: Pipes) -> None:
        self._files, self._pipes = files, pipes
        self._launches: list[Exec] = []
        self._next = self._width = 0
        self._idle: list[Waiting] = []
        self._busy: set[int] = set()  # lanes, by thread
        self._is_over = False
        self.in_wave = False

    def start(self, launches: list[Exec], width: int) -> None:
        self._launches, self._next, self._width, self.in_wave = launches, 0, width, True
        self._dispatch()

    def end(self) -> None:
        self._is_over = True
        self._dispatch()

    def lane_asks(self, waiting: Waiting) -> bool:
        """Returns whether that was the end of the wave."""
        self._busy.discard(waiting.thread)
        self._idle.append(waiting)
        self._dispatch()
        if self.in_wave and not self._busy:
            self.in_wave = False
            return True
        return False

    def launch_of(self, argv: bytes) -> int | None:
        """The number of the launch that a program with these words is about to exec."""
        number = argv[len(_ENV) :].partition(b"\0")[0]
        return int(number) if argv.startswith(_ENV) and number.isdigit() else None

    def give_descriptors(self, number: int, waiting: Waiting) -> None:
        """Gives the process what the launch's Step inherited when it was recorded."""
        for numbers, kind, name, start in self._launches[number][6]:
            if kind == "null":
                descriptor = os.open(os.devnull, os.O_RDWR)
            elif kind == "pipe":
                pieces = self._pipes.log_pieces if name == LOG else None
                descriptor = self._pipes.pipe_for(self._pipes.tap(None, Outlet(name, -1, pieces)))
            elif name:
                flags = os.O_RDONLY if kind == "in" else os.O_WRONLY
                descriptor = _open_as_seen(waiting, self._files.name_as_seen(name), flags)
            else:
                descriptor = self._files.scratch_file(start)
            try:
                if kind == "append":
                    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
                if start:
                    os.lseek(descriptor, start, os.SEEK_SET)
                for each in numbers:
                    waiting.give(descriptor, each)
            finally:
                os.close(descriptor)

    def _dispatch(self) -> None:
        while self._idle and (self._is_over or self._has_work()):
            waiting = self._idle.pop()
            script = (
                b"exit 0\n" if self._is_over else _script(self._next, self._launches[self._next])
            )
            file = os.memfd_create("launch")
            try:
                os.pwrite(file, script, 0)
                waiting.succeed(waiting.give(file))
            except OSError:
                continue  # a signal has interrupted the call, and it will be made again
            finally:
                os.close(file)
            self._busy.add(waiting.thread)
            self._next += 1

    def _has_work(self) -> bool:
        return self._next < len(self._launches) and len(self._busy) < self._width


def _open_as_seen(waiting: Waiting, path: str, flags: int) -> int:
    """Through the container's own mounts, so that /proc shows the container's path for it."""
    root = os.open(f"/proc/{waiting.thread}/root", os.O_PATH | os.O_DIRECTORY)
    try:
        descriptor = open_beneath(root, path[1:], flags | os.O_NONBLOCK)
    finally:
        os.close(root)
    os.set_blocking(descriptor, True)
    return descriptor


def _script(number: int, launch: Exec) -> bytes:
    _, argv, environment, folder, umask, settings, _ = launch
    words = _quoted(_ENV + b"%d\0--\0" % number + environment + argv)
    here = _quoted(os.fsencode(folder) + b"\0")
    opened = b"</dev/null >/dev/null 2>&1"
    ignored = settings.partition(";")[0].encode()
    trap = b"trap '' %b; " % ignored if ignored else b""
    return b"(%bcd -P %b && umask %o && exec %b) %b\n:\n" % (trap, here, umask, words, opened)


def _quoted(words: bytes) -> bytes:
    """For words that each end with NUL."""
    return b"'%b'" % words[:-1].replace(b"'", b"'\\''").replace(b"\0", b"' '")
