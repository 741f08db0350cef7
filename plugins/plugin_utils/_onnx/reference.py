# GNU General Public License v3.0+ (see COPYING)
"""What onnxruntime computes from the original ONNX, for the device to compare with."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from ...module_utils._engines.job import Model
from ...module_utils._engines.tensors import CODES, seeded_tensor
from ...module_utils._errors import FleetError
from .._cache import Cache
from .._libraries import require


def _feeds(model: Model, given: Path | None) -> dict[str, Any]:
    numpy = require("numpy")
    if given:
        with numpy.load(given, allow_pickle=False) as arrays:
            return {each["name"]: arrays[each["name"]].astype("<" + CODES[each["type"]]) for each in model.inputs}
    profile, feeds = (model.settings.profiles or [{}])[0], {}
    for tensor in model.inputs:
        name, kind = tensor["name"], tensor["type"]
        shape = profile[name]["opt"] if name in profile else tensor["shape"]
        raw = b"".join(seeded_tensor(name, kind, math.prod(shape), model.check.seed))
        feeds[name] = numpy.frombuffer(raw, "<" + CODES[kind]).reshape(shape)
    return feeds


def _run(source: Path, feeds: dict[str, Any]) -> dict[str, Any]:
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    session = runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def compute_reference(cache: Cache, model: Model, source: Path, given: Path | None) -> dict[str, Any]:
    """Seeded inputs are not stored: the device makes the same ones."""
    numpy = require("numpy")
    try:
        feeds = _feeds(model, given)
        outputs = {name: numpy.asarray(values, "<d") for name, values in _run(source, feeds).items()}
    except FleetError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        if model.check.compare or given:
            raise FleetError(
                f"onnxruntime cannot compute the reference ({str(error)[:300]}). Correct shapes or check.inputs; "
                "for a model that needs plugins, set check.outputs to [].",
                "declaration",
            ) from None
        return {"non_finite": []}
    inputs = {name: {"file": cache.add_bytes([values.tobytes()])} for name, values in feeds.items() if given}
    compared = {name: {"file": cache.add_bytes([outputs[name].tobytes()])} for name in model.check.outputs}
    return {
        "non_finite": [name for name, values in outputs.items() if not numpy.isfinite(values).all()],
        "inputs": inputs,
        "outputs": compared,
        "files": [tensor["file"] for tensor in (*inputs.values(), *compared.values())],
    }
