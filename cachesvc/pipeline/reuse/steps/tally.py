"""Counts the Steps of a request, and says of the slowest why each ran."""

import heapq
import shlex
from collections.abc import Iterable, Mapping

from cachesvc.model.steps import StepCounts, StepReport
from cachesvc.pipeline.reuse.steps.footprint import shown
from cachesvc.pipeline.reuse.steps.shelf import LEAST_CPU_NS, Shelf, Taken, Why
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import Journal, Step
from cachesvc.sandbox.steps.states import DAMAGED
from toolchains.programs import is_never_stored

_MOST_REPORTS = 1000  # a choice: more than anybody reads
_SLOW_MS = 50  # a choice: nobody asks why a quicker Step was not stored


class Tally:
    def __init__(self, shelf: Shelf, *, clean: bool) -> None:
        self._shelf, self._clean = shelf, clean
        self._ran = self._reused = 0
        self.saved_ms = 0.0
        self._reports: list[StepReport] = []
        self._first_ns = 0

    @property
    def counts(self) -> StepCounts:
        return StepCounts(self._reused, self._ran)

    @property
    def reports(self) -> tuple[StepReport, ...]:
        return tuple(heapq.nlargest(_MOST_REPORTS, self._reports, lambda each: each.duration_ms))

    def add(self, journal: Journal, taken: Taken, causes: Mapping[int, Iterable[str]]) -> None:
        """`causes` has the changed paths for which a Patch launched some of them."""
        shelf, timed = self._shelf, []
        self._first_ns = self._first_ns or min((s.began for s in journal.steps.values()), default=0)
        for number, step in journal.steps.items():
            weight = taken.weights.get(number, Weight(0, 0))
            if not step.replayed:
                self._ran += weight.steps
                if step.exit_code is not None or step.children or step.was_killed:
                    timed.append((duration_ms(step), number))
            elif not shelf.is_own(step.replayed):
                self.add_reused(weight, ())
                timed.append((shelf.duration_ms(step.replayed), number))
        for duration, number in heapq.nlargest(_MOST_REPORTS, timed):
            step = journal.steps[number]
            if step.replayed:
                report = reused(shlex.join(step.exec.words), duration)
            else:
                why = self._why(step, taken.passed_over.get(number), causes.get(number, ()))
                clause = taken.not_stored.get(number) or _not_stored(step, duration)
                command = shlex.join(step.exec.words)
                report = StepReport(command, "ran", *why, duration, clause)
            start_ms = (step.began - self._first_ns) // 1_000_000
            self._reports.append(report._replace(start_ms=start_ms, children=len(step.children)))

    def add_reused(self, weight: Weight, reports: Iterable[StepReport]) -> None:
        self._reused += weight.steps
        self.saved_ms += weight.ms
        self._reports += reports

    def forget_reused(self) -> None:
        """For a run that is abandoned. What it ran has still cost its time."""
        self._reused, self.saved_ms = 0, 0
        self._reports = [each for each in self._reports if each.outcome == "ran"]

    def _why(self, step: Step, passed_over: Why | None, causes: Iterable[str]) -> Why:
        if self._clean:
            return "clean", ()
        if step.mismatch == DAMAGED:
            return "damaged", ()
        if changed := sorted(causes) or step.mismatch:
            return "input_changed", tuple(map(shown, changed))
        return passed_over or ("new", ())


def reused(command: str, duration: int) -> StepReport:
    return StepReport(command, "reused", None, (), duration)


def duration_ms(step: Step) -> int:
    return ((step.ended or step.began) - step.began) // 1_000_000


def _not_stored(step: Step, duration: int) -> str | None:
    always_runs = is_never_stored(step.name, step.exec.program)
    if duration < _SLOW_MS or (step.host >= 0 and not always_runs):
        return None
    if step.flaw:
        return step.flaw
    if step.cpu_ns < LEAST_CPU_NS or always_runs:
        return "it does too little work to be worth storing"
    return (
        "the build's Entry stands for it" if step.is_whole_build else "a file of it was unreadable"
    )
