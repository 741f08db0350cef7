# GNU General Public License v3.0+ (see COPYING)
"""trt_engines_metrics_file: the state of the device, for node_exporter's textfile collector."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterator

from .._contract.order import Placement
from .._contract.report import Report
from .._errors import Cause, FleetError
from .._store.foreign_paths import directory_of, replace_in
from .._store.layout import Store
from .._system.exposition import Sample, engine_samples, exposition
from .._system.files import read_text
from .inspection import Inspection


def _status(report: Report, failure: FleetError | None) -> str:
    if report.quarantine:
        return "quarantined"
    if failure and failure.cause != Cause.WINDOW:
        return "busy" if failure.cause == Cause.BUSY else "failed"
    if report.is_unhealthy:
        return "unhealthy"
    if report.open_probation:
        return "probation"
    if report.staged:
        return "staged"
    return "stale" if report.reasons else "current"


def _samples(store: Store, report: Report, failure: FleetError | None) -> Iterator[Sample]:
    labels = {"store": store.root}
    board = report.board
    cause = failure.cause if failure else None
    yield Sample("host_status", {**labels, "status": _status(report, failure), "cause": cause})
    setup = {
        "module": board.module,
        "jetpack": board.jetpack,
        "tensorrt": report.tensorrt.version if report.tensorrt else None,
        "power_mode": board.power_mode.name if board.power_mode else None,
    }
    yield Sample("host_info", {**labels, **setup})
    yield Sample("host_resets", labels, report.resets)
    for name, engine in report.engines.items():
        facts = engine.to_json()
        latency = facts.get("latency") or {}
        yield from engine_samples(
            {**labels, "model": name},
            engine.version,
            facts.get("precision"),
            engine.state,
            bool(engine.degraded),
            latency.get("mean_ms"),
        )


def write(store: Store, name: str, report: Report, failure: FleetError | None) -> None:
    """``failure`` is that of the last job. The directory is the exporter's, so no link in it is followed."""
    text = exposition(_samples(store, report, failure or report.unresolved_failure))
    with directory_of(Path(name)) as directory:
        replace_in(directory, Path(name).name, [text.encode(errors="replace")], Placement())


def refresh(device: Inspection, report: Report) -> None:
    """Write the file again if its status is out of date, since the application's health changes with no job."""
    name = device.order.options.metrics_file
    if not (name and os.path.isfile(name)):
        return
    status = _status(report, report.unresolved_failure)
    if f'status="{status}"' not in (read_text(name) or ""):
        with contextlib.suppress(FleetError, OSError):
            write(device.store, name, report, None)


def discard(name: str) -> None:
    if os.path.lexists(name):
        with contextlib.suppress(FleetError), directory_of(Path(name)) as directory:
            os.unlink(Path(name).name, dir_fd=directory)


def is_outdated(device: Inspection, report: Report) -> bool:
    """This is asked only of a device with no other work, so a failure that the file still shows is over."""
    if not report.engines:
        return False
    name = device.order.options.metrics_file
    if name and (report.last_failure or not os.path.isfile(name)):
        return True
    return name != device.contents.options.metrics_file
