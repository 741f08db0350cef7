# GNU General Public License v3.0+ (see COPYING)
"""Is the device fit to build now?"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from .._board import sensors
from .._contract.order import Model
from .._errors import Cause, FleetError
from .._system.busy import require_idle
from .._system.files import MIB, require_room
from .context import Context

_DISK_MARGIN_BYTES = 64 * MIB
_LEAST_MEMORY_MIB = 256
_BUILDER_MEMORY_MIB = 1024  # beside the workspace
_BUSY_GPU_PERCENT = 20


def cool_down(context: Context, model: str | None = None) -> None:
    limit = context.options.max_temperature
    deadline = time.monotonic() + context.options.cooldown_timeout
    reported = False
    while (hottest := max(sensors.temperatures().values(), default=0)) > limit:
        if time.monotonic() >= deadline:
            raise FleetError(
                f"The board is at {hottest:.0f} C, over trt_engines_max_temperature ({limit}). Check its fan.",
                Cause.TOO_HOT,
            )
        if not reported:
            context.report(model, f"waiting for the board to cool from {hottest:.0f} C")
            reported = True
        time.sleep(1)


def require_fit(context: Context, model: Model, workspace_mib: int, proof_bytes: int) -> None:
    require_idle(context.options.busy_command)
    sizes = context.blobs.received_bytes()
    weight_bytes = sum(sizes.get(digest, 0) for digest in (model.onnx, *model.external_data.values()))
    needed = (2 + len(model.publish)) * weight_bytes + proof_bytes + _DISK_MARGIN_BYTES
    purpose = "The build, with its check," if proof_bytes >= MIB else "The build"
    require_room(context.store.root, needed, purpose)

    available = sensors.memory()["available_mib"]
    if available < _LEAST_MEMORY_MIB:
        raise FleetError(
            f"Only {available} MiB of memory are free. List the application in trt_engines_stop_services.",
            Cause.OUT_OF_MEMORY,
        )
    if available < workspace_mib + _BUILDER_MEMORY_MIB:
        context.warn("Memory is short for a build: TensorRT may skip tactics. See trt_engines_stop_services.")
    if (sensors.gpu_load_percent() or 0) > _BUSY_GPU_PERCENT:
        context.warn(
            "The GPU is already under load, so TensorRT may pick slower kernels. See trt_engines_stop_services."
        )
    cool_down(context, model.name)


def free_page_cache() -> None:
    """A Jetson's GPU driver does not reclaim the page cache, and refuses memory that looks free."""
    os.sync()
    with contextlib.suppress(OSError):
        Path("/proc/sys/vm/drop_caches").write_text("1")
