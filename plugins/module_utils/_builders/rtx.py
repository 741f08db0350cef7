# GNU General Public License v3.0+ (see COPYING)
"""Build with TensorRT-RTX, in a child process under the interpreter that has it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .._contract.engine import EngineRecord
from .._contract.order import Model
from .._contract.settings import BuildSettings
from .._errors import Cause, FleetError
from .._tensorrt.arguments import asks_for_bf16_in_vain, conversion_covers
from .builder import Builder, require_passed
from .work_directory import WorkDirectory

COMPUTE_CAPABILITIES = ("7.5", "8.0", "8.6", "8.9", "12.0", "12.1", "current")
_REFUSED = ("dla_core", "input_formats", "output_formats", "extra_args")
# Any other setting is left out, with a warning.
_FOLLOWED = {
    "precision",
    "strongly_typed",
    "layer_precisions",
    "fp32_on_overflow",
    "precision_constraints",
    "tf32",
    "profiles",
    "workspace_mib",
    "optimization_level",
    "max_aux_streams",
    "sparsity",
    "gpu_fallback",
    "profiling_verbosity",
    "compute_capabilities",
}
_LOAD = """
import ctypes, sys, tensorrt_rtx as trt
plugins = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[2:]]
runtime, plan = trt.Runtime(trt.Logger(trt.Logger.WARNING)), open(sys.argv[1], "rb").read()
if runtime.get_engine_validity(plan[: runtime.engine_header_size])[0] == trt.EngineValidity.INVALID:
    sys.exit("[E] The engine plan file is not compatible with this TensorRT-RTX or GPU")
if runtime.deserialize_cuda_engine(plan) is None:
    sys.exit("[E] Engine deserialization failed")
"""


class RtxBuilder(Builder):
    uses_timing_cache = False  # it times no kernels while it builds
    runs_inferences = False

    @property
    def has_gpu(self) -> bool:
        return bool(self.installation.gpu)

    def converts(self, settings: BuildSettings) -> bool:
        return settings.precision == "fp16"

    def describe(self, model: Model, settings: BuildSettings) -> tuple[Any, list[str]]:
        declared = settings.to_json()
        refused = [option for option in _REFUSED if option in declared]
        if settings.layer_precisions and not (conversion_covers(settings) or settings.fp32_on_overflow):
            refused.append("layer_precisions")
        if model.calibration_cache and settings.precision == "int8":
            refused.append("calibration_cache")
        if asks_for_bf16_in_vain(settings, model.rare_types):
            refused.append("precision: bf16 for an ONNX that is not in BF16")
        if settings.sparsity == "force":
            refused.append("sparsity: force")
        if refused:
            advice = "Take that out for this host with trt_engines_overrides_SUFFIX."
            raise FleetError(f"TensorRT-RTX cannot follow {', '.join(refused)}. {advice}", Cause.BAD_OPTION)
        lacking = [option for option in declared if option not in _FOLLOWED]
        return declared, [f"{option} is left out: the rtx builder does not have it" for option in lacking]

    def build_command(self, settings: BuildSettings, work: WorkDirectory, timing_cache: str | None) -> list[str]:
        onnx = work.onnx(settings, converted=self.converts(settings))
        child = [*self.installation.command, str(work.worker), "rtx"]
        return [*child, str(work.engine), str(onnx), json.dumps(settings.to_json()), *work.plugins]

    def prove(self, record: EngineRecord, work: WorkDirectory) -> EngineRecord:
        require_passed(work.run([*self.load_command(work.engine), *work.plugins]), "The engine does not load. ")
        return record

    def load_command(self, engine: Path) -> list[str]:
        return [*self.installation.command, "-c", _LOAD, str(engine)]

    def require_working(self) -> None:
        """There is nothing to try: the probe that found TensorRT-RTX has imported it."""
