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

from ...module_utils._contract.order import Model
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
            release = f"onnxruntime {onnxruntime.__version__}"
            return TooNew(f"the ONNX's {what} is newer than {release} reads, which is up to {newest[1]}")
    return CannotRun(" ".join(re.sub(_PREAMBLE, "", str(error)).split())[:300])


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
        return dict(zip((each.name for each in self._session.get_outputs()), results, strict=True))


def check_feeds(model: Model, given: Path | None) -> Arrays:
    """The operator's own inputs, or the seeded ones that the device makes too."""
    if unknown := [each for each in model.inputs if each.type not in CODES]:
        raise CannotRun(f"input {unknown[0].name} is {unknown[0].type}, of which no values can be made")
    if given:
        with np.load(given, allow_pickle=False) as arrays:
            return {each.name: arrays[each.name].astype("<" + CODES[each.type]) for each in model.inputs}
    profile, feeds = (model.settings.profiles or [{}])[0], {}
    for tensor in model.inputs:
        name, kind = tensor.name, tensor.type
        shape = profile[name]["opt"] if name in profile else tensor.shape
        if tensor.shape_tensor:
            feeds[name] = np.array(shape, CODES[kind]).reshape(tensor.shape)
        else:
            raw = b"".join(seeded_tensor(name, kind, math.prod(shape), model.check.seed, tensor.choices))
            feeds[name] = np.frombuffer(raw, "<" + CODES[kind]).reshape(shape)
    return feeds
