"""Turns each traced call of one step into marks on the Record."""

import os
import struct
from stat import S_ISREG

from cachesvc.sandbox.tracing import effects, programs, tokens
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MISSING, READ, STAT
from cachesvc.sandbox.tracing.follower import Call, Follower
from cachesvc.sandbox.tracing.paths import ABSENT, NAMELESS, READ_ONLY, WRITABLE, Found, View
from cachesvc.sandbox.tracing.preload.logs import Logs
from cachesvc.sandbox.tracing.preload.offers import Library, Offers
from cachesvc.sandbox.tracing.record import IncompleteTrace, Program, Record
from cachesvc.sandbox.tracing.syscalls import (
    AT_FOLLOW,
    CLONE_NEWNS,
    CWD,
    FOLLOW,
    INT,
    NAME,
    NO,
    NOFOLLOW,
    PATH_MAX,
)
from cachesvc.sandbox.tracing.tasks import ADDRESS, PendingExec, Task, Tasks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cachesvc.sandbox.tracing.syscalls import Effect

CallShape = tuple["Effect", int, int, int, int]  # a row of syscalls.ONE_PATH, less its numbers
# What an exec runs: the program, the ELF file that the kernel maps, and that one's PT_INTERP.
_Image = tuple[bytes, bytes, bytes]

_RESOLVE_IN_ROOT = 0x10  # linux/openat2.h
_SA_RESTART = 0x10000000  # asm-generic/signal-defs.h
_AF_UNIX = b"\1\0"
_SOCKADDR_UN_BYTES = 110  # the size of struct sockaddr_un, in linux/un.h
_MOST_INTERPRETERS = 7  # exec_binprm in fs/exec.c allows a chain of six files; then the ELF loader
# A choice, to bound memory. A larger response file is taken to ask for the native CPU.
_MOST_RESPONSE_BYTES = 64 << 20
_FIRST_ON_PATH = b"/usr/local/sbin/"  # of spec.SYSTEM_PATH, so a search for a program passes it
_NOWHERE = (b"/proc", NAMELESS)


class Calls:
    """The public methods below `one_path` have the names and arguments of system calls.

    One that returns True has left the reply to the Follower.
    """

    def __init__(
        self,
        record: Record,
        view: View,
        tasks: Tasks,
        machine: str,
        library: Library | None,
        listener: int,
        follower: Follower,
    ) -> None:
        self._record, self._view, self._tasks, self._machine = record, view, tasks, machine
        self.logs = Logs(self._note_logged, view.shortcuts())
        self.offers = Offers(library, view, self.logs, machine, listener)
        self._follower = follower
        self.call: Call = (listener, b"", 0)  # the current one, for the methods of system calls
        self._interpreters: dict[bytes, bytes | None] = {}  # of read-only programs
        self._scripts: set[bytes] = set()  # the programs that were one when last read
        self._images: dict[bytes, _Image] = {}  # by the token of a stable exec
        self._is_stable = False  # whether the current call would give the same at any time
        self._marks: list[tuple[bytes, int]] = []  # its marks outside, until `_settle`

    def drain(self) -> None:
        """Notes all that has been logged, as earlier than the current call."""
        self.logs.drain()
        self._record.clock += 1

    def _note_logged(self, program: Program, logged: list[bytes]) -> None:
        for token in self._record.note_defined(program, logged):
            if token[1:2] != b"/" or token[0] not in tokens.MEANINGS:
                raise IncompleteTrace("a program damaged the tracer's log")
            self.look(None, program, CWD, token)

    def look(self, task: Task | None, program: Program, folder: int, token: bytes) -> None:
        """Takes a call that changes nothing. Given a task, the token's path may be relative."""
        reads, shows_size, last_link = tokens.MEANINGS[token[0]]
        self._begin(token[1:2] == b"/")
        path, mode = self._find(task, program, folder, token[1:], last_link)
        flags = effects.of("open" if reads else "look", mode, os.O_RDONLY)
        self._note(program, path, mode, flags, shows_size)
        self._settle(program, token)

    def one_path(
        self, task: Task, shape: CallShape, kind: bytes, raw: bytes, arguments: tuple[int, ...]
    ) -> None:
        """`kind` is that of the call's token, if it has one."""
        effect, folder_at, _, options_at, last_link = shape
        folder = CWD if folder_at == NO else arguments[folder_at]
        if not raw and (folder_at == NO or effect not in ("modify", "list")):
            return
        program = task.group.program
        if kind:
            self.look(task, program, folder, kind + raw)
            return
        options = 0 if options_at == NO else arguments[options_at]
        if effect == "open":
            last_link = last_link_of_open(options)
        elif options & tokens.AT_NOFOLLOW and last_link == FOLLOW:
            last_link = NOFOLLOW
        if effect != "list":
            self.drain()
        self._begin(False)
        path, mode = self._find(task, program, folder, raw, last_link)
        self._note(program, path, mode, effects.of(effect, mode, options), effect == "open")
        self._settle(program)

    def openat2(self, task: Task, folder: int, address: int, how: int, *_: int) -> None:
        options, _mode, resolve = struct.unpack("QQQ", task.read(how, 24))
        raw, program, top = task.text(address), task.group.program, b""
        if resolve & _RESOLVE_IN_ROOT:
            top = self._descriptor_path(task, folder).rstrip(b"/")
        self.drain()
        self._begin(False)
        path, mode = self._find(task, program, folder, raw, last_link_of_open(options), top)
        self._note(program, path, mode, effects.of("open", mode, options), True)
        self._settle(program)

    def link(self, task: Task, old: int, new: int, *_: int) -> None:
        self.linkat(task, CWD, old, CWD, new, 0)

    def linkat(self, task: Task, *arguments: int) -> None:
        last_link = FOLLOW if arguments[4] & AT_FOLLOW else NOFOLLOW
        old, new = self._find_both(task, arguments, last_link)
        self._note_both(task, old, new, effects.link(old[1], new[1]))

    def rename(self, task: Task, old: int, new: int, *_: int) -> None:
        self.renameat2(task, CWD, old, CWD, new, 0)

    def renameat(self, task: Task, *arguments: int) -> None:
        self.renameat2(task, *arguments[:4], 0)

    def renameat2(self, task: Task, *arguments: int) -> None:
        old, new = self._find_both(task, arguments, NAME)
        self._note_both(task, old, new, effects.rename(old[1], new[1], arguments[4]))

    def bind(self, task: Task, _socket: int, address: int, size: int, *_: int) -> None:
        self._socket(task, address, size, ("make", NO, 0, NO, NAME), b"")

    def connect(self, task: Task, _socket: int, address: int, size: int, *_: int) -> None:
        self._socket(task, address, size, ("look", NO, 0, NO, FOLLOW), tokens.PRESENCE)

    def kill(self, task: Task, *_: int) -> None:
        self._follower.left_trace(task.group.program, "it sent a signal")

    rt_sigqueueinfo = pidfd_send_signal = kill

    def clone3(self, task: Task, address: int, *_: int) -> None:
        if address and struct.unpack("Q", task.read(address, 8))[0] & CLONE_NEWNS:
            raise IncompleteTrace("the build made a mount namespace")

    def exit(self, task: Task, code: int, *_: int) -> bool:
        if task.id != task.group.leader:
            self._tasks.leave(task, None)
            return False
        is_alone = task.status(b"Threads")[0] == [b"1"]
        return self._leave(task, code & 255, is_alone)

    def exit_group(self, task: Task, code: int, *_: int) -> bool:
        return self._leave(task, code & 255, True)

    def _leave(self, task: Task, code: int, is_whole: bool) -> bool:
        group = task.group
        if not group.is_fork:
            self.logs.close(group.program)
        self.drain()
        self._tasks.leave(task, code)
        is_held = self._follower.exits(self.call, group, code if is_whole else None)
        if not group.is_fork:
            self._record.forget_tokens(group.program)
        return is_held

    def rt_sigaction(self, task: Task, _signal: int, action: int, *_: int) -> None:
        restart_after_signal(task, action)

    def execve(self, task: Task, address: int, argv: int, environment: int, *_: int) -> bool:
        return self.execveat(task, CWD, address, argv, environment, 0)

    def execveat(self, task: Task, *arguments: int) -> bool:
        folder, address, argv, environment, options = arguments[:5]
        caller, raw = task.group.program, task.text(address)
        self.drain()
        new = Program(caller, caller.step, self._record.clock)
        last_link = NOFOLLOW if options & tokens.AT_NOFOLLOW else FOLLOW
        token = tokens.EXEC + raw if last_link == FOLLOW else b""
        image, untraceable = self._images.get(token), None
        if image:
            self._record.note_token(new, token)
        else:
            self._begin(raw[:1] == b"/")
            path, mode = self._find(task, new, folder, raw, last_link)
            if not (_is_file(mode) and mode & 0o111):
                self._fail_exec(task, new, path, mode)
                return False
            image, untraceable = self._load(task, new, path, mode)
            if self._settle(new, token) and not untraceable:
                self._images[token] = image
        new.path = image[0]
        self._describe(task, new, task.words(argv), task.words(environment))
        if not task.group.is_fork:
            self.logs.close(caller)
        self.offers.consider(new, image[1], image[2])
        self._tasks.begin_exec(task, PendingExec(new, task, True, untraceable))

        def read(path: bytes) -> None:
            self.look(None, new, CWD, tokens.READ + path)

        return self._follower.executes(self.call, task, new, (raw, image[1]), read)

    def _fail_exec(self, task: Task, new: Program, path: bytes, mode: int) -> None:
        """Takes an exec of what is no program. Unless that is for good, it might still succeed."""
        new.path = path
        self._note(new, path, mode, effects.look(mode))
        if self._is_stable:
            self._settle(task.group.program)
            return
        self._settle(new)
        self._follower.failed_to_execute(task.group, new)
        untraceable = "a program was run from a file that has no path"
        self._tasks.begin_exec(task, PendingExec(new, task, mode == NAMELESS, untraceable))

    def _load(self, task: Task, by: Program, first: bytes, mode: int) -> tuple[_Image, str | None]:
        """Reads a program and its interpreters. Also says why running it would end the trace."""
        path, elf, loader = first, b"", b""
        for _ in range(_MOST_INTERPRETERS):
            self._note(by, path, mode, READ if _is_file(mode) else effects.look(mode))
            raw = self._interpreter(path) if _is_file(mode) else None
            if raw is None:
                break
            if not raw:
                # A script's interpreter may be static, and is then itself what the kernel maps.
                return ((first, path, b"") if elf in self._scripts else (first, elf, loader)), None
            elf, loader = path, raw
            path, mode = self._find(task, by, CWD, raw, FOLLOW)
        return (first, b"", b""), f"{os.fsdecode(first)!r} is unreadable, or made for another ABI"

    def _interpreter(self, path: bytes) -> bytes | None:
        if path in self._interpreters:
            return self._interpreters[path]
        try:
            file = self._view.open(path)
        except (PermissionError, FileNotFoundError):
            return None
        try:
            raw = programs.interpreter(file, self._machine)
            (self._scripts.add if programs.is_script(file) else self._scripts.discard)(path)
        finally:
            os.close(file)
        if self._view.area(path)[1] == READ_ONLY:
            self._interpreters[path] = raw
        return raw

    def _describe(
        self, task: Task, program: Program, words: list[bytes], variables: list[bytes]
    ) -> None:
        program.environment = self._record.intern(b"\0".join([*variables, b""]))
        program.argv = b"\0".join([*words, b""])
        self._record.count_bytes(program.argv)
        program.cwd = task.read_link(b"cwd")
        program.native = self._asks_for_native(task, program, words)
        self._record.native |= program.native

    def _asks_for_native(self, task: Task, program: Program, words: list[bytes]) -> bool:
        if programs.asks_for_native(program.argv):
            return True
        waiting, seen = programs.response_files(words), set()
        while waiting:
            path, mode = self._view.walk(task, program.cwd, waiting.pop(), FOLLOW)
            if path in seen or not _is_file(mode):
                continue
            seen.add(path)
            with open(self._view.open(path), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                text = file.read(min(size, _MOST_RESPONSE_BYTES))
            if size > _MOST_RESPONSE_BYTES or programs.asks_for_native(text):
                return True
            waiting += programs.response_files(text.translate(None, b"\"'\0").split())
        return False

    def _socket(self, task: Task, address: int, size: int, shape: CallShape, kind: bytes) -> None:
        if address and size & INT > 2:
            name = task.read(address, min(size & INT, _SOCKADDR_UN_BYTES))
            if not name.startswith(_AF_UNIX) or name[2:3] == b"\0":  # else its path is traced
                self._follower.left_trace(task.group.program, "it used a socket")
            if name.startswith(_AF_UNIX):
                self.one_path(task, shape, kind, name[2:].partition(b"\0")[0], ())

    def _find_both(
        self, task: Task, arguments: tuple[int, ...], last_link: int
    ) -> tuple[Found, Found]:
        program = task.group.program
        self.drain()
        self._begin(False)
        old = self._find(task, program, arguments[0], task.text(arguments[1]), last_link)
        return old, self._find(task, program, arguments[2], task.text(arguments[3]), NAME)

    def _note_both(self, task: Task, old: Found, new: Found, flags: tuple[int, int]) -> None:
        if old[1] != NAMELESS and self._view.area(old[0]) != self._view.area(new[0]):
            flags = effects.look(old[1]), effects.look(new[1])  # EXDEV
        self._note(task.group.program, *old, flags[0])
        self._note(task.group.program, *new, flags[1])
        self._settle(task.group.program)

    def _descriptor_path(self, task: Task, folder: int) -> bytes:
        folder &= INT
        return task.read_link(b"cwd" if folder == CWD else b"fd/%d" % folder)

    def _find(
        self,
        task: Task | None,
        by: Program,
        folder: int,
        raw: bytes,
        last_link: int,
        top: bytes = b"",
    ) -> Found:
        """Resolves a path, and notes what lay on the way. An empty one means the descriptor."""
        view, start = self._view, b""
        if len(raw) >= PATH_MAX:
            return _NOWHERE
        if raw[:1] != b"/":
            assert task
            self._is_stable = False
            start = self._descriptor_path(task, folder)
            if start[:1] != b"/":
                return _NOWHERE
            if view.is_nameless(start):
                if b".." in raw.split(b"/"):
                    raise IncompleteTrace("a path led out of a folder that had been removed")
                return _NOWHERE
            if not raw:
                return start, view.mode(start)
        found = view.walk(task, start, raw, last_link, top)
        self._is_stable &= view.is_stable
        for path, mode in view.traversed:
            self._note(by, path, mode, STAT)
        return found

    def _begin(self, may_be_stable: bool) -> None:
        self._is_stable, self._marks = may_be_stable, []

    def _note(
        self, program: Program, path: bytes, mode: int, flags: int, shows_size: bool = False
    ) -> None:
        kind, path = self._view.area(path)[1], self._view.usual_name(path)
        if kind == WRITABLE:
            self._is_stable = False
            self._record.note_access(program, path, flags)
            self._follower.marked(program, path, flags, mode, shows_size)
        elif kind == READ_ONLY:
            if flags & CHANGES:  # EROFS
                flags = MISSING if mode == ABSENT else STAT
            self._marks.append((path, flags))
            if flags & MISSING and path.startswith(_FIRST_ON_PATH):
                self._follower.missed(path)
        elif path.startswith(b"/dev/shm/") and (mode > 0 or flags & CHANGES):
            self._follower.left_trace(program, "it used shared memory")
        elif path == b"/proc" and flags & LIST:
            self._follower.left_trace(program, "it listed the processes")

    def _settle(self, program: Program, token: bytes = b"") -> bool:
        """Notes the current call's marks outside. Returns whether its token now stands for them."""
        if token and self._is_stable:
            self._record.define(token, tuple(self._marks))
            self._record.note_token(program, token)
            return True
        for path, flags in self._marks:
            self._record.note_outside(program, path, flags)
        return False


def restart_after_signal(task: Task, action: int) -> None:
    """Adds SA_RESTART to a handler for SIGCHLD that is about to be installed.

    A signal can interrupt a call until the tracer has received it. Without the flag, a child that
    ends at that moment would make dash's `test -f` fail with EINTR, and so answer no.
    """
    if action:
        handler, options = struct.unpack("QQ", task.read(action, 16))
        if handler > 1 and not options & _SA_RESTART:
            os.pwrite(task.memory, struct.pack("Q", options | _SA_RESTART), (action & ADDRESS) + 8)


def last_link_of_open(options: int) -> int:
    exclusive = options & effects.EXCLUSIVE == effects.EXCLUSIVE and not options & os.O_PATH
    return NOFOLLOW if exclusive or options & os.O_NOFOLLOW else FOLLOW


def _is_file(mode: int) -> bool:
    return mode > 0 and S_ISREG(mode)
