"""Where things go in the page's charts. Positions are shares of a chart's width and height, in percent."""

from __future__ import annotations

import math
import zlib
from typing import NamedTuple

from .latency import LatencyClass
from .rows import Reset


class _Sensor(NamedTuple):
    key: str  # in a sample
    label: str
    unit: str
    divisor: int  # from a sample's value to that unit


_SENSORS = (
    _Sensor("power_mw", "Power", "W", 1000),
    _Sensor("temperature_c", "Temperature", "°C", 1),
    _Sensor("memory_used_mib", "Memory used", "GiB", 1024),
    _Sensor("gpu_load_percent", "GPU load", "%", 1),
    _Sensor("over_current_events", "Over-current", "events", 1),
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


def _height_of(host: str) -> int:
    """Scatters the dots so that they do not hide each other. A host has the same height in every report."""
    return 14 + zlib.crc32(host.encode()) % 44


def strip(group: LatencyClass) -> Strip:
    """The axis spans at least 10% either side of the median, so that noise looks like noise."""
    values = [*group.latencies_ms.values(), group.previous_median_ms or group.median_ms]
    low = min(*values, group.median_ms * 0.9)
    high = max(*values, group.median_ms * 1.1)

    def position(value: float) -> float:
        return round(4 + 92 * (value - low) / (high - low), 2)

    step = _step(high - low)
    outliers = set(group.outliers)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    dots = [
        Dot(position(value), _height_of(host), host, value, host in outliers)
        for host, value in group.latencies_ms.items()
    ]
    return Strip(
        dots=sorted(dots, key=lambda dot: dot.outlier),  # the outliers are drawn on top
        ticks=[(position(tick), tick) for tick in ticks],
        median=position(group.median_ms),
        previous=position(group.previous_median_ms) if group.previous_median_ms else None,
    )


def _trace(reset: Reset, sensor: _Sensor) -> Trace | None:
    """None if no sample has a value of that sensor."""
    samples = [sample for sample in reset.samples if sensor.key in sample]
    if not samples:
        return None
    series = sorted((sample["seconds"], sample[sensor.key] / sensor.divisor) for sample in samples)
    first_second, _ = series[0]
    last_second, _ = series[-1]
    duration = (last_second - first_second) or 1
    peak = max(reset.peaks.get(sensor.key, 0) / sensor.divisor, *(value for _, value in series))
    step = _step(max(peak, 1))
    top = step * (math.floor(max(peak, 1) / step) + 1)
    points = []
    for second, value in series:
        x = 100 - 100 * (last_second - second) / duration
        y = 100 - 100 * value / top
        points.append((round(x, 1), round(y, 1)))
    return Trace(sensor.label, sensor.unit, peak, top, points, first_second, last_second)


def traces(reset: Reset) -> list[Trace]:
    return [trace for sensor in _SENSORS if (trace := _trace(reset, sensor))]
