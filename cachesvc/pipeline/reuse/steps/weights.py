"""How much of a build each innermost Step is. Only those are counted, so nothing counts twice."""

from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.sandbox.steps.journal import Journal
from cachesvc.store.steps import StoredStep


class Weight(NamedTuple):
    steps: int  # more than one for a replayed Step that had others
    ms: float


def weights_in(journal: Journal, stored: Mapping[str, StoredStep]) -> dict[int, Weight]:
    """Steps that ran side by side share that time, so the sum is at most the build's."""
    weights, moments = {}, list[tuple[int, int, int]]()
    for number, step in journal.steps.items():
        if step.replayed:
            weights[number] = Weight(stored[step.replayed].innermost, stored[step.replayed].work_ms)
        elif not step.children and step.ended and step.exit_code is not None:
            moments += (step.began, 1, number), (step.ended, -1, number)
    running, last, each_ns, began = 0, 0, 0.0, {}
    for moment, change, number in sorted(moments):
        each_ns += (moment - last) / running if running else 0
        running, last = running + change, moment
        if change > 0:
            began[number] = each_ns
        else:
            weights[number] = Weight(1, (each_ns - began[number]) / 1e6)
    return weights
