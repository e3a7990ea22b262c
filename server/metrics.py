"""Prometheus metrics. Calls are counted in plain containers, which cost a tenth of the client library's counters."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

_BOUNDS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0)


class Metrics:
    def __init__(self) -> None:
        self.episodes: defaultdict[str, int] = defaultdict(int)
        self.refusals: defaultdict[int, int] = defaultdict(int)
        self.grades: defaultdict[bool, int] = defaultdict(int)
        self._calls: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._buckets = [0] * (len(_BOUNDS) + 1)
        self._seconds = 0.0
        self._live = 0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_call(self, tool: str, source: str, seconds: float) -> None:
        self._calls[tool, source] += 1
        self._buckets[bisect_left(_BOUNDS, seconds)] += 1
        self._seconds += seconds

    def exposition(self, live_episodes: int) -> bytes:
        self._live = live_episodes
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("toolfarm_episodes", "Episodes held now.", self._live)
        counters: list[tuple[str, str, list[str], Mapping[Any, int]]] = [
            ("calls", "Tool calls answered.", ["tool", "source"], self._calls),
            ("episode_events", "What happened to episodes.", ["event"], {(k,): n for k, n in self.episodes.items()}),
            ("refusals", "Requests turned down.", ["status"], {(k,): n for k, n in self.refusals.items()}),
            ("grades", "Gradings.", ["passed"], {(str(k).lower(),): n for k, n in self.grades.items()}),
        ]
        for name, meaning, labels, counts in counters:
            family = CounterMetricFamily(f"toolfarm_{name}", meaning, labels=labels)
            for values, count in counts.items():
                family.add_metric([str(value) for value in values], count)
            yield family
        buckets = list(zip([*map(str, _BOUNDS), "+Inf"], accumulate(self._buckets)))
        yield HistogramMetricFamily("toolfarm_call_seconds", "Time to answer a tool call.", buckets, self._seconds)
