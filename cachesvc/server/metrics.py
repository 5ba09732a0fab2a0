"""What /metrics tells Prometheus. No label names a user or a project."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from cachesvc.server.fairness import Queue

_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600)  # a choice: from a hit to a long build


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

    def add(self, collector: Collector) -> None:
        self._registry.register(collector)

    def count(self, tool: str, outcome: str, seconds: float) -> None:
        self._calls.labels(tool, outcome).inc()
        self._seconds.labels(tool).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
