# GNU General Public License v3.0+ (see COPYING)
"""trt_engines_metrics_file: how the device stands, for node_exporter's textfile collector."""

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


def _status(found: Report, failure: FleetError | None) -> str:
    if found.quarantine:
        return "quarantined"
    if failure and failure.cause != Cause.WINDOW:
        return "busy" if failure.cause == Cause.BUSY else "failed"
    if found.is_unhealthy:
        return "unhealthy"
    if found.open_probation:
        return "probation"
    return "staged" if found.staged else "stale" if found.reasons else "current"


def _samples(store: Store, found: Report, failure: FleetError | None) -> Iterator[Sample]:
    own, board = {"store": store.root}, found.board
    yield Sample("host_status", {**own, "status": _status(found, failure), "cause": failure and failure.cause})
    setup = {
        "tensorrt": found.tensorrt and found.tensorrt.version,
        "power_mode": board.power_mode and board.power_mode.name,
    }
    yield Sample("host_info", {**own, "module": board.module, "jetpack": board.jetpack, **setup})
    yield Sample("host_resets", own, found.resets)
    for name, engine in found.engines.items():
        facts = engine.to_json()
        shown = (engine.version, facts.get("precision"), engine.state, bool(engine.degraded))
        yield from engine_samples({**own, "model": name}, *shown, (facts.get("latency") or {}).get("mean_ms"))


def write(store: Store, name: str, found: Report, failure: FleetError | None) -> None:
    """``failure`` is that of the last job. The directory is the exporter's, so no link in it is followed."""
    text = exposition(_samples(store, found, failure or found.unresolved_failure))
    with directory_of(Path(name)) as directory:
        replace_in(directory, Path(name).name, [text.encode(errors="replace")], Placement())


def refresh(device: Inspection, found: Report) -> None:
    """The application's health changes with no job."""
    name = device.order.options.metrics_file
    status = _status(found, found.unresolved_failure)
    if name and os.path.isfile(name) and f'status="{status}"' not in (read_text(name) or ""):
        with contextlib.suppress(FleetError, OSError):
            write(device.store, name, found, None)


def discard(name: str) -> None:
    if os.path.lexists(name):
        with contextlib.suppress(FleetError), directory_of(Path(name)) as directory:
            os.unlink(Path(name).name, dir_fd=directory)


def is_outdated(device: Inspection, found: Report) -> bool:
    """Of a device with no other work, whose last failure is therefore over."""
    name = device.order.options.metrics_file
    is_wrong = name and (found.last_failure or not os.path.isfile(name))
    return bool(found.engines and (is_wrong or name != device.contents.options.metrics_file))
