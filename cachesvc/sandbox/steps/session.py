"""Joins the parts: hears the tracer, asks the caller, and packs the Journal."""

import os
import select
import time
from collections.abc import Callable
from functools import partial

from cachesvc.sandbox.steps import launcher, placing
from cachesvc.sandbox.steps.channel import Inbox, framed
from cachesvc.sandbox.steps.files import Files, Unavailable
from cachesvc.sandbox.steps.habits import Habits, Words
from cachesvc.sandbox.steps.pipes import MOST_BYTES, Outlet, Pipes
from cachesvc.sandbox.steps.recorder import Recorder
from cachesvc.sandbox.steps.replay import Offer, Replayer
from cachesvc.sandbox.steps.states import State
from cachesvc.sandbox.steps.step import Exec, RunningStep
from cachesvc.sandbox.steps.waiting import Waiting
from cachesvc.sandbox.tracing.flags import MISSING
from cachesvc.sandbox.tracing.follower import Call, Follower
from cachesvc.sandbox.tracing.names import Names
from cachesvc.sandbox.tracing.record import Program, Record
from cachesvc.sandbox.tracing.tasks import Task, ThreadGroup

_CALLER, _REPORT = 0, 1
_CHUNK = 1 << 16  # the default capacity of a pipe, given in pipe(7)
_COUNT_SECONDS = 0.5  # a choice: often enough for a status line to look alive


class Session(Follower):
    """The arguments are the fields of `job.Recording`, and what `Files` needs."""

    def __init__(
        self,
        areas: dict[str, str],
        owner: tuple[int, int] | None,
        last_part: int,
        spool: str,
        blobs: str,
        emptied_ns: int,
        stored_programs: frozenset[str],
        ignores_sizes: Words,
        time_words: Words,
        copies_text: dict[str, str],
        keeps_own_state: tuple[str, ...],
        least_cpu_ns: int,
        patches: bool,
        names: list[tuple[bytes, bytes]],
    ) -> None:
        self._files = Files(areas, spool, blobs, owner, emptied_ns, Names(names))
        self._pipes, self._missed = Pipes(owner), set[bytes]()
        self._habits = Habits(self._files, ignores_sizes, time_words)
        self._new_recorder = partial(
            Recorder, self._files, self._pipes, self._habits, keeps_own_state, least_cpu_ns
        )
        self._recorder = self._new_recorder()
        self._launcher = launcher.Launcher(self._files, self._pipes) if patches else None
        self._stored_programs, self._copies_text = set(stored_programs), copies_text
        self._last_part = last_part
        self._offers: dict[str, list[Offer]] = {}  # by key
        self._used: set[str] = set()
        self._elsewhere: set[str] = set()  # the offers whose files the caller has yet to fetch
        self._held: dict[int, tuple[RunningStep, Waiting]] = {}  # until the caller answers
        self._reused, self._count_at = 0, time.monotonic() + _COUNT_SECONDS
        self._lost = ""  # why Steps are no longer followed
        self._is_broken = False  # a replay was left half done
        self._has_asked = False
        self._inbox, self._to_caller = Inbox(), Outlet("caller", os.dup(_REPORT), None)
        self._to_caller.stays_open = True
        os.set_blocking(_REPORT, False)
        self._pipes.watch(_CALLER, self._hear)
        self.events = self._pipes.events.fileno()

    def begin(self, record: Record) -> None:
        self._record = record

    def pump(self) -> None:
        self._pipes.pump()

    def marked(self, by: Program, path: bytes, flags: int, mode: int, shows_size: bool) -> None:
        if flags & MISSING and b"/.git/" in path + b"/":
            self.missed(path)
        if not self._lost:
            try:
                self._recorder.mark(by, path, flags, mode, shows_size)
            except OSError as error:
                self._lose(str(error))

    def missed(self, path: bytes) -> None:
        if path not in self._missed:
            self._missed.add(path)
            self._tell("missed", os.fsdecode(path))

    def left_trace(self, by: Program, how: str) -> None:
        if member := self._recorder.members.get(by):
            member.step.taint = how

    def forked(self, process: ThreadGroup) -> None:
        self._recorder.fork(process)

    def executes(
        self,
        call: Call,
        task: Task,
        new: Program,
        names: tuple[bytes, bytes],
        read: Callable[[bytes], None],
    ) -> bool:
        self._pipes.pump()
        waiting, old, launch = Waiting(*call), task.group.program, None
        if self._lost:
            return False
        if old not in self._recorder.members:
            launch = self._launcher.launch_of(old.argv) if self._launcher else None
            if launch is None and (self._launcher or old.launch_execs_left != 1):
                return False  # the way to the job's own command
        try:
            if self._launcher and launch is not None:
                self._launcher.give_descriptors(launch, waiting)
            step = self._recorder.begin(task, new, *names)
            return step is not None and self._start(step, waiting, launch, read)
        except OSError as error:
            if waiting.still_waits():
                self._lose(str(error))
            return False

    def _start(
        self, step: RunningStep, waiting: Waiting, launch: int | None, read: Callable[[bytes], None]
    ) -> bool:
        parent, found = step.parent, self._recorder.descriptors[step].found
        step.launch = launch
        if parent:
            step.is_whole_build = parent.is_whole_build and parent.process is step.process
        else:
            step.is_whole_build = launch is None and step.programs[0].step == self._last_part
        for _, kind, path, _ in found:
            if kind == "in":
                read(os.fsencode(self._files.name_as_seen(path)))
        if step.flaw or step.taint:
            return False
        if step.exec[0] not in self._stored_programs:
            self._run(step, waiting)
            return False
        self._held[step.number] = step, waiting
        self._tell("find", step.number, (*step.exec[:6], tuple(found)))
        return True

    def _run(self, step: RunningStep, waiting: Waiting) -> None:
        self._files.wait_for_clock()
        try:
            self._recorder.descriptors[step].capture(waiting, *self._copying(step))
        except OSError as error:
            step.flaw = f"its descriptors could not be followed ({error.strerror})"

    def _copying(self, step: RunningStep) -> tuple[str, list[tuple[int, Outlet]]]:
        parent = self._habits.known_name(step.parent.programs[0].path) if step.parent else ""
        return self._copies_text.get(parent, ""), self._recorder.copied

    def _offered(
        self, number: int, key: str, offers: list[Offer] | None, elsewhere: list[str]
    ) -> None:
        self._elsewhere.update(elsewhere)
        if offers is not None:
            self._offers[key] = offers
        step, waiting = self._held.pop(number, (None, None))
        if not (step and waiting and waiting.still_waits()):
            return
        descriptors, program = self._recorder.descriptors[step], step.programs[0]
        replayer = Replayer(self._files, self._recorder.versions, self._used)

        def note(path: str, flags: int) -> None:
            self._record.note_access(program, os.fsencode(path), flags)

        try:
            if offer := replayer.choose(step, self._offers[key]):
                if offer[0] in self._elsewhere:
                    self._elsewhere.remove(offer[0])
                    self._held[number] = step, waiting
                    self._tell("fetch", number, key, offer[0])
                    return
                descriptors.connect(*self._copying(step))
                if replayer.replay(step, offer, descriptors, waiting, note):
                    self._reused += offer[2]
        except Exception as error:
            self._is_broken |= bool(step.replayed)
            self._lose(str(error))
        if step.replayed and step.process.pending_exec:
            step.process.pending_exec.is_replayed = True
        elif not step.replayed:
            self._run(step, waiting)
            waiting.go_on()

    def failed_to_execute(self, process: ThreadGroup, new: Program) -> None:
        if not self._lost:
            try:
                self._recorder.undo(process, new)
            except OSError as error:
                self._lose(str(error))

    def exits(self, call: Call, process: ThreadGroup, code: int | None) -> bool:
        outlets = self._pipes.open_outlets() if self._lost else []
        try:
            if self._lost:
                self._pipes.pump()
            else:
                outlets = self._recorder.exit(process, code)
        except OSError as error:
            self._lose(str(error))
        if time.monotonic() > self._count_at:
            self._count_at = time.monotonic() + _COUNT_SECONDS
            self._tell("counts", self._reused, self._recorder.leaves)
        # Its parent must not go on before its text has arrived.
        self._pipes.when_sent(outlets, Waiting(*call).go_on)
        return True

    def opens(self, call: Call, by: Program, path: bytes) -> bool:
        if not self._launcher or path != launcher.NEXT or by in self._recorder.members:
            return False
        if self._launcher.lane_asks(Waiting(*call)):
            self._pipes.pump()
            self._end_wave(())
        elif not self._has_asked:
            self._has_asked = True
            self._tell("wave", None, ())
        return True

    def _launch(self, launches: list[Exec], width: int, states: dict[str, State]) -> None:
        assert self._launcher
        self._stored_programs.update(launch[0] for launch in launches)
        self._offers.clear()
        placements = [(path, state, False) for path, state in states.items()]
        try:
            placing.clear(self._files, placements, park=True)
            placing.fill(self._files, placements, placing.fetch(self._files, placements))
        except Unavailable as lacking:
            self._end_wave(tuple(p for p, state in states.items() if state[2] == str(lacking)))
        except OSError as error:
            self._lose(str(error))
            self._end_wave(())
        else:
            if launches:
                self._launcher.start(launches, width)
            else:
                self._end_wave(())

    def _end_wave(self, unavailable: tuple[str, ...]) -> None:
        """Each wave has a Journal of its own, since its files are arranged anew."""
        if any(step.ended is None for step in self._recorder.steps):
            self._lose("a Step did not end in order")
        self._tell("wave", self.journal(), unavailable)
        self._recorder, self._pipes.log_pieces[:] = self._new_recorder(), []

    def container_ended(self) -> None:
        self._held.clear()
        self._pipes.close_all()
        try:
            if not self._lost:
                self._recorder.end_all()
        except OSError as error:
            self._lose(str(error))

    def give_up(self) -> None:
        self._lose("the build could not be traced to its end")
        if self._launcher:
            self._launcher.end()

    def _lose(self, why: str) -> None:
        """The Steps that have ended stay good. The others never get an end."""
        self._lost = self._lost or why
        for descriptors in self._recorder.descriptors.values():
            descriptors.close()
        while self._held:
            self._held.popitem()[1][1].go_on()

    def _tell(self, *message: object) -> None:
        self._pipes.send(self._to_caller, framed(*message))

    def _hear(self) -> None:
        chunk = os.read(_CALLER, _CHUNK)
        if not chunk:
            self._pipes.forget(_CALLER)
        for kind, *fields in self._inbox.add(chunk):
            if kind == "offers":
                self._offered(*fields)
            elif kind == "launch":
                self._launch(*fields)
            elif self._launcher:
                self._launcher.end()

    def flush(self) -> None:
        """Sends the rest of the messages, and of the log unless the caller has stopped reading."""
        gone = select.poll()
        gone.register(_CALLER, 0)
        while self._to_caller.pending or (self._pipes.log.pending and not gone.poll(0)):
            self._pipes.events.poll(_COUNT_SECONDS)
            self._pipes.pump()
        os.set_blocking(_REPORT, True)

    def journal(self) -> tuple[object, ...]:
        """As `sandbox/steps/journal.py` unpacks it."""
        recorder, tokens = self._recorder, self._record.tokens
        rows = [
            (
                step.parent.number if step.parent else -1,
                step.began,
                step.ended,
                step.exec,
                step.name,
                step.exit_code,
                step.flaw or step.taint,
                step.streams,
                step.listings,
                step.host,
                step.native,
                step.replayed,
                step.mismatch,
                step.launch,
                step.cpu_ns,
                step.is_whole_build,
                step.reads_times,
            )
            for step in recorder.steps
        ]
        outside = [[tokens[token] for token in host] for host in recorder.hosts]
        copied = [(n, o.name, o.pieces) for n, o in recorder.copied if o.size <= MOST_BYTES]
        chains, log = recorder.versions.pack(), self._pipes.log_pieces
        return rows, chains, outside, log, copied, self._lost, self._is_broken
