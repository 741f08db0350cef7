"""The fleet's facts as Prometheus' gauges."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from ansible_collections.edgefleet.jetson.plugins.module_utils._system.exposition import (
    Sample,
    engine_samples,
    exposition,
)

from .attention import count_conditions
from .reading import moment
from .rows import CONDITIONS, HostRow


def _of_host(row: HostRow, now: datetime.datetime) -> Iterator[Sample]:
    host_label = {"host": row.name}
    yield Sample("host_status", {**host_label, "status": row.condition, "cause": row.cause})
    if last_seen := moment(row.last_seen):
        setup = {name: getattr(row, name) for name in ("module", "jetpack", "tensorrt", "power_mode")}
        yield Sample("host_info", {**host_label, **setup})
        yield Sample("host_resets", host_label, row.resets)
        yield Sample("facts_age_seconds", host_label, round((now - last_seen).total_seconds()))
    for engine in row.engines:
        labels = {**host_label, "model": engine.name}
        yield from engine_samples(
            labels, engine.version, engine.precision, engine.state, engine.degraded, engine.latency_ms
        )
    for model, version in (row.should_run or {}).items():
        yield Sample("engine_should_run", {**host_label, "model": model, "version": version})


def as_metrics(hosts: Sequence[HostRow], now: datetime.datetime) -> str:
    counts = count_conditions(hosts)
    samples = [Sample("hosts", {"status": condition}, counts.get(condition, 0)) for condition in CONDITIONS]
    for row in hosts:
        samples += _of_host(row, now)
    return exposition(samples)
