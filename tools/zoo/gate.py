"""Measure the gate on a model's outputs: FP16 rounding must pass, and damage must fail."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import prepare
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.conversion import judge_arrays

from tests.virtual_fleet.onboard.trtexec import graph

from .catalogue import CATALOGUE
from .damage import DAMAGES, Outputs

SEEDS = 20
COLUMNS = ("False alarms", *(damage.title for damage in DAMAGES))


def _dithered(values: Any, random: Any) -> Any:
    """So that rounding to FP16 goes up or down at random."""
    with np.errstate(all="ignore"):
        step = np.nan_to_num(np.abs(np.spacing(values.astype(np.float16))).astype(np.float32), posinf=0)
    return (values + (values != 0) * step * random.uniform(-0.5, 0.5, values.shape)).astype(np.float32)


def _rounded_outputs(engine: bytes, feeds: Outputs, random: Any) -> Outputs:
    """With the stand-in's FP16 arithmetic, which shares nothing with the product's trials."""
    model = onnx.load_from_string(engine)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            weights = _dithered(onnx.numpy_helper.to_array(tensor), random)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    fed = {name: _dithered(each, random) if each.dtype.kind == "f" else each for name, each in feeds.items()}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, fed), strict=True))


def measure(declared: dict[str, Any], directory: Path) -> tuple[list[str], list[str]]:
    """A cell for each of COLUMNS, and what went wrong."""
    declaration = read_declaration({"trt_engines_project_dir": str(directory), "trt_engines_models": [declared]})
    shipment = prepare(declaration, Installation("trtexec", "10.3.0", []))
    (model,), entry = shipment.order.models, CATALOGUE[declared["name"]]
    engine = graph.prepare(
        str(directory / declared["onnx"]), True, False, list(model.variants()[0].layer_precisions), []
    )
    feeds = dict(np.load(directory / declared["check"]["inputs"]))

    def objections(outputs: Outputs) -> list[str]:
        found = judge_arrays(outputs, model.reference, model.check.max_relative_error, shipment.files.__getitem__)
        return [*found.broken, *found.wrong]

    failed = dict.fromkeys([COLUMNS[0], *(damage.title for damage in DAMAGES if damage.applies(entry))], 0)
    faults = [f"{name} is in doubt: {each.doubt}" for name, each in model.reference.outputs.items() if each.doubt]
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        outputs = _rounded_outputs(engine, feeds, random)
        if alarms := objections(outputs):
            failed[COLUMNS[0]] += 1
            faults.append(f"seed {seed}, false alarm: {alarms[0]}")
        for damage in (damage for damage in DAMAGES if damage.title in failed):
            damaged = copy.deepcopy(outputs)
            damage.inflict(entry, damaged, random)
            if objections(damaged):
                failed[damage.title] += 1
            else:
                change = max(float(np.abs(damaged[name] - outputs[name]).max()) for name in outputs)
                faults.append(
                    f"seed {seed}, missed: {damage.title.lower()}, which changed no value by over {change:.3g}"
                )
    return [f"{failed[column]}/{SEEDS}" if column in failed else "" for column in COLUMNS], faults
