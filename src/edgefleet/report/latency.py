"""Latency among hosts that ought to be alike."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .rows import EngineRow, HostRow

# Iglewicz and Hoaglin's modified z-score of 3.5, in median absolute deviations.
_DEVIATIONS = 3.5 / 0.6745
# Identical boards agree so closely that the score alone would mark noise.
_LEAST_SHARE = 0.10
_FEWEST_HOSTS = 3


@dataclass(frozen=True)
class LatencyClass:
    model: str
    module: str
    tensorrt: str
    power_mode: str
    precision: str
    median_ms: float
    previous_median_ms: float | None
    change_percent: float | None  # the median of the hosts' own changes
    latencies_ms: dict[str, float]
    outliers: list[str]


def _outliers(latencies: dict[str, float], median: float) -> list[str]:
    if len(latencies) < _FEWEST_HOSTS:
        return []
    distances = {host: abs(value - median) for host, value in latencies.items()}
    allowed = max(_DEVIATIONS * statistics.median(distances.values()), _LEAST_SHARE * median)
    return sorted((host for host in distances if distances[host] > allowed), key=lambda host: -distances[host])


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def latency_classes(hosts: Sequence[HostRow]) -> list[LatencyClass]:
    members: dict[tuple[str, str, str, str, str], dict[str, EngineRow]] = collections.defaultdict(dict)
    for host in hosts:
        for engine in host.engines:
            # An invalid engine was timed on another TensorRT or GPU than the host has now.
            if engine.latency_ms and engine.state != "invalid":
                key = (engine.name, host.module, host.tensorrt, engine.power_mode or host.power_mode, engine.precision)
                members[key][host.name] = engine
    classes = []
    for key, engines in sorted(members.items()):
        latencies = {host: engine.latency_ms for host, engine in engines.items() if engine.latency_ms}
        median = statistics.median(latencies.values())
        previous = _median([engine.previous_latency_ms for engine in engines.values()])
        change = _median([engine.change_percent for engine in engines.values()])
        classes.append(LatencyClass(*key, median, previous, change, latencies, _outliers(latencies, median)))
    return classes
