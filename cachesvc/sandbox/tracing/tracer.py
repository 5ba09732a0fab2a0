"""Answers the notifications of each step of a job. Whatever goes wrong, the call goes on."""

import os
import resource
import select
from fcntl import ioctl
from stat import S_ISUID
from time import monotonic

from cachesvc.sandbox.tracing import fstats, seccomp, syscalls, tokens
from cachesvc.sandbox.tracing.calls import Calls, CallShape, restart_after_signal
from cachesvc.sandbox.tracing.follower import Follower
from cachesvc.sandbox.tracing.names import Names
from cachesvc.sandbox.tracing.paths import View
from cachesvc.sandbox.tracing.preload import offers
from cachesvc.sandbox.tracing.record import IncompleteTrace, Packed, Program, Record
from cachesvc.sandbox.tracing.seccomp import CONTINUE, RECEIVE
from cachesvc.sandbox.tracing.syscalls import NO
from cachesvc.sandbox.tracing.tasks import ADDRESS, SHORT_PATH_BYTES, Task, Tasks, UnreadableMemory

_BLANK = bytes(seccomp.NOTIFICATION.size)
_unpack = seccomp.NOTIFICATION.unpack
_X32 = 0x40000000  # __X32_SYSCALL_BIT of asm/unistd.h
# The flags that decide the kind of a call's token.
_FLAGS = tokens.WRITING | tokens.AT_NOFOLLOW | os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class Tracer:
    """For each step: `prepare`, fork, `install` in the child, `attach`, `serve`, `detach`."""

    def __init__(
        self,
        mounts: list[tuple[bytes, bool]],
        launches: list[tuple[int, int]],
        most_bytes: int,
        preload: bool,
        names: list[tuple[bytes, bytes]],
        follower: Follower | None,
    ) -> None:
        """A launch is the count of the launch shell's words, and of its execs."""
        self._mounts, self._launches, self._usual = mounts, launches, Names(names)
        self.refusals: set[str] = set()  # what the sandbox refused, and bubblewrap would not have
        self._guards: list[seccomp.Line] = []  # more lines for the filter
        self._kind = b""  # that of the latest call's token
        self._record = Record(most_bytes)
        self._follower = follower or Follower()
        self._follower.begin(self._record)
        self._preload = preload
        self._library: offers.Library | None = None
        self._untraced: str | None = None
        self._installer: seccomp.FilterInstaller | None = None
        self._refusal: IncompleteTrace | None = None  # counts only if the step then starts
        self._listener = -1
        self._step: tuple[View, Tasks, Calls] | None = None
        self._fast_path: dict[int, Task] = {}
        self._kinds: dict[tuple[int, int], bytes] = {}  # of tokens, by a call's number and flags
        self._open_files = resource.getrlimit(resource.RLIMIT_NOFILE)

    @staticmethod
    def get_ready() -> None:
        """Does ahead of a job what needs no job."""
        if os.uname().machine in syscalls.MACHINES:
            fstats.sites(os.uname().machine)

    def prepare(self, step: int, command: list[bytes]) -> None:
        self._installer = self._refusal = None
        if self._untraced:
            return
        try:
            self._load_tables(seccomp.machine())
            if os.stat(command[0]).st_mode & S_ISUID and os.geteuid():
                raise IncompleteTrace("bwrap is setuid, which a seccomp filter would disable")
            words, execs = self._launches[step]
            self._number, self._launch, self._execs = step, command[-words:], execs
            if self._preload and not self._library:
                self._library = offers.load_library(self._machine)
            sites = fstats.sites(self._machine) if self._preload else ()
            self._installer = seccomp.FilterInstaller(
                self._machine, bool(self._library), sites, self._guards
            )
            # Each thread of the build takes two descriptors here.
            resource.setrlimit(resource.RLIMIT_NOFILE, (self._open_files[1],) * 2)
        except Exception as error:
            self._give_up(error)

    def _load_tables(self, machine: str) -> None:
        numbers = syscalls.numbers(machine)
        self._machine, self._abi = machine, syscalls.MACHINES[machine][1]
        self._names = {number: name for name, number in numbers.items()}
        self._shapes: dict[int, CallShape] = {
            numbers[name]: row[2:] for name, row in syscalls.ONE_PATH.items() if name in numbers
        }

    def install(self) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, self._open_files)
        if self._installer:
            self._installer.install()

    def attach(self, poll: "select.poll") -> None:
        if self._installer:
            try:
                self._listener = self._installer.listener()
            except IncompleteTrace as error:
                self._refusal = error
            else:
                poll.register(self._listener, select.POLLIN)
                if self._follower.events >= 0:
                    poll.register(self._follower.events, select.POLLIN)

    def detach(self, poll: "select.poll", started: bool) -> None:
        if self._listener >= 0:
            poll.register(self._listener)  # it is already gone if it hung up
            poll.unregister(self._listener)
            os.close(self._listener)
        step, self._step, self._fast_path, self._listener = self._step, None, {}, -1
        if step:
            view, tasks, calls = step
            self._record.clock += 1
            for close in (calls.logs.close_all, tasks.close):
                try:
                    close()
                except IncompleteTrace as error:
                    self._give_up(error)
            calls.logs.discard()
            self._follower.container_ended()
            os.close(view.root)
        elif started:
            self._give_up(self._refusal or IncompleteTrace("the build's memory cannot be read"))

    def result(self) -> Packed | str:
        """The trace, or why there is none."""
        try:
            return self._untraced or self._record.pack()
        except Exception as error:
            return _reason(error)

    def serve(self, poll: "select.poll", until: float) -> list[tuple[int, int]]:
        """Answers calls until another descriptor is ready or the time has come, as poll would."""
        listener, wait, record_fast = self._listener, poll.poll, self._record_fast
        called = [(listener, select.POLLIN)]
        while True:
            left = until - monotonic()
            ready = wait(left * 1000 if left > 0 else 0)
            if ready != called or left <= 0:
                others = dict(ready)
                if others.pop(self._follower.events, 0):
                    self._follower.pump()
                if others.get(listener, 0) & select.POLLHUP:
                    poll.unregister(listener)
                if left <= 0 or not ready or (others and [*others.items()] != called):
                    return ready
                if not others:
                    continue
            try:
                notification = ioctl(listener, RECEIVE, _BLANK)
            except OSError:
                continue  # withdrawn by a signal
            try:
                if record_fast(notification):
                    continue
            except Exception as error:
                self._failed(notification, error)
            seccomp.reply(listener, notification[:8] + CONTINUE)

    def _failed(self, notification: bytes, error: Exception) -> None:
        if seccomp.still_waits(self._listener, notification) or _is_unrelated_to_exit(error):
            self._give_up(error)

    def _record_fast(self, notification: bytes) -> bool:
        """The short way, which most calls take: a known thread asks about one path.

        Like the methods that it calls, it returns whether the call has had its reply.
        """
        fields = _unpack(notification)
        self._record.clock += 1
        task, shape = self._fast_path.get(fields[0]), self._shapes.get(fields[1])
        if task and shape and fields[2] == self._abi and shape[2] != NO:
            try:
                data = os.pread(task.memory, SHORT_PATH_BYTES, fields[3 + shape[2]] & ADDRESS)
            except OSError:
                data = b""
            end = data.find(0)
            if end >= 0:
                if not end and shape[0] == "look":
                    return False  # an fstat
                return self._one_path(task, shape, data[:end], fields, notification)
        return self._record_any(fields, notification)

    def _one_path(
        self, task: Task, shape: CallShape, raw: bytes, fields: tuple[int, ...], notification: bytes
    ) -> bool:
        assert self._step
        calls, program = self._step[2], task.group.program
        if raw in offers.PATHS:
            opens = shape[0] == "open"
            if calls.offers.answer(notification[:8], task.id, program, raw, opens):
                return True
        elif raw[:14] == b"/dev/cachesvc/" and shape[0] == "open":
            return self._follower.opens((self._listener, notification, task.id), program, raw)
        key = fields[1], 0 if shape[3] == NO else fields[3 + shape[3]] & _FLAGS
        kind = self._kinds.get(key)
        if kind is None:
            kind = self._kinds[key] = tokens.kind_of(
                self._names[key[0]], shape[0], shape[4], key[1]
            )
        self._kind = kind
        if kind and (token := kind + raw) in self._record.tokens:
            self._record.note_token(program, token)
        else:
            calls.one_path(task, shape, kind, raw, fields[3:])
        return False

    def _record_any(self, fields: tuple[int, ...], notification: bytes) -> bool:
        thread, number, abi = fields[:3]
        name = self._names.get(number) if abi == self._abi else None
        if self._untraced or not self._step:
            return self._while_not_recording(name, fields, notification)
        _, tasks, calls = self._step
        if thread in tasks.container:
            return False
        if name is None or name in syscalls.UNTRACEABLE:
            raise IncompleteTrace(_untraceable(name, number, abi != self._abi))
        task = tasks.caller(thread)
        if shape := self._shapes.get(number):
            address = 0 if shape[2] == NO else fields[3 + shape[2]]
            raw = task.text(address) if address else b""
            return self._one_path(task, shape, raw, fields, notification)
        calls.call = self._listener, notification, thread
        return bool(getattr(calls, name)(task, *fields[3:]))

    def _while_not_recording(
        self, name: str | None, fields: tuple[int, ...], notification: bytes
    ) -> bool:
        """Handles a call made while bwrap sets up, or after the trace was given up."""
        if name == "exit_group":
            self._follower.pump()  # its text comes before whatever its parent does next
        opens = name in ("open", "openat")  # the loader makes the first before glibc 2.26
        promised = opens and self._step and fields[0] in self._step[2].offers.promised
        if not promised and name != ("rt_sigaction" if self._untraced else "execve"):
            return False
        task = Task(fields[0])
        try:
            task.open_memory()
            if promised:
                if self._step and task.text(fields[3 if name == "open" else 4]) == offers.LIBRARY:
                    return self._step[2].offers.give_library(notification[:8], task.id)
            elif self._untraced:
                restart_after_signal(task, fields[4])
            elif task.text(fields[3]) == self._launch[0] and task.words(fields[4]) == self._launch:
                self._begin(Task(fields[0]))
                return self._record_any(fields, notification)
        except (IncompleteTrace, PermissionError):
            if self._step:  # until then, bwrap's processes may be closed to us
                raise
        finally:
            task.close()
        return False

    def _begin(self, task: Task) -> None:
        """Starts to record, at the exec of the launch shell."""
        launcher = Program(None, self._number, self._record.clock)
        launcher.launch_execs_left = self._execs + 1
        view = self._view_for(task)
        tasks = Tasks(
            self._record, task, launcher, self._follower.forked, self._follower.failed_to_execute
        )
        calls = Calls(
            self._record, view, tasks, self._machine, self._library, self._listener, self._follower
        )
        self._step, self._fast_path = (view, tasks, calls), tasks.fast_path

    def _view_for(self, task: Task) -> View:
        root = os.open("root", os.O_PATH | os.O_DIRECTORY, dir_fd=task.folder)
        return View(root, task, self._mounts, self._usual)

    def _give_up(self, error: Exception) -> None:
        self._untraced = self._untraced or _reason(error)
        self._fast_path = {}
        self._follower.give_up()
        if self._step:
            self._step[2].logs.discard()


def _is_unrelated_to_exit(error: Exception) -> bool:
    """Whether an error may have another cause than the death of the thread that called."""
    return not isinstance(error, OSError | KeyError | UnreadableMemory)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, IncompleteTrace) else f"the tracer failed: {error!r}"


def _untraceable(name: str | None, number: int, foreign: bool) -> str:
    if foreign or (name is None and number & _X32):
        return "a program made a system call of another ABI"
    if name is None:
        return f"a program made system call {number}, which is newer than the tracer"
    if name in ("clone", "unshare"):
        return "the build made a mount namespace"
    return f"the build called {name}"
