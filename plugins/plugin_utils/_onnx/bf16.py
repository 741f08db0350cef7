# GNU General Public License v3.0+ (see COPYING)
"""onnxruntime computes nothing in BF16 on a CPU, so such a model is run in FP32."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from .network import BFLOAT, FLOAT
from .nodes import all_graphs, attributes_of, remove_named, replace_nodes

_TYPE_ATTRIBUTES = ("to", "dtype")


def _names_bf16(attribute: Any) -> bool:
    return attribute.name in _TYPE_ATTRIBUTES and attribute.i == BFLOAT


def _uses_bf16(graph: Any) -> bool:
    attributes = attributes_of(graph.node)
    types = {tensor.data_type for tensor in graph.initializer}
    types.update(attribute.t.data_type for attribute in attributes)
    types.update(value.type.tensor_type.elem_type for value in graph.input)
    return BFLOAT in types or any(map(_names_bf16, attributes))


def _as_fp32(tensor: Any) -> Any:
    """Done on the bits, since each version of onnx reads BF16 into another type."""
    upper_halves = np.frombuffer(tensor.raw_data, "<u2") if tensor.raw_data else np.array(tensor.int32_data)
    bits = upper_halves.astype(np.uint32) << 16
    return numpy_helper.from_array(bits.view(np.float32).reshape(tensor.dims))


def _widen(graph: Any) -> None:
    """Weights get a cast, so that they stay as small as they are, and where they are."""
    casts = []
    for tensor in graph.initializer:
        if tensor.data_type == BFLOAT:
            narrow_name = f"{tensor.name}/bf16"
            casts.append(helper.make_node("Cast", [narrow_name], [tensor.name], to=FLOAT))
            tensor.name = narrow_name
    remove_named(graph.input, {cast.output[0] for cast in casts})

    for attribute in attributes_of(graph.node):
        if _names_bf16(attribute):
            attribute.i = FLOAT
        elif attribute.t.data_type == BFLOAT:
            attribute.t.CopyFrom(_as_fp32(attribute.t))
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type == BFLOAT:
            value.type.tensor_type.elem_type = FLOAT
    replace_nodes(graph, [*casts, *graph.node])


def in_fp32(model: Any) -> Any:
    if not any(map(_uses_bf16, all_graphs(model.graph))):
        return model
    wide = copy.deepcopy(model)
    for graph in reversed(list(all_graphs(wide.graph))):  # the inner ones first, since their nodes are copied
        _widen(graph)
    return wide
