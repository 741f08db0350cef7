"""One inference, by onnxruntime on one thread."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime

from . import classic
from .graph import flattened

DTYPES = {"fp32": "float32", "fp16": "float16", "float": "float32", "double": "float64"}


def _dtype(kind: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if kind == "bf16" else DTYPES.get(kind, kind))


def _values(kind: str, shape: list[int], data: bytes | None) -> np.ndarray[Any, Any]:
    dtype, random = _dtype(kind), np.random.default_rng(0)
    if data is not None:
        return np.frombuffer(data, dtype).reshape(shape)
    if dtype.kind == "f" or kind == "bf16":
        return np.asarray(random.random(shape, np.float32) * 2 - 1, dtype)
    return np.asarray(random.integers(*((0, 2) if kind == "bool" else (-128, 128)), shape)).astype(dtype)


def _session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # An optimizer would take out the casts that stand for FP16.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    while True:
        try:
            return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # TensorRT reads versions that are too new for onnxruntime
            if "max supported IR version" in str(error):
                model.ir_version -= 1
            elif "ai.onnx is till opset" in str(error):
                next(entry for entry in model.opset_import if not entry.domain).version -= 1
            else:
                raise


def _run(model: onnx.ModelProto, feed: dict[str, Any]) -> dict[str, Any]:
    session = _session(model)
    typed = {each.name: feed[each.name].astype(_dtype(each.type[len("tensor(") : -1])) for each in session.get_inputs()}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, typed), strict=True))


def _run_plugins(model: onnx.ModelProto, feed: dict[str, Any]) -> None:
    """Each plugin's outputs become inputs of the model."""
    for node in [node for node in model.graph.node if node.op_type == classic.PLUGIN]:
        known = _run(classic.before(model, {classic.PLUGIN}), feed) if node.input[0] not in feed else {}
        operands = [{**feed, **known}[name] for name in node.input[:2]]
        for name, array in zip(node.output, classic.efficient_nms(node, *operands), strict=True):
            feed[name], kind = array, onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, array.shape))
        model.graph.node.remove(node)


def infer(graph: bytes, inputs: dict[str, list[Any]], output_types: dict[str, str], export: bool) -> dict[str, Any]:
    """Each output's shape as the context knows it, its final shape and, if wanted, its bytes; or the error."""
    model = flattened(onnx.load_from_string(graph))
    unknown = classic.unknown_axes(model, {name: shape for name, (_, shape, _) in inputs.items()})
    try:
        feed = {name: _values(*given) for name, given in inputs.items()}
        _run_plugins(model, feed)
        arrays = _run(model, feed)
    except Exception as error:  # onnxruntime's errors share no narrower base
        return {"error": str(error)}
    outputs = {}
    for name, kind in output_types.items():
        shape = list(arrays[name].shape)
        with np.errstate(over="ignore", invalid="ignore"):
            data = arrays[name].astype(_dtype(kind)).tobytes() if export else b""
        outputs[name] = ([-1 if axis in unknown.get(name, []) else n for axis, n in enumerate(shape)], shape, data)
    return {"outputs": outputs}
