"""Latency among hosts that ought to be alike."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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


class _Setup(NamedTuple):
    """What the hosts of one class have in common."""

    model: str
    module: str
    tensorrt: str
    power_mode: str
    precision: str


def _outliers(latencies: dict[str, float], median: float) -> list[str]:
    """The hosts that are far from the median, the farthest first."""
    if len(latencies) < _FEWEST_HOSTS:
        return []
    distances = {host: abs(value - median) for host, value in latencies.items()}
    allowed = max(_DEVIATIONS * statistics.median(distances.values()), _LEAST_SHARE * median)
    outliers = [host for host, distance in distances.items() if distance > allowed]
    return sorted(outliers, key=lambda host: distances[host], reverse=True)


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _latency_class(setup: _Setup, engines: dict[str, EngineRow]) -> LatencyClass:
    """``engines`` are by host."""
    latencies = {host: engine.latency_ms for host, engine in engines.items() if engine.latency_ms}
    median = statistics.median(latencies.values())
    return LatencyClass(
        **setup._asdict(),
        median_ms=median,
        previous_median_ms=_median([engine.previous_latency_ms for engine in engines.values()]),
        change_percent=_median([engine.change_percent for engine in engines.values()]),
        latencies_ms=latencies,
        outliers=_outliers(latencies, median),
    )


def latency_classes(hosts: Sequence[HostRow]) -> list[LatencyClass]:
    members: dict[_Setup, dict[str, EngineRow]] = collections.defaultdict(dict)
    for host in hosts:
        for engine in host.engines:
            # An invalid engine was timed on another TensorRT or GPU than the host has now.
            if engine.latency_ms and engine.state != "invalid":
                power_mode = engine.power_mode or host.power_mode
                setup = _Setup(engine.name, host.module, host.tensorrt, power_mode, engine.precision)
                members[setup][host.name] = engine
    return [_latency_class(setup, members[setup]) for setup in sorted(members)]
