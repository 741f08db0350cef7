# GNU General Public License v3.0+ (see COPYING)
"""Run a model with onnxruntime, on the check's inputs."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._proof.tensors import CODES, seeded_tensor
from .bf16 import in_fp32

Arrays = dict[str, Any]
_PREAMBLE = r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(cc|h):\d+"
_TOO_NEW = {"opset": r"is till opset (\d+)", "IR version": r"max supported IR version: (\d+)"}


class CannotRun(Exception):
    """Its text is a clause, for the middle of a message."""

    advice = "Correct shapes or check.inputs; for a model that needs plugins, set check.outputs to []."


class TooNew(CannotRun):
    advice = "Upgrade onnxruntime, export the model with an older one, or set check.outputs to []."


def _cannot_run(error: Exception) -> CannotRun:
    for what, pattern in _TOO_NEW.items():
        if newest := re.search(pattern, str(error)):
            runtime = f"onnxruntime {onnxruntime.__version__}"
            return TooNew(f"the ONNX's {what} is newer than {runtime} reads, which is up to {newest[1]}")
    words = re.sub(_PREAMBLE, "", str(error)).split()
    return CannotRun(" ".join(words)[:300])


def is_numbers(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.dtype.kind in "fiub"


class Session:
    def __init__(self, model: Any, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # In the order of the file, so that a tensor can be freed as soon as the nodes beside it have run.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        # An optimizer would take out the casts to FP16.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        try:
            self._session = onnxruntime.InferenceSession(
                in_fp32(model).SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise _cannot_run(error) from None

    def run(self, feeds: Mapping[str, Any]) -> Arrays:
        try:
            results = self._session.run(None, feeds)
        except Exception as error:
            raise _cannot_run(error) from None
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, results, strict=True))


def _seeded(model: Model, tensor: TensorSpec) -> Any:
    shape = optimal_shape(model, tensor)
    code = CODES[tensor.type]
    if tensor.shape_tensor:  # its profile gives its values
        return np.array(shape, code).reshape(tensor.shape)
    blocks = seeded_tensor(tensor.name, tensor.type, math.prod(shape), model.check.seed, tensor.choices)
    return np.frombuffer(b"".join(blocks), "<" + code).reshape(shape)


def optimal_shape(model: Model, tensor: TensorSpec) -> Any:
    """The input's shape at the optimum of the first profile."""
    profile = model.settings.profiles[0] if model.settings.profiles else {}
    return profile[tensor.name]["opt"] if tensor.name in profile else tensor.shape


def check_feeds(model: Model, inputs_file: Path | None) -> Arrays:
    """The operator's own inputs, or the seeded ones that the device makes too."""
    if unknown := [tensor for tensor in model.inputs if tensor.type not in CODES]:
        raise CannotRun(f"input {unknown[0].name} is {unknown[0].type}, of which no values can be made")
    if inputs_file:
        with np.load(inputs_file, allow_pickle=False) as arrays:
            return {tensor.name: arrays[tensor.name].astype("<" + CODES[tensor.type]) for tensor in model.inputs}
    return {tensor.name: _seeded(model, tensor) for tensor in model.inputs}
