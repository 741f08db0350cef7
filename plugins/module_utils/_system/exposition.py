# GNU General Public License v3.0+ (see COPYING)
"""Prometheus' text format. A device and the controller give the same gauges, so one set of alert rules serves both."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, NamedTuple

_GAUGES = {
    "hosts": "How many hosts have this status.",
    "host_status": "1 for the status that the host has, with the cause of a failure.",
    "host_info": "The board, its TensorRT and its power mode.",
    "host_resets": "Resets by builds, which count towards quarantine.",
    "facts_age_seconds": "How long ago the host last answered a run.",
    "engine_info": "The version, the precision and the state of each model's engine.",
    "engine_should_run": "The version of each model that the release log says the host should run.",
    "engine_loadable": "Whether an engine is live that this TensorRT and GPU can load.",
    "engine_degraded": "Whether the live engine was built with other settings than declared.",
    "engine_latency_seconds": "The mean latency of the live engine, as measured when it was proven.",
}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class Sample(NamedTuple):
    gauge: str
    labels: Mapping[str, object]
    value: float = 1


def engine_samples(
    labels: Mapping[str, object], version: object, precision: object, state: str, degraded: bool, mean_ms: float | None
) -> Iterator[Sample]:
    yield Sample("engine_info", {**labels, "version": version, "precision": precision, "state": state})
    yield Sample("engine_loadable", labels, state in ("current", "outdated"))
    yield Sample("engine_degraded", labels, degraded)
    if mean_ms is not None:
        yield Sample("engine_latency_seconds", labels, mean_ms / 1000)


def _sample_line(sample: Sample) -> str:
    labels = ",".join(f'{name}="{str(value).translate(_ESCAPES)}"' for name, value in sample.labels.items() if value)
    return f"edgefleet_{sample.gauge}{{{labels}}} {sample.value:.10g}\n"


def exposition(samples: Iterable[Sample]) -> str:
    lines_by_gauge: dict[str, list[str]] = {gauge: [] for gauge in _GAUGES}
    for sample in samples:
        lines_by_gauge[sample.gauge].append(_sample_line(sample))
    lines = []
    for gauge, sample_lines in lines_by_gauge.items():
        if sample_lines:
            lines.append(f"# HELP edgefleet_{gauge} {_GAUGES[gauge]}\n")
            lines.append(f"# TYPE edgefleet_{gauge} gauge\n")
            lines += sample_lines
    return "".join(lines)
