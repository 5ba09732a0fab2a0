"""What /metrics tells Prometheus. No label names a user or a project."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from cachesvc.model.answers import Worker
from cachesvc.model.result import MissReason, Result
from cachesvc.server.fairness import Queue
from cachesvc.server.space.usage import Usage

_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600)  # a choice: from a hit to a long build
_SAVERS = ("hit", "steps")


class Metrics:
    def __init__(self, queue: Queue) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._calls = Counter("cachesvc_calls", "Calls", ("tool", "outcome"), registry=registry)
        self._seconds = Histogram(
            "cachesvc_call_seconds",
            "Time of a call",
            ("tool",),
            buckets=_SECONDS,
            registry=registry,
        )
        running = Gauge("cachesvc_builds_running", "Builds that run", registry=registry)
        running.set_function(queue.running.total)
        waiting = Gauge("cachesvc_builds_waiting", "Builds in the queue", registry=registry)
        waiting.set_function(queue.waiting.__len__)
        counter, gauge = partial(Counter, registry=registry), partial(Gauge, registry=registry)
        self._hits = counter("cachesvc_hits_total", "Builds that hit")
        self._misses = counter("cachesvc_misses_total", "Builds that missed", ("reason",))
        self._saved = counter(
            "cachesvc_saved_seconds_total", "Time saved, by hits or by Steps", ("by",)
        )
        self._spent = counter("cachesvc_build_seconds_total", "Time that misses took")
        # A series that began at 1 would hide its first event from `increase`.
        for labelled, values in ((self._misses, get_args(MissReason)), (self._saved, _SAVERS)):
            for value in values:
                labelled.labels(value)
        self._disk = gauge("cachesvc_disk_bytes", "Disk use", ("part",))
        self._disk_cap = gauge("cachesvc_disk_cap_bytes", "`disk_size`, or +Inf")
        self._workers = gauge("cachesvc_workers", "Workers that answer")
        self._places = gauge("cachesvc_worker_places", "Builds that they can run at once")
        self._busy = gauge("cachesvc_worker_builds_running", "Builds that they run")

    def add(self, collector: Collector) -> None:
        self._registry.register(collector)

    def count(self, tool: str, outcome: str, seconds: float) -> None:
        self._calls.labels(tool, outcome).inc()
        self._seconds.labels(tool).observe(seconds)

    def count_build(self, result: Result) -> None:
        """From any thread. Counted here, as the counts in a store go when it is cleared."""
        cache = result.cache
        if cache.outcome == "hit":
            self._hits.inc()
            self._saved.labels("hit").inc(cache.saved_ms / 1000)
        elif cache.outcome == "miss":
            self._misses.labels(cache.reason or "new").inc()
            self._saved.labels("steps").inc(cache.saved_ms / 1000)
            self._spent.inc(result.duration_ms / 1000)

    def text(self, usage: Usage, workers: Sequence[Worker]) -> bytes:
        for part, size in usage.parts._asdict().items():
            self._disk.labels(part).set(size)
        self._disk_cap.set(usage.cap or float("inf"))
        self._workers.set(len(workers))
        self._places.set(sum(each.builds for each in workers))
        self._busy.set(sum(each.running for each in workers))
        return generate_latest(self._registry)
