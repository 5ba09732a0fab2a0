"""Sum the counters up."""

import os
from collections import Counter
from collections.abc import Callable

from cachesvc.config.project import identity_of
from cachesvc.model.answers import Count, Stats, Tally, Worker
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.observations import CPU
from cachesvc.sandbox.view import within
from cachesvc.service import workers
from cachesvc.store import counters, entries, garbage, saved

_MOST_PROJECTS = _MOST_FILES = 10  # a choice: both tables fit one screen


def stats(context: Context, since: float | None) -> Stats:
    store = context.store
    rows, entry_count = store.index.read(
        lambda txn: (counters.rows(txn, since), sum(1 for _ in txn.keys(entries.ENTRY)))
    )
    if root := context.rights.root:
        own = identity_of(root)
        rows = [row for row in rows if within(row["name"], root) or within(row["name"], own)]
    projects = _tally(rows, lambda row: row["name"])
    hits, misses = sum(each.hits for each in projects), sum(each.misses for each in projects)
    reasons, files = Counter[str](), Counter[str]()
    for row in rows:
        reasons.update(row["reasons"])
        files.update({_full_name(row["name"], path): n for path, n in row["files"].items()})
    remote_hits, pulled, pushed = (sum(r[name] for r in rows) for name in counters.REMOTE_FIELDS)
    alive: tuple[Worker, ...] = ()
    notes: tuple[str, ...] = ()
    if context.settings.temporal and context.rights.sees_host:
        try:
            alive = workers.alive(context.settings)
        except CachesvcError as error:
            notes = (str(error),)
    return Stats(
        workers=alive,
        notes=notes,
        hits=hits,
        misses=misses,
        local_hits=hits - remote_hits,
        remote_hits=remote_hits,
        pulled_bytes=pulled,
        pushed_bytes=pushed,
        hit_rate=hits / (hits + misses) if hits + misses else None,
        saved_ms=sum(each.saved_ms for each in projects),
        steps_saved_ms=sum(row.get("steps_saved_ms", 0) for row in rows),
        build_ms=sum(each.build_ms for each in projects),
        entries=entry_count,
        size_bytes=garbage.size(store),
        saved_files_bytes=saved.size(store),
        max_size_bytes=store.max_size,
        store=store.place,
        projects=tuple(sorted(projects, key=lambda t: -t.hits - t.misses)[:_MOST_PROJECTS]),
        days=tuple(sorted(_tally(rows, counters.day_of))),
        reasons=tuple(Count(*each) for each in reasons.most_common()),
        files=tuple(Count(*each) for each in files.most_common(_MOST_FILES)),
    )


def _tally(found: list[counters.Row], name_of: Callable[[counters.Row], str]) -> list[Tally]:
    totals: dict[str, list[int]] = {}
    for row in found:
        sums = totals.setdefault(name_of(row), [0, 0, 0, 0])
        for at, amount in enumerate((row["hits"], row["misses"], row["saved_ms"], row["build_ms"])):
            sums[at] += amount
    return [Tally(name, *sums) for name, sums in totals.items()]


def _full_name(project: str, changed: str) -> str:
    return changed if changed == CPU.path else os.path.join(project, changed)
