"""The fleet's facts as Prometheus' gauges."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from ansible_collections.edgefleet.jetson.plugins.module_utils._system.exposition import (
    Sample,
    engine_samples,
    exposition,
)

from .reading import moment
from .rows import CONDITIONS, HostRow


def _of_host(row: HostRow, now: datetime.datetime) -> Iterator[Sample]:
    own = {"host": row.name}
    yield Sample("host_status", {**own, "status": row.condition, "cause": row.cause})
    if last_seen := moment(row.last_seen):
        setup = {name: getattr(row, name) for name in ("module", "jetpack", "tensorrt", "power_mode")}
        yield Sample("host_info", {**own, **setup})
        yield Sample("host_resets", own, row.resets)
        yield Sample("facts_age_seconds", own, round((now - last_seen).total_seconds()))
    for each in row.engines:
        shown = (each.version, each.precision, each.state, each.degraded, each.latency_ms)
        yield from engine_samples({**own, "model": each.name}, *shown)
    for model, version in (row.should_run or {}).items():
        yield Sample("engine_should_run", {**own, "model": model, "version": version})


def as_metrics(hosts: Sequence[HostRow], now: datetime.datetime) -> str:
    counts = [Sample("hosts", {"status": each}, sum(row.condition == each for row in hosts)) for each in CONDITIONS]
    return exposition([*counts, *(sample for row in hosts for sample in _of_host(row, now))])
