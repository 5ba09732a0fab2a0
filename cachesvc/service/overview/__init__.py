"""The figures of the page, from one store or from those of a team.

They come from the rows of counts and costs, which reach further back than the history and are far
fewer. Of the history, only the newest Builds are read.
"""

import contextlib
import heapq
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from cachesvc.model.errors import CachesvcError
from cachesvc.model.overview import BuildLine, Disk, Overview, UserUse, Workers
from cachesvc.model.result import Result
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes import wording
from cachesvc.service import workers
from cachesvc.service.overview import opening
from cachesvc.service.overview.projects import Sums
from cachesvc.service.overview.sources import Source, disk_of
from cachesvc.store import counters, history
from cachesvc.store.counters import costs
from cachesvc.store.history import Record
from cachesvc.store.step_reports import cut
from cachesvc.store.store import Store

DAY = 86400
USUAL_DAYS = 30
_LISTED, _LISTED_AND_OPENED = 200, 60  # choices: a team's last hours, and a file of a few MiB
_LONGEST_TEXT = 200  # a choice: more than a line of the list shows


def of_store(context: Context, since: float | None) -> tuple[Overview, Disk, Workers | None]:
    found = None
    if context.settings.temporal:
        try:
            found = Workers(workers.alive(context.settings))
        except CachesvcError as error:
            found = Workers((), str(error))
    figures = overview([Source(context.store)], since, with_builds_opened=True)
    return figures, disk_of(context.store), found


def overview(
    sources: Sequence[Source], since: float | None, *, with_builds_opened: bool
) -> Overview:
    """For whole days, from the one that holds the moment so many seconds ago."""
    now = time.time()
    since = (USUAL_DAYS - 1) * DAY if since is None else min(since, counters.KEPT_SECONDS)
    first_day = counters.day_at(now - since)
    midnight = time.mktime(time.strptime(first_day, "%Y-%m-%d"))
    sums, users = defaultdict[str, Sums](Sums), []
    notes: dict[str, None] = {}
    for source in sources:
        with _noting(source, notes):
            users.append(_add(source, first_day, midnight, sums))
    recent = _recent(sources, _LISTED_AND_OPENED if with_builds_opened else _LISTED, notes)
    for source, record in recent:  # a hit can bring back earlier sizes, and no row says so
        if record.build.result.cache.outcome == "hit" and record.build.started >= midnight:
            row = costs.of(record.build, (), aside=record.aside)
            sums[source.name_of(record.build.project)].add_costs(row, source.user)
    names = _short([*sums, *(source.name_of(each.build.project) for source, each in recent)])
    lines = [
        _line(source, record, names[source.name_of(record.build.project)], with_builds_opened)
        for source, record in recent
    ]
    busiest = sorted(sums, key=lambda name: -sums[name].requests)
    return Overview(
        now,
        first_day,
        counters.day_at(now),
        time.strftime("%Z"),
        tuple(sums[name].use(names[name]) for name in busiest),
        tuple(sorted(users, key=lambda user: -user.hits - user.misses)),
        tuple(lines),
        tuple(notes),
    )


@contextlib.contextmanager
def _noting(source: Source, notes: dict[str, None]) -> Iterator[None]:
    """One user's broken store must not hide the team."""
    try:
        yield
    except CachesvcError:
        if not source.user:
            raise
        notes[f"The store of {source.user} cannot be read, so it is left out."] = None


def _add(source: Source, first_day: str, midnight: float, sums: dict[str, Sums]) -> UserUse:
    with source.reading() as store:
        counted, rows = store.index.read(
            lambda txn: (counters.rows(txn, time.time() - midnight), costs.rows(txn, first_day))
        )
        if sum(row["misses"] for row in counted) > sum(row["misses"] for row in rows):
            rows += _released_costs(store, midnight)

    @cache
    def sums_of(project: str) -> Sums | None:
        return sums[source.name_of(project)] if source.shows(project) else None

    totals = Counter[str]()
    for row in counted:
        if project := sums_of(row["name"]):
            project.add_counts(max(first_day, counters.day_of(row)), row)
            for field in ("hits", "misses", "saved_ms", "build_ms"):
                totals[field] += row[field]
    for cost in rows:
        if project := sums_of(cost["name"]):
            project.add_costs(cost, source.user)
    return UserUse(source.user, *(totals[field] for field in UserUse._fields[1:]))


def _released_costs(store: Store, midnight: float) -> Iterator[costs.Row]:
    """Version 0.1.0 writes no row of costs, so the history stands in for as far as it reaches."""
    for record in history.released_misses(store, midnight):
        if record.build.result.duration_ms:  # else it was interrupted, and never counted
            yield costs.of(record.build, (), aside=record.aside)


def _recent(
    sources: Sequence[Source], most: int, notes: dict[str, None]
) -> list[tuple[Source, Record]]:
    starts: list[float] = []
    for source in sources:
        with _noting(source, notes), source.reading() as store:
            starts += store.index.read(lambda txn: history.starts(txn, most))
    earliest, found = min(heapq.nlargest(most, starts), default=0), []
    for source in sources:
        with _noting(source, notes), source.reading() as store:
            records = history.since(store, earliest)
            found += [(source, each) for each in records if source.shows(each.build.root)]
    return sorted(found, key=lambda each: -each[1].build.started)


def _short(projects: Sequence[str]) -> dict[str, str]:
    """The name of each one's folder, or its whole path if another has the same."""
    names = {project: os.path.basename(project) or project for project in projects}
    uses = Counter(names.values())
    return {project: name if uses[name] == 1 else project for project, name in names.items()}


def _line(source: Source, record: Record, project: str, is_opened: bool) -> BuildLine:
    build, result = record.build, record.build.result
    verdict = result.cache
    return BuildLine(
        build.build_id,
        source.user,
        project,
        build.started,
        cut(build.command, _LONGEST_TEXT),
        result.status,
        verdict.outcome,
        cut(_cause(result), _LONGEST_TEXT),
        result.duration_ms,
        verdict.saved_ms,
        opening.opened(source.store, record, opening.IN_A_FILE) if is_opened else None,
    )


def _cause(result: Result) -> str:
    if result.errors:
        first = result.errors[0]
        return ": ".join(filter(None, (first.file, first.message.partition("\n")[0])))
    if result.status not in ("success", "running", "cancelled"):
        return result.summary
    return wording.cause(result.cache.reason, result.cache.changed) if result.cache.reason else ""
