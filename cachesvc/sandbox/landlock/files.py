"""The Gate's answers to calls that take a path.

Each method returns True if it has replied, and False to let the call go on to Landlock. An OSError
is the call's own.
"""

import errno
import os
import stat

from cachesvc.sandbox.landlock import kernel, stand_ins
from cachesvc.sandbox.landlock.call import Call, Refused, failure
from cachesvc.sandbox.landlock.stand_ins import Handle, StandIns
from cachesvc.sandbox.landlock.view import ELSEWHERE, SHOWN, FencedView
from cachesvc.sandbox.tracing import effects, syscalls, tokens
from cachesvc.sandbox.tracing.calls import last_link_of_open
from cachesvc.sandbox.tracing.flags import CHANGES, REMOVE, WRITE
from cachesvc.sandbox.tracing.paths import NAMELESS, REFUSED, VIRTUAL, WRITABLE, Found
from cachesvc.sandbox.tracing.syscalls import (
    AT_FOLLOW,
    CWD,
    FOLLOW,
    INT,
    NAME,
    NO,
    NOFOLLOW,
    PATH_MAX,
)

_UNNAMED = os.O_TMPFILE & ~os.O_DIRECTORY
ACCESS = ("access", "faccessat", "faccessat2")
_SCRIPT_HEAD = 256  # BINPRM_BUF_SIZE of linux/binfmts.h
_NOWHERE = (b"/proc", NAMELESS)


class Files:
    def __init__(self, view: FencedView, areas: list[bytes], machine: str, version: int) -> None:
        self._view, self._version, self._stand_ins = view, version, StandIns(machine)
        self._shared_memory = view.steady + b"/dev/shm/"
        # As mount points do, these stay where they are.
        self._pinned = {a[:n] for a in areas for n in range(len(a) + 1) if a[n : n + 1] in b"/"}

    def find(self, call: Call, folder: int, raw: bytes, last_link: int) -> Found:
        view, start = self._view, b""
        view.strayed = view.was_moved = False
        if raw[:1] != b"/":
            folder &= INT
            start = call.task.read_link(b"cwd" if folder == CWD else b"fd/%d" % folder)
            if start[:1] != b"/" or view.is_nameless(start):
                return _NOWHERE
        return view.walk(call.task, start, raw, last_link) if len(raw) < PATH_MAX else _NOWHERE

    def is_writable(self, path: bytes) -> bool:
        return self._view.area(path)[1] == WRITABLE or (path + b"/").startswith(self._shared_memory)

    def one_path(self, call: Call, name: str) -> bool:
        effect, folder_at, path_at, options_at, last_link = syscalls.ONE_PATH[name][2:]
        arguments, view = call.arguments, self._view
        folder = CWD if folder_at == NO else arguments[folder_at]
        options = 0 if options_at == NO else arguments[options_at]
        rest = arguments[max(folder_at, path_at) + 1 :]
        if effect == "create":
            effect, options, rest = "open", os.O_CREAT | os.O_WRONLY | os.O_TRUNC, (0, *rest)
        if effect == "open":
            last_link = last_link_of_open(options)
        elif options & tokens.AT_NOFOLLOW and last_link == FOLLOW:
            last_link = NOFOLLOW
        raw = call.task.text(arguments[path_at]) if path_at != NO and arguments[path_at] else b""
        modifies = effect in ("modify", "truncate")
        if not raw:
            if modifies and folder_at == NO:
                raise failure(errno.ENOENT)
            own = b"cwd" if folder & INT == CWD else b"fd/%d" % (folder & INT)
            place = b"/proc/%d/%b" % (call.task.id, own)
            return modifies and self._modify(call, name, (place, NAMELESS), rest)
        path, mode = self.find(call, folder, raw, last_link)
        if effect == "open" and path == b"/dev/ptmx":
            raise Refused(errno.ENOENT, "open a terminal")
        flags = effects.of(effect, mode, options)
        asks_to_write = name in ACCESS and rest[0] & os.W_OK
        if mode > 0 and (asks_to_write or (effect == "open" and options & _UNNAMED)):
            flags = WRITE
        if (flags == WRITE or modifies) and self._stands_for_own(path):
            path, view.was_moved = view.steady + path, True
        self._check(path, mode, flags, view.strayed or modifies)
        if modifies:
            return self._modify(call, name, (path, mode), rest)
        lists = effect == "open" and not options & (os.O_PATH | tokens.WRITING)
        is_own = view.was_moved and self._is_lent(path, mode)
        if effect == "open" and (is_own or (lists and path in view.passages)):
            return call.give(self._stand_ins.open(call.task, path, options, rest[1]), options)
        if is_own and name in stand_ins.PERFORMED:
            return call.succeed(self._stand_ins.perform(call.task, name, path, rest, arguments[0]))
        return view.was_moved and call.repeat(path_at, path + b"\0")

    def _stands_for_own(self, path: bytes) -> bool:
        """As the host's /tmp does, if the way to the store leads through it."""
        return path in self._view.passages and self._view.zone(path) == ELSEWHERE

    def _is_lent(self, path: bytes, mode: int) -> bool:
        """Whether it is the job's own, so that the supervisor's wider rights make no difference."""
        is_plain = mode == 0 or (mode > 0 and not stat.S_ISFIFO(mode))
        return is_plain and self._view.usual_name(path) != path

    def _check(self, path: bytes, mode: int, flags: int, is_ours_to_fail: bool) -> None:
        view = self._view
        if flags & CHANGES:
            is_device = view.area(path)[1] == VIRTUAL and view.zone(path) == SHOWN
            if not (self.is_writable(path) or is_device):
                raise failure(errno.EROFS)
            if flags & REMOVE and path in self._pinned:
                raise failure(errno.EBUSY)
        elif is_ours_to_fail and mode <= 0 and mode != NAMELESS:
            raise failure(errno.ENOTDIR if mode == REFUSED else errno.ENOENT)

    def _modify(self, call: Call, name: str, found: Found, rest: tuple[int, ...]) -> bool:
        if found == _NOWHERE:
            raise failure(errno.ENOENT)
        with Handle(found[0], is_descriptor=found[1] == NAMELESS) as file:
            if self._stands_for_own(file.path):
                return self._modify(call, name, (self._view.steady + file.path, stat.S_IFDIR), rest)
            if self.is_writable(file.path) or file.path.startswith((b"/memfd:", b"pipe:")):
                self._stand_ins.modify(call.task, name, file, rest)
            elif not ("time" in name and file.path == b"/dev/null"):
                raise failure(errno.EROFS)
        return call.succeed(0)

    def execute(self, call: Call, name: str) -> bool:
        """Comes before the tracer, which is to see only the exec that can work."""
        at = int(name == "execveat")
        raw = call.task.text(call.arguments[at])
        if not raw:
            return False
        path, mode = self.find(call, call.arguments[0] if at else CWD, raw, FOLLOW)
        was_moved = self._view.was_moved
        if not at and (words := self._moved_interpreter(call, path, mode)):
            return call.execute_through([*words, raw])
        return was_moved and mode > 0 and call.repeat(at, path + b"\0")

    def _moved_interpreter(self, call: Call, script: bytes, mode: int) -> list[bytes]:
        """The words of a `#!` line that the kernel would seek in vain, as a fetched script has."""
        is_program = mode > 0 and stat.S_ISREG(mode) and mode & stat.S_IXUSR
        if not (is_program and self._is_lent(script, mode)):
            return []
        try:
            with Handle(script) as file:
                opened = os.open(file.own_path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            with open(opened, "rb", buffering=0) as text:
                line = text.read(_SCRIPT_HEAD).partition(b"\n")[0].partition(b"\0")[0]
        except OSError:
            return []
        if not (line.startswith(b"#!") and (words := line[2:].strip(b" \t").split(None, 1))):
            return []
        # A venv's Python finds its packages by the path that it was started with.
        path, mode = self.find(call, CWD, words[0], NOFOLLOW)
        return [path, *words[1:]] if self._view.was_moved and mode > 0 else []

    def execute_hidden(self, call: Call, name: str) -> bool:
        at = int(name == "execveat")
        if raw := call.task.text(call.arguments[at]):
            found = self.find(call, call.arguments[0] if at else CWD, raw, FOLLOW)
            self._check(*found, 0, self._view.strayed)
        return False

    def two_paths(self, call: Call, name: str) -> bool:
        words, view = call.arguments, self._view
        if name in ("link", "rename"):
            words = (CWD, words[0], CWD, words[1], 0)
        options = 0 if name == "renameat" else words[4] & INT
        links = name.startswith("link")
        last_link = NAME if not links else FOLLOW if options & AT_FOLLOW else NOFOLLOW
        old = self.find(call, words[0], call.task.text(words[1]), last_link)
        self._check(*old, 0, view.strayed)
        was_moved = view.was_moved
        new = self.find(call, words[2], call.task.text(words[3]), NAME)
        self._check(*new, WRITE if new[1] == 0 else 0, view.strayed)
        if old[1] == NAMELESS:
            return view.was_moved and call.repeat(1 if name == "link" else 3, new[0] + b"\0")
        if old[1] <= 0 or new[1] < 0:
            return False
        if not links and not self._pinned.isdisjoint((old[0], new[0])):
            raise failure(errno.EBUSY)
        if view.area(old[0]) != view.area(new[0]):
            raise failure(errno.EXDEV)
        if not (self.is_writable(old[0]) and self.is_writable(new[0])):
            raise failure(errno.EROFS)
        if was_moved or view.was_moved or self._version < kernel.MOVES_FILES:
            self._stand_ins.move(name, old[0], new[0], 0 if links else options)
            return call.succeed(0)
        return False
