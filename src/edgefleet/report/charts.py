"""Where things go in the page's charts. Positions are shares of a chart's width and height, in percent."""

from __future__ import annotations

import math
import zlib
from typing import NamedTuple

from .latency import LatencyClass
from .rows import Reset

# A sample's key, its label, its unit, and what to divide by for that unit.
_SENSORS = (
    ("power_mw", "Power", "W", 1000),
    ("temperature_c", "Temperature", "°C", 1),
    ("memory_used_mib", "Memory used", "GiB", 1024),
    ("gpu_load_percent", "GPU load", "%", 1),
    ("over_current_events", "Over-current", "events", 1),
)


class Dot(NamedTuple):
    x: float
    y: float
    host: str
    value: float
    outlier: bool


class Strip(NamedTuple):
    dots: list[Dot]
    ticks: list[tuple[float, float]]  # a position and its value
    median: float
    previous: float | None


class Trace(NamedTuple):
    label: str
    unit: str
    peak: float
    top: float  # the value at the upper edge; the lower one is zero
    points: list[tuple[float, float]]
    first_second: float
    last_second: float


def _step(span: float) -> float:
    """A round distance between ticks, for about four of them."""
    power = 10.0 ** math.floor(math.log10(span / 4))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)


def strip(group: LatencyClass) -> Strip:
    """The axis spans at least 10% either side of the median, so that noise looks like noise."""
    values = [*group.latencies_ms.values(), group.previous_median_ms or group.median_ms]
    low, high = min(*values, group.median_ms * 0.9), max(*values, group.median_ms * 1.1)

    def position(value: float) -> float:
        return round(4 + 92 * (value - low) / (high - low), 2)

    step, outliers = _step(high - low), set(group.outliers)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    dots = [
        Dot(position(value), 14 + zlib.crc32(host.encode()) % 44, host, value, host in outliers)
        for host, value in group.latencies_ms.items()
    ]
    return Strip(
        sorted(dots, key=lambda dot: dot.outlier),
        [(position(tick), tick) for tick in ticks],
        position(group.median_ms),
        position(group.previous_median_ms) if group.previous_median_ms else None,
    )


def traces(reset: Reset) -> list[Trace]:
    found = []
    for key, label, unit, divisor in _SENSORS:
        series = sorted((sample["seconds"], sample[key] / divisor) for sample in reset.samples if key in sample)
        if not series:
            continue
        first, last = series[0][0], series[-1][0]
        peak = max(reset.peaks.get(key, 0) / divisor, *(value for _, value in series))
        step = _step(max(peak, 1))
        top = step * (math.floor(max(peak, 1) / step) + 1)
        points = [
            (round(100 - 100 * (last - second) / (last - first or 1), 1), round(100 - 100 * value / top, 1))
            for second, value in series
        ]
        found.append(Trace(label, unit, peak, top, points, first, last))
    return found
