# GNU General Public License v3.0+ (see COPYING)
"""FP16 for the builders that have no flag for it: the ONNX is converted, with inputs and outputs as they were."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._cache import Cache
from .._libraries import require
from .graph import QUANTIZING, all_graphs

_WEIGHTS = "weights.data"
_INFERENCE_LIMIT_BYTES = 1800 << 20  # shape inference copies the model through protobuf, which ends at 2 GiB


def _convert(model: Any, keep_fp32: list[str], *, infer_shapes: bool) -> Any:
    onnx, float16 = require("onnx"), require("onnxruntime.transformers.float16")
    kinds = {tensor.data_type for tensor in model.graph.initializer}
    if onnx.TensorProto.FLOAT16 in kinds:
        return model  # its author has already chosen which parts are FP16
    # The converter names its casts after their nodes.
    for index, node in enumerate(node for graph in all_graphs(model.graph) for node in graph.node):
        node.name = node.name or f"unnamed_{index}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # one for each weight that it rounds to FP16's smallest
        model = float16.convert_float_to_float16(
            model,
            keep_io_types=True,
            disable_shape_infer=not infer_shapes,
            op_block_list=[*float16.DEFAULT_OP_BLOCK_LIST, *QUANTIZING],
            node_block_list=keep_fp32,
        )
    require("onnxruntime.transformers.onnx_model").OnnxModel(model).topological_sort(is_deterministic=True)
    return model


def convert_to_fp16(cache: Cache, source: Path, external_bytes: int, layers: Mapping[str, str]) -> dict[str, Any]:
    onnx = require("onnx")
    keep_fp32 = [name for name, precision in layers.items() if precision == "fp32"]
    with tempfile.TemporaryDirectory(dir=cache.directory) as scratch:
        target, weights = Path(scratch) / "model.onnx", Path(scratch) / _WEIGHTS
        try:
            model = onnx.load(source, format="protobuf")
            model = _convert(model, keep_fp32, infer_shapes=external_bytes < _INFERENCE_LIMIT_BYTES)
            onnx.save(model, target, save_as_external_data=bool(external_bytes), location=_WEIGHTS)
        except (FleetError, OSError):
            raise
        except Exception as error:  # the converter has no error type of its own
            raise FleetError(
                f"it cannot be converted to FP16 ({str(error)[:300]}). Export it in FP16 and set precision: model.",
                "fp16_conversion",
            ) from None
        external_data = {_WEIGHTS: cache.add(weights)} if weights.exists() else {}
        digest = cache.add(target)
    return {"onnx": digest, "external_data": external_data, "files": [digest, *external_data.values()]}
