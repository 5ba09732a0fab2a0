"""Patch: run again only the Steps that saw a change, in waves, and then those that used their work.

The Steps of one wave run side by side. One is held back while a Step that may still run could
change what it uses. That is a guess, made to save work: a Step that ran too early is found stale
when its input changes, and runs again.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.steps import keys, log
from cachesvc.pipeline.reuse.steps.arrangement import Arrangement, Needs
from cachesvc.pipeline.reuse.steps.footprint import Footprint, History, NotClosed, shown
from cachesvc.pipeline.reuse.steps.record import Record
from cachesvc.pipeline.reuse.steps.shelf import Shelf, Taken
from cachesvc.pipeline.reuse.steps.splice import Differs, Splice, file_spans
from cachesvc.pipeline.reuse.steps.tally import Tally, duration_ms, reused
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps import journal as journals
from cachesvc.sandbox.steps.journal import NOBODY, Exec, Journal, Piece, Step
from cachesvc.sandbox.steps.states import SIZE, State

# A choice. Each wave looks at every stale Step, so a chain that is longer is left to Replay.
_MOST_WAVES = 64

# A choice: a Step that took less than this cannot have filled much memory.
_BRIEF_MS = 2000

Message = tuple[object, ...]


class StepFailed(StartEmpty):
    """One that had passed. The Record says what is left to do."""


def _without_unused_files(step: Step) -> Exec:
    """A half-written file that it inherited and left alone may be gone, as ctest's log is.

    An unnamed one stands in. If the Step writes there after all, its Splice is refused.
    """

    def given(each: journals.Descriptor) -> journals.Descriptor:
        is_unused = step.streams.get(each.numbers[0], (1,))[0] == 0
        return each._replace(name="") if each.kind == "out" and each.start and is_unused else each

    return step.exec._replace(descriptors=tuple(map(given, step.exec.descriptors)))


class Patch:
    def __init__(
        self,
        record: Record,
        stale: dict[int, set[str]],
        shelf: Shelf,
        tally: Tally,
        cpus: int,
        check: Callable[[Journal], None],
    ) -> None:
        """`check` may raise StartEmpty for a wave's Journal. So may this, if no Step will do."""
        self._record, self._shelf, self._tally = record, shelf, tally
        (self._stale, actual, litter), record.unfinished = (
            record.unfinished or ({}, {}, set()),
            None,
        )
        for number, paths in stale.items():
            self._stale.setdefault(number, set()).update(paths)
        self._cpus, self._check = cpus, check
        self._kept = dict(record.weights)  # the innermost Steps that have not been replaced
        self._too_narrow: set[int] = set()
        self._waves = 0
        self._arranging: dict[str, State] = {}
        self.arrangement = Arrangement(record, actual, litter)
        self.text: list[Piece] = []  # what the Steps that ran have added to the log
        self.failure: StartEmpty | None = None
        self.is_done = False
        self._wave: list[Footprint] = []
        self._first = self._plan_wave()

    @property
    def has_work(self) -> bool:
        return bool(self._wave)

    def next_wave(self, packed: tuple[Any, ...] | None, unavailable: tuple[str, ...]) -> Message:
        """The reply to the supervisor when a wave has ended, or before the first."""
        if packed is None:
            return self._first
        try:
            self._take(journals.unpack(packed), unavailable)
            return self._plan_wave()
        except StartEmpty as reason:
            self.failure = reason
            return ("end",)

    def count_reused(self) -> None:
        record = self._record
        counts, times = zip((0, 0.0), *self._kept.values(), strict=True)
        slow = (reused(*each) for n, each in record.slowest.items() if n in self._kept)
        self._tally.add_reused(Weight(sum(counts), sum(times)), slow)

    def _plan_wave(self) -> Message:
        self._shelf.forget_offers()
        while self._stale:
            self._waves += 1
            if self._waves > _MOST_WAVES:
                raise StartEmpty("too many Steps wait for each other")
            self._wave, needs = self._choose(self._targets())
            changes = self.arrangement.changes_for(self.arrangement.litter() | needs)
            if not self._widen_for(path for path, state in changes.items() if state is None):
                return self._launch(changes)
        self._wave = []
        changes = self.arrangement.changes_for(self.arrangement.final())
        self._widen_for(path for path, state in changes.items() if state is None)
        self.is_done = not changes
        return ("end",) if self.is_done else self._launch(changes)

    def _launch(self, changes: dict[str, State | None]) -> Message:
        self._arranging = {path: state for path, state in changes.items() if state}
        self.arrangement.actual.update(dict.fromkeys(self._arranging))
        steps = [self._record.steps[each.number] for each in self._wave]
        launches = [keys.alone(_without_unused_files(step)).plain() for step in steps]
        return "launch", launches, min(self._width(), self._cpus), self._arranging

    def _width(self) -> int:
        """Long Steps that never overlapped may be too large to run side by side."""
        record, moments = self._record, list[tuple[int, int]]()
        for found in self._wave:
            step = record.steps[found.number]
            work_ms = sum(record.weights.get(each, (0, 0))[1] for each in found.members)
            if max(duration_ms(step), work_ms) >= _BRIEF_MS:
                moments += (step.began, 1), (step.ended or step.began, -1)
        overlaps = list(accumulate(change for _, change in sorted(moments)))
        return max(overlaps) if len(moments) > 2 else len(self._wave)

    def _targets(self) -> list[Footprint]:
        """The innermost closed Step around each stale one, in recorded order."""
        record, found = self._record, dict[int, Footprint | None]()
        for number in self._stale:
            while number not in found:
                step, found[number] = record.steps[number], None
                if step.parent == NOBODY and record.parts == 1 and step.children:
                    raise StartEmpty(f"{step.name} must run again")
                try:
                    if number not in self._too_narrow:
                        found[number] = record.history.footprint(number)
                        break
                except NotClosed:
                    pass
                if (number := step.parent) == NOBODY:
                    raise StartEmpty(f"{step.name} must run again")
        closed = [each for each in found.values() if each]
        inner = {number for each in closed for number in each.members if number != each.number}
        outermost = (each for each in closed if each.number not in inner)
        return sorted(outermost, key=lambda each: record.steps[each.number].began)

    def _choose(self, targets: list[Footprint]) -> tuple[list[Footprint], Needs]:
        wave, needs = [], dict[str, tuple[State | None, int]]()
        downstream, written, listed = set[int](), set[str](), set[str]()
        for found in targets:
            spans = file_spans(self._record.steps[found.number], found)
            writes = {path for path, span in spans.items() if span.own}
            if downstream.isdisjoint(found.members):
                own = self.arrangement.needs_of(found)
                folders = {path.rpartition("/")[0] for path in writes}
                clashes = (
                    any(path in needs for path in writes)
                    or not (written.isdisjoint(own) and listed.isdisjoint(folders))
                    or any(needs[path][0] != own[path][0] for path in own.keys() & needs.keys())
                    or any(
                        path.rpartition("/")[0] in found.listings
                        for path in written
                        if found.listings
                    )
                )
                if not clashes:
                    wave.append(found)
                    needs |= {p: n for p, n in own.items() if p not in needs or n[1] > needs[p][1]}
                    written |= writes
                    listed.update(found.listings)
            if found is not targets[-1]:
                self._follow(found, downstream)
        return wave, needs

    def _follow(self, found: Footprint, downstream: set[int]) -> None:
        """Adds the Steps that may come to run because this one does."""
        record, makers = self._record, list(found.members)
        for maker in makers:
            for path in record.steps[maker].made:
                for version in (each for each in record.chains[path] if each.maker == maker):
                    users = {user for user, aspect in version.users.items() if aspect >= SIZE}
                    users -= downstream
                    users -= found.members
                    downstream |= users
                    makers += users

    def _widen_for(self, unavailable: Iterable[str]) -> bool:
        """For content that cannot be put back. False if there is none."""
        paths = set(unavailable)
        needy = [
            each for each in self._wave if paths and paths & self.arrangement.needs_of(each).keys()
        ]
        if paths and not needy:
            raise StartEmpty(f"an earlier {shown(min(paths))} is not kept")
        for each in needy:
            self._widen(each)
        return bool(paths)

    def _widen(self, found: Footprint) -> None:
        self._too_narrow |= found.members
        self._shelf.offers_new = True

    def _take(self, journal: Journal, unavailable: tuple[str, ...]) -> None:
        self.arrangement.actual.update({} if unavailable else self._arranging)
        self.arrangement.note(journal)
        if journal.lost:
            raise StartEmpty(journal.lost)
        if self._widen_for(unavailable):
            return
        self._check(journal)
        taken, wave_log = self._shelf.take(journal), log.with_copied_text(journal, is_wave=True)
        roots = {
            step.launch: number
            for number, step in journal.steps.items()
            if step.launch is not None and step.exit_code is not None
        }
        causes = {
            roots[at]: {path for each in old.members for path in self._stale.get(each, ())}
            for at, old in enumerate(self._wave)
            if at in roots
        }
        self._tally.add(journal, taken, causes)
        history, gone, texts = History(journal.steps, journal.chains), dict[int, int](), {}
        failed = None
        for at, old in enumerate(self._wave):
            try:
                splice = self._accepted(old, journal, history, roots.get(at), taken)
            except (Differs, NotClosed, StepFailed) as why:
                failed = why if isinstance(why, StepFailed) else failed
                self._widen(old)
                self.arrangement.reject(
                    journal, history.members(roots[at]) if at in roots else set()
                )
                continue
            gone |= dict.fromkeys(old.members, old.number)
            texts[old.number] = self._record.steps[old.number].ended or 0, splice.text(wave_log)
            self.text += texts[old.number][1]
        self._record.log = log.replaced(self._record.log, gone, texts)
        if failed:
            self._record.unfinished = (
                self._stale,
                self.arrangement.actual,
                self.arrangement.littered,
            )
            raise failed

    def _accepted(
        self, old: Footprint, journal: Journal, history: History, root: int | None, taken: Taken
    ) -> Splice:
        was, key_of = self._record.steps[old.number], self._shelf.key_of
        if root is None or key_of(journal.steps[root].exec) != key_of(was.exec):
            raise Differs("it could not be started as it was")
        if journal.steps[root].exit_code != was.exit_code:
            if not was.exit_code:  # the Steps around it would most likely fail too, one by one
                raise StepFailed(f"{was.name} failed")
            raise Differs("it ended with another code")
        splice = Splice(self._record, old, journal, history.footprint(root))
        splice.check()
        for number in old.members:
            self._stale.pop(number, None)
            self._kept.pop(number, None)
        self._too_narrow -= old.members
        for user, paths in splice.apply(taken.weights).items():
            self._stale.setdefault(user, set()).update(paths)
        return splice
