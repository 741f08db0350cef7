# GNU General Public License v3.0+ (see COPYING)
"""What in a graph no TensorRT builds, and the types that only some do. None of it takes the weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx import TensorProto, numpy_helper

from ...module_utils._contract.order import TensorSpec
from ...module_utils._proof.tensors import FLOATS
from .findings import MAX_TOP_K
from .input_roles import has_few_values, shape_sources
from .nodes import all_graphs, attribute, named

# What onnxruntime's quantizer writes in place of Q/DQ nodes.
_INTEGER_OPERATORS = (
    *("DynamicQuantize", "MatMulInteger", "ConvInteger", "QLinear"),
    *("QGemm", "QAttention", "QEmbedLayerNormalization", "MatMulNBits"),
)
_KEEPING_THE_VALUE = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze")
_RARE_TYPES = {"BFLOAT16": "bf16", "FLOAT8": "fp8", "FLOAT4": "fp4"}  # by the start of ONNX's name
_TYPE_ATTRIBUTES = ("to", "output_dtype")


def _first_value(tensor: Any) -> int | None:
    is_here = tensor.data_type in (TensorProto.INT32, TensorProto.INT64) and not tensor.data_location
    try:
        return int(numpy_helper.to_array(tensor).flat[0]) if is_here else None
    except (ValueError, IndexError):  # it is empty, or so large that its values were skipped
        return None


class Obstacles:
    def __init__(self, graph: Any, inputs: Sequence[TensorSpec]) -> None:
        self._graphs = list(all_graphs(graph))
        self._inputs = inputs
        self._nodes = [node for each in self._graphs for node in each.node]
        self._producers: Mapping[str, Any] = {name: node for node in self._nodes for name in node.output if name}
        self._initializers = {tensor.name: tensor for each in self._graphs for tensor in each.initializer}

    def _origin(self, name: str) -> str:
        seen = set()
        while name not in seen and (node := self._producers.get(name)) and node.op_type in _KEEPING_THE_VALUE:
            seen.add(name)
            name = "".join(node.input[:1])
        return name

    def _constant(self, name: str) -> int | None:
        if name in self._initializers:
            return _first_value(self._initializers[name])
        node = self._producers.get(name)
        if node is None or node.op_type != "Constant" or not node.attribute:
            return None
        value = node.attribute[0]
        return _first_value(value.t) if value.HasField("t") else next(iter(value.ints), value.i)

    def _top_k(self) -> Iterator[tuple[Any, str]]:
        """Each TopK, with where its K comes from."""
        for node in self._nodes:
            if node.op_type == "TopK":
                yield node, self._origin("".join(node.input[1:2]))

    def top_k_inputs(self) -> list[str]:
        origins = {origin for _, origin in self._top_k()}
        return [tensor.name for tensor in self._inputs if tensor.name in origins]

    def reasons(self) -> Iterator[str]:
        integer_nodes = [node for node in self._nodes if node.op_type.startswith(_INTEGER_OPERATORS)]
        if integer_nodes:
            yield (
                f"{named(integer_nodes[0])} comes of dynamic quantization or the QOperator format, and TensorRT takes "
                "only Q/DQ nodes. Use the float model with precision: fp16, or quantize it statically to Q/DQ."
            )
        for node, origin in self._top_k():
            count = self._constant(origin) or attribute(node, "k", 0)
            if count > MAX_TOP_K:
                yield f"{named(node)} keeps {count} values, over TensorRT's limit of {MAX_TOP_K}. Export a lower K."
        sizes = shape_sources(self._nodes)
        for tensor in self._inputs:
            if tensor.name in sizes and tensor.type in FLOATS and has_few_values(tensor):
                yield (
                    f"input {tensor.name} is {tensor.type}, and its values decide a shape, which TensorRT takes only "
                    "from an integer. Export it as int32, or as a constant."
                )

    def rare_types(self) -> list[str]:
        attributes = [each for node in self._nodes for each in node.attribute]
        used = {tensor.data_type for tensor in self._initializers.values()}
        used.update(each.t.data_type for each in attributes)
        used.update(each.i for each in attributes if each.name in _TYPE_ATTRIBUTES)
        used.update(value.type.tensor_type.elem_type for value in self._graphs[0].input)
        names = [name for name, number in TensorProto.DataType.items() if number in used]
        return [kind for start, kind in _RARE_TYPES.items() if any(name.startswith(start) for name in names)]
