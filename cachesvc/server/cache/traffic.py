"""Count the shared cache's requests, for the team's page and for Prometheus."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cachesvc.server.cache.objects import Objects


class Traffic(Collector):
    """Since the server started. Used only on the event loop.

    A protocol is cachesvc, ccache, sccache, gradle, bazel, turborepo or other. An outcome is hit,
    miss, write, delete, look (a HEAD, a listing), refused or error.
    """

    def __init__(self, objects: Objects) -> None:
        self.requests = Counter[tuple[str, str]]()  # by protocol and outcome
        self.bytes = Counter[tuple[str, str]]()  # by protocol, and sent or received
        self.objects = objects

    def collect(self) -> Iterator[Metric]:
        objects = self.objects
        for name, meaning, label, counts in (
            ("requests", "Requests to the shared cache", "outcome", self.requests),
            ("transfer_bytes", "Bytes of objects moved", "direction", self.bytes),
        ):
            family = CounterMetricFamily(
                f"cachesvc_cache_{name}", meaning, labels=("protocol", label)
            )
            for labels, count in sorted(counts.items()):
                family.add_metric(labels, count)
            yield family
        yield CounterMetricFamily("cachesvc_cache_evictions", "Objects evicted", objects.evicted)
        yield GaugeMetricFamily("cachesvc_cache_objects", "Objects in the cache", objects.count)
        yield GaugeMetricFamily("cachesvc_cache_used_bytes", "Their size on disk", objects.used)
        yield GaugeMetricFamily("cachesvc_cache_size_bytes", "The cap on that", objects.cap)
