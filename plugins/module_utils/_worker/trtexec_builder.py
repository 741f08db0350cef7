# GNU General Public License v3.0+ (see COPYING)
"""Build with trtexec, and prove by real inferences."""

from __future__ import annotations

from typing import Any

from .._engines.job import Model
from .._tensorrt.arguments import BuildCommand, BuildFiles
from .._tensorrt.installation import Installation
from .._tensorrt.settings import BuildSettings
from .builder import BuildFailure
from .inferences import Inferences
from .outputs import check_outputs
from .supervise import Supervisor
from .workshop import Workshop


class TrtexecBuilder:
    uses_timing_cache = True

    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    def build_command(
        self, model: Model, settings: BuildSettings, shop: Workshop, timing_cache: str | None
    ) -> list[str]:
        onnx = str(shop.onnx(settings, self._installation))
        files = BuildFiles(onnx, str(shop.engine), shop.calibration_cache(), shop.plugins, timing_cache)
        return [
            *self._installation.command,
            *BuildCommand(settings, self._installation.version, files, model.traits).arguments,
        ]

    def proof_bytes(self, model: Model, settings: BuildSettings) -> int:
        return Inferences(self._installation, model, settings).disk_bytes()

    def prove(self, model: Model, settings: BuildSettings, shop: Workshop, supervisor: Supervisor) -> dict[str, Any]:
        inferences = Inferences(self._installation, model, settings)
        timed, outputs = inferences.run(shop, supervisor)
        check = check_outputs(model, settings, outputs, shop, inferences.shape_tensor_hint())
        budget = model.check.max_latency_ms
        if timed.latency_mean_ms is None:
            raise BuildFailure("trtexec passed but printed no latency, so no inference is proven.", "unknown")
        if budget is not None and timed.latency_mean_ms > budget:
            raise BuildFailure(
                f"The mean latency is {timed.latency_mean_ms:g} ms, over check.max_latency_ms ({budget:g}).",
                "check_failed",
            )
        return {
            "sm_count": timed.sm_count,
            "latency": {
                "mean_ms": timed.latency_mean_ms,
                "p95_ms": timed.latency_p95_ms,
                "gpu_mean_ms": timed.gpu_mean_ms,
                "throughput_qps": timed.throughput_qps,
            },
            "check": check,
        }
