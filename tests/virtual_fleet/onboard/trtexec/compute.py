"""One inference, by onnxruntime on one thread."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime

DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "float32", "float": "float32", "double": "float64"}


def _dtype(kind: str) -> np.dtype[Any]:
    return np.dtype(DTYPES.get(kind, kind))


def _values(kind: str, shape: list[int], data: bytes | None) -> np.ndarray[Any, Any]:
    dtype, random = _dtype(kind), np.random.default_rng(0)
    if data is not None:
        return np.frombuffer(data, dtype).reshape(shape)
    if dtype.kind == "f":
        return np.asarray(random.random(shape, np.float32) * 2 - 1, dtype)
    return np.asarray(random.integers(*((0, 2) if kind == "bool" else (-128, 128)), shape)).astype(dtype)


def infer(graph: bytes, inputs: dict[str, list[Any]], output_types: dict[str, str], export: bool) -> dict[str, Any]:
    """Each output's shape and, if wanted, its values as C++ prints them; or the error."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # An optimizer would take out the casts that stand for FP16.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        feed = {
            tensor.name: _values(*inputs[tensor.name]).astype(_dtype(tensor.type[len("tensor(") : -1]))
            for tensor in session.get_inputs()
        }
        arrays = session.run(list(output_types), feed)
    except Exception as error:  # onnxruntime's errors share no narrower base
        return {"error": str(error)}
    outputs = {}
    for (name, kind), array in zip(output_types.items(), arrays, strict=False):
        with np.errstate(over="ignore", invalid="ignore"):
            values = array.astype(_dtype(kind)).ravel().tolist() if export else []
        pattern = "%g" if _dtype(kind).kind == "f" else "%d"
        outputs[name] = (list(array.shape), ", ".join([pattern] * len(values)) % tuple(values))
    return {"outputs": outputs}
