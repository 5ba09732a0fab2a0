"""A long past for a store: its real Builds, recorded again and again over many days."""

import random
import time

from cachesvc.store import counters, history, step_reports
from cachesvc.store.counters import costs
from cachesvc.store.store import Store

DAY = 86400


def store_at(place):
    store = Store(str(place), 10 << 30)
    store.prepare()
    return store


def repeat(store, records, count, days, *, as_released=False, steps_in=None):
    """Gives the new Records, which began between `days` ago and an hour ago."""
    chance, now = random.Random(store.place.rpartition("/")[2]), time.time()
    steps = {
        each.step_reports: step_reports.get(steps_in or store, each.step_reports)
        for each in records
        if each.step_reports
    }
    sizes = {a.path: a.size for each in records[::-1] for a in each.build.result.artifacts}
    made = []
    for ago in sorted((chance.uniform(3600, days * DAY) for _ in range(count)), reverse=True):
        record = chance.choice(records)
        build_id, result = chance.randbytes(6).hex(), record.build.result
        result = result._replace(build_id=build_id)
        if result.artifacts:
            share = 1 - (ago / days / DAY + chance.random() / 20) / 10  # they grow by a tenth
            grown = (a._replace(size=int(sizes[a.path] * share)) for a in result.artifacts)
            result = result._replace(artifacts=tuple(grown))
        if as_released:
            cache = result.cache._replace(steps=None, sandbox=None, enforced=None)
            record, result = record._replace(step_reports=None), result._replace(cache=cache)
        build = record.build._replace(build_id=build_id, started=now - ago, result=result)
        made.append(record._replace(build=build))

    def write(txn):
        for record in made:
            history.add(txn, record, store.max_size)
            counters.count(txn, record.build)
            if record.step_reports:
                costs.count(txn, record.build, steps[record.step_reports], aside=False)

    store.index.update(write)
    return made
