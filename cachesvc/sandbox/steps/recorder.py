"""Follows the Steps of a job: where each begins and ends, and what it uses, makes and prints."""

import os
import resource
import time
from collections.abc import Callable
from stat import S_ISDIR, S_ISREG

from cachesvc.sandbox.steps.descriptors import Descriptors
from cachesvc.sandbox.steps.files import Files
from cachesvc.sandbox.steps.habits import Habits, Member
from cachesvc.sandbox.steps.pipes import Outlet, Pipes
from cachesvc.sandbox.steps.states import CONTENT, EMPTINESS, KIND
from cachesvc.sandbox.steps.step import RunningStep
from cachesvc.sandbox.steps.versions import Versions
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MODIFY, READ, REMOVE, TREE, WRITE
from cachesvc.sandbox.tracing.paths import ABSENT, UNREACHABLE
from cachesvc.sandbox.tracing.record import Program
from cachesvc.sandbox.tracing.tasks import Task, ThreadGroup

_JOB_SERVER = "/tmp/GMfifo"  # how GNU make 4.4 begins the name of its job server
_CPU_CLOCK = 2  # CPUCLOCK_SCHED, in the id that clock_getcpuclockid gives for a process
# Lines of /proc/PID/limits, whose first column is 26 wide.
_LIMITS = (b"Max cpu time", b"Max file size", b"Max data size", b"Max address space")
# make, gcc and Node raise these for themselves, so they count only below the job's own.
_RAISED_LIMITS = {
    b"Max stack size": min(resource.getrlimit(resource.RLIMIT_STACK)[0] % (1 << 64), 8 << 20),
    b"Max open files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
}
_STANDARD_SIGNALS = range(1, 32)  # posix_spawn leaves two later ones ignored, and fork does not
_Mark = tuple[bytes, int, int, bool]


class Recorder:
    def __init__(
        self,
        files: Files,
        pipes: Pipes,
        habits: Habits,
        keeps_own_state: tuple[str, ...],
        least_cpu_ns: int,
    ) -> None:
        self._files, self._pipes, self._least_cpu_ns = files, pipes, least_cpu_ns
        self._habits, self._keeps_own_state = habits, keeps_own_state
        self.versions = Versions(files)
        self.steps: list[RunningStep] = []
        self.members: dict[Program, Member] = {}
        self.descriptors: dict[RunningStep, Descriptors] = {}  # of those that have not ended
        self.copied: list[tuple[int, Outlet]] = []  # pipes whose text a Step only passes on
        self.hosts: dict[frozenset[bytes], int] = {}  # what kept Steps saw outside, numbered
        self.leaves = 0  # the Steps that have run and ended, and had none inside them
        self._led: dict[ThreadGroup, list[RunningStep]] = {}  # outermost first
        self._forked_in: dict[ThreadGroup, RunningStep] = {}
        self._cpu_counted: dict[ThreadGroup, int] = {}
        self._temporaries: dict[str, RunningStep] = {}  # with the Step that made each
        self._early: tuple[Program | None, list[_Mark]] = None, []  # of an exec being resolved
        self._moved: list[tuple[str, int]] = []

    def mark(self, by: Program, raw: bytes, flags: int, mode: int, shows_size: bool) -> None:
        member = self.members.get(by)
        if member is None:
            if self._early[0] is not by:
                self._early = by, []
            self._early[1].append((raw, flags, mode, shows_size))
            return
        step, versions, path = member.step, self.versions, raw.decode(errors="surrogateescape")
        if path.startswith(_JOB_SERVER):
            return
        if step.keeps_own_state:
            pass
        elif mode in (ABSENT, UNREACHABLE):
            versions.use_absent(step, path)
        elif mode > 0 and S_ISDIR(mode):
            if flags & (LIST | TREE):
                versions.use_listing(step, path)
            else:
                versions.use(step, path, KIND)
        elif flags & (READ | MODIFY):
            versions.use(step, path, CONTENT)
            if flags & READ and (member.size_words or member.time_words):
                self._habits.reads(member, path)
        else:
            versions.use(
                step, path, member.size_aspect if shows_size and not flags & WRITE else KIND
            )
        if flags & CHANGES:
            self._change(step, path, flags, mode)

    def _change(self, step: RunningStep, path: str, flags: int, mode: int) -> None:
        self._files.wait_for_clock()
        if flags & (WRITE | MODIFY) and mode > 0 and S_ISREG(mode):
            status = self._files.status(path)
            if status and status.st_nlink > 1:
                step.taint = "it changed a file that has several links"
        if mode == ABSENT and path.startswith("/tmp/"):
            self._temporaries[path] = step
        elif flags & REMOVE:
            self._temporaries.pop(path, None)
        if flags & TREE:
            self._move_folder(step, path, flags)
        self.versions.change(step, path)

    def _move_folder(self, step: RunningStep, path: str, flags: int) -> None:
        """The old name is marked first, and the new one straight after it."""
        versions = self.versions
        if flags & REMOVE and flags & WRITE:
            raise OSError("two folders were exchanged")
        if flags & REMOVE:
            self._moved = versions.below(path)
            for inner, kind in () if step.keeps_own_state else self._moved:
                if S_ISDIR(kind):
                    versions.use_listing(step, path + inner)
                else:
                    versions.use(step, path + inner, CONTENT)
        for inner, _ in self._moved:
            versions.change(step, path + inner)

    def fork(self, process: ThreadGroup) -> None:
        if member := self.members.get(process.program):
            member.step.processes.add(process)
            self._forked_in[process] = member.step

    def begin(self, task: Task, new: Program, raw: bytes, elf: bytes) -> RunningStep | None:
        """At an exec. None if the Program folds into the Step around it."""
        process, outer = task.group, self.members.get(task.group.program)
        parent = outer.step if outer else None
        name, called = (os.fsdecode(os.path.basename(each)) for each in (new.path, raw))
        keeps_own_state = not {name, called}.isdisjoint(self._keeps_own_state)
        if parent and (
            parent.keeps_own_state or (not keeps_own_state and self._folds(new, parent))
        ):
            self.join(new, self._habits.member(parent, new.path, elf, new.argv))
            return None
        above = parent
        while above:
            if above.unsettled:
                self.versions.settle(above)
            above = above.parent
        if parent and process in self._led:
            self._count_cpu(process, parent)
        step = RunningStep(len(self.steps), parent, process)
        step.name, step.keeps_own_state = name, keeps_own_state
        self.steps.append(step)
        self._led.setdefault(process, []).append(step)
        step.processes.add(process)
        if parent:
            parent.children.add(step)
            parent.has_children = True
        member = self._habits.member(step, new.path, elf, new.argv)
        step.ignores_sizes = member.size_aspect == EMPTINESS
        self.join(new, member)
        descriptors = Descriptors(
            step, self.descriptors.get(parent) if parent else None, self._pipes
        )
        self.descriptors[step] = descriptors
        if keeps_own_state:
            step.taint = f"{called} keeps its own state"
        descriptors.inspect(task, new.environment, self._files)
        for _, kind, path, _ in descriptors.found:
            if path and kind in ("out", "append"):
                self.versions.find_readers(step, self.versions.current(path))
                self.versions.note_writer(step, path)
        umask, ignored = (each[0] for each in task.status(b"Umask", b"SigIgn"))
        settings = int(umask, 8), _settings(task, int(ignored, 16))
        folder = os.fsdecode(new.cwd)
        step.exec = os.fsdecode(raw), new.argv, new.environment, folder, *settings, ()
        step.began = time.monotonic_ns()
        return step

    def join(self, new: Program, member: Member) -> None:
        self.members[new] = member
        member.step.programs.append(new)
        (program, marks), self._early = self._early, (None, [])
        for mark in marks if program is new else ():
            self.mark(new, *mark)

    def _folds(self, new: Program, parent: RunningStep) -> bool:
        """Whether it is told of a temporary file of a Step around it, as cc1 is by gcc."""
        for rest in new.argv.split(b"/tmp/")[1:]:
            maker = self._temporaries.get("/tmp/" + os.fsdecode(rest.partition(b"\0")[0]))
            if maker and parent.is_within(maker):
                return True
        return False

    def undo(self, process: ThreadGroup, new: Program) -> None:
        """An exec has failed. What was looked at for it counts for the Step that tried it."""
        outer, member = self.members.get(process.program), self.members.get(new)
        if member is None:
            if outer:
                self.join(new, Member(outer.step))
        elif (led := self._led.get(process)) and led[-1].programs[0] is new:
            step = led.pop()
            step.processes.clear()
            step.flaw = "its exec failed"
            self._finish(step)

    def exit(self, process: ThreadGroup, code: int | None) -> list[Outlet]:
        """Ends the Steps that the process leads. Gives the pipes that its text is bound for."""
        self._pipes.pump()
        if not process.is_fork and (member := self.members.get(process.program)):
            member.step.outside |= process.program.outside
        forked_in, led = self._forked_in.pop(process, None), self._led.pop(process, [])
        if innermost := led[-1] if led else forked_in:
            self._count_cpu(process, innermost)
        self._cpu_counted.pop(process, None)
        if forked_in:
            forked_in.processes.discard(process)
        outlets = []
        for step in reversed(led):
            step.processes.discard(process)
            step.exit_code = code
            if descriptors := self.descriptors.get(step):
                descriptors.drain()
                outlets += descriptors.outlets
            if code is None:
                step.taint = "its main thread ended alone"
            if not self._close(step, _is_alive):
                step.flaw = "a process outlived it"
        return outlets

    def end_all(self) -> None:
        """For when every process has been killed."""
        for step in [each for each in self.descriptors if each.parent is None]:
            self._close(step, lambda _: False)

    def _close(self, step: RunningStep, is_alive: Callable[[ThreadGroup], bool]) -> bool:
        """False if something of it still runs."""
        if not all([self._close(child, is_alive) for child in list(step.children)]):  # noqa: C419
            return False
        if any(map(is_alive, step.processes)):
            return False
        if step.processes:
            step.taint = "a signal ended a process of it"
        self._finish(step)
        return True

    def _finish(self, step: RunningStep) -> None:
        descriptors, parent = self.descriptors.pop(step), step.parent
        try:
            descriptors.collect(self.versions)
            if not step.keeps_own_state:
                self.versions.finish(step)
            for program in step.programs:
                step.outside |= program.outside
                step.native |= program.native
            is_sound = not (step.taint or step.flaw or step.replayed or step.is_whole_build)
            if is_sound and step.cpu_ns >= self._least_cpu_ns:
                step.is_kept = descriptors.keep(self._files) and self._keep_files(step)
        finally:
            step.exec = (*step.exec[:6], tuple(descriptors.found))
            descriptors.close()
        step.ended = time.monotonic_ns()
        self.leaves += not (step.has_children or step.replayed)
        if parent:
            parent.children.discard(step)
            parent.cpu_ns += step.cpu_ns
            parent.taint = parent.taint or step.taint
            parent.native |= step.native
            parent.outside |= step.outside
            if not step.taint:
                parent.inherited_changes |= step.changed | step.inherited_changes
        step.changed, step.inherited_changes, step.programs = set(), set(), step.programs[:1]
        if step.is_kept:
            step.host = self.hosts.setdefault(frozenset(step.outside), len(self.hosts))
        step.outside = set()

    def _keep_files(self, step: RunningStep) -> bool:
        for path in step.changed | step.inherited_changes:
            version = self.versions.latest(path)
            if version.state is None:
                return False  # another Step is changing it
            mode, size, digest, _ = self.versions.state(version, CONTENT)
            if S_ISREG(mode) and size and not self._files.has_kept(digest):
                if not digest:
                    return False
                file = self._files.open(path)
                try:
                    if not self._files.keep(file, 0, digest):
                        return False
                finally:
                    os.close(file)
        return True

    def _count_cpu(self, process: ThreadGroup, step: RunningStep) -> None:
        try:
            spent = time.clock_gettime_ns(~process.leader << 3 | _CPU_CLOCK)
        except OSError:
            return
        step.cpu_ns += spent - self._cpu_counted.get(process, 0)
        self._cpu_counted[process] = spent


def _settings(task: Task, ignored: int) -> str:
    """The signals that it ignores and, after ";", what `linux32`, `nice` and `ulimit` change."""
    signals = " ".join(str(n) for n in _STANDARD_SIGNALS if ignored >> n - 1 & 1)
    lines = task.file("limits").splitlines()
    limits = [line[26:].split()[0] for line in lines if line.startswith(_LIMITS)]
    for name, usual in _RAISED_LIMITS.items():
        limit = next(line[26:].split()[0] for line in lines if line.startswith(name))
        limits.append(limit if limit.isdigit() and int(limit) < usual else b"")
    nice = os.getpriority(os.PRIO_PROCESS, task.id) - os.getpriority(os.PRIO_PROCESS, 0)
    others = b" ".join((task.file("personality").strip(), b"%d" % nice, *limits))
    return f"{signals};{others.decode()}"


def _is_alive(process: ThreadGroup) -> bool:
    try:
        with open(f"/proc/{process.leader}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] not in (b"Z", b"X")
    except OSError:
        return False
