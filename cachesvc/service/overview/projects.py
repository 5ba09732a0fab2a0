"""Sum the rows of counts and costs up, for one project."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cachesvc.model.answers import Count
from cachesvc.model.overview import Cost, Day, ProjectUse, Series
from cachesvc.store import counters
from cachesvc.store.counters import costs

# Choices: what fits a card, and about a point for every other pixel of a small chart.
_MOST_COSTS, _MOST_TARGETS, _MOST_POINTS = 10, 3, 120


class Sums:
    def __init__(self) -> None:
        self.requests = 0
        self._days = defaultdict[str, list[int]](lambda: [0] * (len(Day._fields) - 1))
        self._reasons = Counter[str]()
        self._files: costs.Costs = {}
        self._steps: costs.Costs = {}
        self._sizes = defaultdict[tuple[str, str], list[costs.Sizes]](list)  # by target and user

    def add_counts(self, day: str, row: counters.Row) -> None:
        by_steps = row.get("steps_saved_ms", 0)
        amounts = row["hits"], row["misses"], row["saved_ms"], by_steps, row["build_ms"]
        sums = self._days[day]
        for at, amount in enumerate(amounts):
            sums[at] += amount
        for reason, misses in row["reasons"].items():
            self._reasons[reason] += misses
        self.requests += row["hits"] + row["misses"]

    def add_costs(self, row: costs.Row, user: str) -> None:
        costs.add(self._files, row["files"])
        costs.add(self._steps, row["steps"])
        for each in row["sizes"]:
            self._sizes[each["target"], user].append(each)

    def use(self, name: str) -> ProjectUse:
        return ProjectUse(
            name,
            tuple(Day(day, *sums) for day, sums in sorted(self._days.items())),
            tuple(Count(*each) for each in self._reasons.most_common()),
            _costliest(self._files),
            _costliest(self._steps),
            tuple(_series(self._sizes)),
        )


def _costliest(found: costs.Costs) -> tuple[Cost, ...]:
    return tuple(Cost(name, *each) for name, each in costs.costliest(found, _MOST_COSTS).items())


def _series(sizes: Mapping[tuple[str, str], list[costs.Sizes]]) -> Iterator[Series]:
    """Of what each target made last. The total also follows outputs whose names hold a hash.

    A line is one user's. Another's folder of the same name may hold another branch, or another
    project, and a line through both would show growth that never was.
    """
    is_shared, seen, turns = len({user for _, user in sizes}) > 1, Counter[str](), {}
    for target, user in sorted(sizes, key=lambda each: -len(sizes[each])):
        turns[target, user] = seen[target]  # each target once, before any for a second user
        seen[target] += 1
    for target, user in sorted(turns, key=turns.__getitem__)[:_MOST_TARGETS]:
        builds, whose = sorted(sizes[target, user], key=lambda b: b["at"]), user * is_shared
        if len(builds[-1]["largest"]) > 1:
            points = [(int(b["at"]), b["total"]) for b in builds]
            yield Series(None, target, whose, _thinned(points))
        for path in builds[-1]["largest"]:
            points = [(int(b["at"]), b["largest"][path]) for b in builds if path in b["largest"]]
            yield Series(path, target, whose, _thinned(points))


def _thinned(points: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """The first, and the last of each equal slice of time."""
    start, span = points[0][0], points[-1][0] - points[0][0] + 1
    slices = {(at - start) * _MOST_POINTS // span: (at, size) for at, size in points[1:]}
    return tuple(dict.fromkeys((points[0], *slices.values())))
