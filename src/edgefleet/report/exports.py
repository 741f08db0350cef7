"""The report for programs and spreadsheets."""

from __future__ import annotations

import csv
import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable

from .attention import count_conditions, needing_attention
from .latency import latency_classes
from .rows import Attempt, EngineRow, HostRow
from .versions import version_spread

_OF_HOST = (
    "condition",
    "why",
    "message",
    "last_seen",
    "module",
    "jetpack",
    "tensorrt",
    "power_mode",
    "clocks_locked",
    "release",
    "resets",
)
_OF_ENGINE = (
    "state",
    "stale_reasons",
    "precision",
    "degraded",
    "verified",
    "latency_ms",
    "previous_latency_ms",
    "change_percent",
    "build_seconds",
    "size",
    "sha256",
    "onnx_sha256",
)
_OF_SCORE = ("metric", "score", "previous_score")
_COLUMNS = ("host", *_OF_HOST, "engine", *_OF_ENGINE, "outlier", "version", "should_run", *_OF_SCORE)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    value = " ".join(printable(value).split())
    # A spreadsheet takes these for the start of a formula, quoted or not.
    return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value


def _engine_cells(host: HostRow, engine: EngineRow, *, is_outlier: bool) -> dict[str, Any]:
    return {
        "engine": engine.name,
        "outlier": is_outlier,
        "version": engine.version,
        "should_run": host.should_run_of(engine),
        **{name: getattr(engine, name) for name in (*_OF_ENGINE, *_OF_SCORE)},
    }


def as_csv(hosts: Sequence[HostRow]) -> str:
    """A line for each engine, and one for a host that has none."""
    outliers = {(host, group.model) for group in latency_classes(hosts) for host in group.outliers}
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)

    def write(cells: Mapping[str, Any]) -> None:
        writer.writerow([_cell(cells.get(column, "")) for column in _COLUMNS])

    for host in hosts:
        host_cells = {"host": host.name, **{name: getattr(host, name) for name in _OF_HOST}}
        for engine in host.engines:
            write(host_cells | _engine_cells(host, engine, is_outlier=(host.name, engine.name) in outliers))
        if not host.engines:
            write(host_cells | {"should_run": host.should_run_of(None)})
    return output.getvalue()


def _of_attempt(attempt: Attempt) -> dict[str, Any]:
    return {**vars(attempt), "reset": vars(attempt.reset) if attempt.reset else None}


def _of_engine(engine: EngineRow) -> dict[str, Any]:
    return {**vars(engine), "attempts": [_of_attempt(attempt) for attempt in engine.attempts]}


def _of_host(host: HostRow) -> dict[str, Any]:
    """dataclasses.asdict would do, but its copies take seconds for a large fleet."""
    return {**vars(host), "engines": [_of_engine(engine) for engine in host.engines]}


def as_document(hosts: Sequence[HostRow]) -> dict[str, Any]:
    return {
        "versions": [spread._asdict() for spread in version_spread(hosts)],
        "counts": count_conditions(hosts),
        "attention": [trouble._asdict() for trouble in needing_attention(hosts)],
        "hosts": [_of_host(host) for host in hosts],
        "latency": [dataclasses.asdict(group) for group in latency_classes(hosts)],
    }
