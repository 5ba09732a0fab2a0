"""What a project's misses cost on one day, and what they made. Like counts, it outlasts history.

    key = "cost/1/" YYYY-MM-DD "/" the name for the project

A local hit writes nothing here. A row keeps only what cost most, so that it stays a few KiB.
"""

import heapq
from collections.abc import Sequence
from typing import TypedDict

from cachesvc.model.result import Build
from cachesvc.model.steps import StepReport
from cachesvc.source.digest import name_for
from cachesvc.store.counters import COSTS, FILE_REASONS, day_at
from cachesvc.store.index import Transaction
from cachesvc.store.step_reports import cut

# Choices: several times what a page lists, so that the sums over many days rank truly.
_MOST_COSTS = 40
_MOST_SIZES, _MOST_ARTIFACTS = 8, 5
_LONGEST_NAME = 160

Costs = dict[str, list[int]]  # by name: how many times, and the milliseconds


class Sizes(TypedDict):
    """Of one Build's outputs."""

    at: float
    target: str
    total: int
    largest: dict[str, int]


class Row(TypedDict):
    name: str  # the project's identity
    misses: int  # that it covers
    files: Costs  # the files that changed for a miss share its time equally
    steps: Costs  # the innermost ones that ran, by command
    sizes: list[Sizes]  # the day's last few that differed


def count(txn: Transaction, build: Build, steps: Sequence[StepReport], *, aside: bool) -> None:
    key = f"{COSTS}{day_at(build.started)}/{name_for(build.project)}"
    before: Row = txn.get_json(key) or _empty(build)
    row = of(build, steps, aside=aside)
    row["misses"] += before["misses"]
    for part in ("files", "steps"):
        add(row[part], before[part])
        row[part] = costliest(row[part], _MOST_COSTS)
    last = [each | {"at": 0} for each in before["sizes"][-1:]]
    new = [each for each in row["sizes"] if each | {"at": 0} not in last]
    row["sizes"] = [*before["sizes"], *new][-_MOST_SIZES:]
    txn.put_json(key, row)


def of(build: Build, steps: Sequence[StepReport], *, aside: bool) -> Row:
    """The row of one Build. The outputs of other refs and of trials are not the project's."""
    result = build.result
    row = _empty(build)
    row["misses"] += result.cache.outcome == "miss"
    if row["misses"] and result.cache.reason in FILE_REASONS:
        share = result.duration_ms // (len(result.cache.changed) or 1)
        row["files"] = {path: [1, share] for path in result.cache.changed}
    for step in steps:
        if step.outcome == "ran" and not step.children:
            add(row["steps"], {cut(step.command, _LONGEST_NAME): [1, step.duration_ms]})
    if result.artifacts and not aside:
        total = sum(each.size for each in result.artifacts)
        largest = {each.path: each.size for each in result.artifacts[:_MOST_ARTIFACTS]}
        target = build.target or build.command
        row["sizes"] = [
            Sizes(at=build.started, target=cut(target, _LONGEST_NAME), total=total, largest=largest)
        ]
    return row


def _empty(build: Build) -> Row:
    return Row(name=build.project, misses=0, files={}, steps={}, sizes=[])


def add(totals: Costs, more: Costs) -> None:
    for name, (times, ms) in more.items():
        before = totals.get(name, (0, 0))
        totals[name] = [before[0] + times, before[1] + ms]


def costliest(costs: Costs, most: int) -> Costs:
    return dict(heapq.nlargest(most, costs.items(), lambda item: item[1][1]))


def rows(txn: Transaction, first_day: str) -> list[Row]:
    first = COSTS + first_day
    return [row for key in txn.keys(COSTS) if key >= first and (row := txn.get_json(key))]
