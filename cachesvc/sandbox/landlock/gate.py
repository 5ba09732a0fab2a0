"""A tracer that also keeps the Gate. It does that even after the trace has been given up."""

import errno
import os

from cachesvc.sandbox.landlock import guards, kernel, neighbours
from cachesvc.sandbox.landlock.call import Call, Refused, failure
from cachesvc.sandbox.landlock.files import ACCESS, Files
from cachesvc.sandbox.landlock.listings import Listings
from cachesvc.sandbox.landlock.sockets import Sockets
from cachesvc.sandbox.landlock.view import ELSEWHERE, FencedView
from cachesvc.sandbox.tracing import seccomp, syscalls
from cachesvc.sandbox.tracing.calls import CallShape
from cachesvc.sandbox.tracing.follower import Follower
from cachesvc.sandbox.tracing.record import IncompleteTrace
from cachesvc.sandbox.tracing.tasks import Task
from cachesvc.sandbox.tracing.tracer import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_unpack = seccomp.NOTIFICATION.unpack
_EXECS, _LISTS = ("execve", "execveat"), ("getdents", "getdents64")
_TWO_PATHS = ("link", "linkat", "rename", "renameat", "renameat2")


class GatedTracer(Tracer):
    """The Gate has the last word on each call, after the tracer has noted it."""

    def __init__(
        self, fence: "dict[str, Any]", follower: Follower | None, **tracing: "Any"
    ) -> None:
        """`fence` is a packed Fence."""
        super().__init__(**tracing, follower=follower)
        os.umask(0)
        machine, self._version = seccomp.machine(), fence["version"]
        self._load_tables(machine)
        self._guards = guards.lines(machine, self._version, network=fence["network"])
        self._all_names = self._names | {n: name for name, n in guards.numbers(machine).items()}
        self._rules = kernel.ruleset(self._version, fence["grants"])
        self._layout = fence["steady"], fence["zones"], fence["passages"], self._mounts, self._usual
        self._traced_view = self._view = FencedView(*self._layout)
        self._files = Files(self._view, [path for path, _ in self._mounts], machine, self._version)
        self._listings = Listings(self._view, fence["laid_out"], machine)
        self._sockets = Sockets(self._files, self._view, network=fence["network"])
        self._is_plain = False  # the current call only looks, and the kernel will find the same

    def prepare(self, step: int, command: list[bytes]) -> None:
        super().prepare(step, command)
        self._installer = self._installer or seccomp.FilterInstaller(
            self._machine, False, (), self._guards
        )

    def install(self) -> None:
        kernel.restrict(self._rules)
        super().install()
        if self._installer and self._installer.error:
            raise OSError(f"the kernel refused the seccomp filter ({self._installer.error})")

    def _view_for(self, task: Task) -> FencedView:
        view = FencedView(*self._layout)
        view.strays = self._traced_view.strays  # a token of an earlier step is not walked again
        self._traced_view = view
        return view

    def _one_path(
        self, task: Task, shape: CallShape, raw: bytes, fields: tuple[int, ...], notification: bytes
    ) -> bool:
        view = self._traced_view
        view.strayed = False
        answered = super()._one_path(task, shape, raw, fields, notification)
        asks_to_write = self._names[fields[1]] in ACCESS and fields[4 + shape[2]] & os.W_OK
        is_look = bool(self._kind) and not asks_to_write
        self._is_plain = is_look and not view.strayed and raw not in view.strays
        return answered

    def _record_fast(self, notification: bytes) -> bool:
        thread, number, abi = _unpack(notification)[:3]
        name = self._all_names.get(number, "") if abi == self._abi else ""
        if name in _EXECS and self._ask(notification, thread, name, self._files.execute):
            return True
        if name in _LISTS:
            answered = self._ask(notification, thread, name, self._listings.answer)
            return answered or super()._record_fast(notification)
        if name and number not in self._names:
            return self._ask(notification, thread, name, self._decide)
        self._is_plain = False
        try:
            if name and super()._record_fast(notification):
                return True
        except Exception as error:
            self._failed(notification, error)
        return not self._is_plain and self._ask(notification, thread, name, self._decide)

    def _decide(self, call: Call, name: str) -> bool:
        if not name:
            raise Refused(errno.ENOSYS, "make a system call of another ABI, or a very new one")
        if name in syscalls.ONE_PATH:
            self._before_path(call, name)
            return self._files.one_path(call, name)
        if name in _EXECS:
            return self._files.execute_hidden(call, name)
        if name in _TWO_PATHS:
            return self._files.two_paths(call, name)
        if name in (*guards.SOCKETS, "bind", "connect"):
            return bool(getattr(self._sockets, name)(call))
        if name in guards.SHARED:
            raise Refused(errno.ENOSYS, "use System V IPC or a message queue")
        return name in neighbours.TARGETS and neighbours.check(call, name)

    def _before_path(self, call: Call, name: str) -> None:
        effect, _, _, options_at, _ = syscalls.ONE_PATH[name][2:]
        if effect == "open" and self._version < kernel.GUARDS_SIZES:
            flags = call.arguments[options_at]
            if flags & os.O_TRUNC and flags & 3 not in (os.O_WRONLY, os.O_RDWR):
                raise failure(errno.EACCES)
        elif name.endswith(("setxattr", "setxattrat")):
            at = 3 if name.endswith("at") else 1
            if call.task.text(call.arguments[at]).startswith(b"user."):
                raise Refused(errno.EOPNOTSUPP, "set an extended attribute")
        elif name.startswith("symlink") and self._step:
            # The library cannot tell a link that leads there from one that leads nowhere.
            target = call.task.text(call.arguments[0])
            if target[:1] == b"/" and self._view.zone(target) == ELSEWHERE:
                self._step[2].offers.withdraw()

    def _ask(
        self, notification: bytes, thread: int, name: str, decide: "Callable[[Call, str], bool]"
    ) -> bool:
        known = self._fast_path.get(thread)
        call = Call(self._listener, notification, known)
        try:
            return decide(call, name)
        except Refused as refusal:
            self._note_refusal(thread, str(refusal.strerror))
            return call.fail(refusal.errno or errno.EACCES)
        except OSError as error:
            return call.fail(error.errno or errno.EACCES)
        except Exception as error:  # a closed folder, or memory that cannot be read
            if _is_left_to_landlock(name):
                return False
            if not isinstance(error, IncompleteTrace):
                self._note_refusal(thread, f"call {name} ({error!r})")
            return call.fail(errno.EACCES)
        finally:
            call.close()

    def _note_refusal(self, thread: int, what: str) -> None:
        self.refusals.add(what)
        if self._step and not self._untraced:
            try:
                program = self._step[1].caller(thread).group.program
                self._follower.left_trace(program, f"it tried to {what}")
            except Exception as error:
                self._give_up(error)


def _is_left_to_landlock(name: str) -> bool:
    if name in syscalls.ONE_PATH:
        return syscalls.ONE_PATH[name][2] not in ("modify", "truncate")
    return name in (*_EXECS, *_TWO_PATHS)
