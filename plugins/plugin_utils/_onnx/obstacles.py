# GNU General Public License v3.0+ (see COPYING)
"""What in a graph no TensorRT builds, and the types that only some do. The weights are not needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from onnx import TensorProto, numpy_helper

from ...module_utils._contract.order import TensorSpec
from ...module_utils._proof.tensors import FLOATS
from .findings import MAX_TOP_K
from .input_roles import has_few_values, shape_sources
from .nodes import all_initializers, all_nodes, attributes_of, int_attribute, node_text, operand_name, producers_of

# What onnxruntime's quantizer writes in place of Q/DQ nodes.
_INTEGER_OPERATORS = (
    *("DynamicQuantize", "MatMulInteger", "ConvInteger", "QLinear"),
    *("QGemm", "QAttention", "QEmbedLayerNormalization", "MatMulNBits"),
)
_KEEPING_THE_VALUE = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze")
_RARE_TYPES = {"BFLOAT16": "bf16", "FLOAT8": "fp8", "FLOAT4": "fp4"}  # by the start of ONNX's name
_TYPE_ATTRIBUTES = ("to", "output_dtype")


def _first_value(tensor: Any) -> int | None:
    if tensor.data_type not in (TensorProto.INT32, TensorProto.INT64) or tensor.data_location:
        return None
    try:
        return int(numpy_helper.to_array(tensor).flat[0])
    except (ValueError, IndexError):  # it is empty, or so large that its values were skipped
        return None


class Obstacles:
    def __init__(self, graph: Any, inputs: Sequence[TensorSpec]) -> None:
        self._graph = graph
        self._inputs = inputs
        self._nodes = all_nodes(graph)
        self._producers = producers_of(self._nodes)
        self._initializers = {tensor.name: tensor for tensor in all_initializers(graph)}

    def _origin(self, name: str) -> str:
        seen = set()
        while name not in seen and (node := self._producers.get(name)) and node.op_type in _KEEPING_THE_VALUE:
            seen.add(name)
            name = operand_name(node, 0)
        return name

    def _constant(self, name: str) -> int | None:
        if name in self._initializers:
            return _first_value(self._initializers[name])
        node = self._producers.get(name)
        if node is None or node.op_type != "Constant" or not node.attribute:
            return None
        value = node.attribute[0]
        if value.HasField("t"):
            return _first_value(value.t)
        return int(value.ints[0] if value.ints else value.i)

    def _top_k(self) -> Iterator[tuple[Any, str]]:
        """Each TopK, with where its K comes from."""
        for node in self._nodes:
            if node.op_type == "TopK":
                yield node, self._origin(operand_name(node, 1))

    def top_k_inputs(self) -> list[str]:
        origins = {origin for _, origin in self._top_k()}
        return [tensor.name for tensor in self._inputs if tensor.name in origins]

    def reasons(self) -> Iterator[str]:
        integer_nodes = [node for node in self._nodes if node.op_type.startswith(_INTEGER_OPERATORS)]
        if integer_nodes:
            yield (
                f"{node_text(integer_nodes[0])} comes of dynamic quantization or the QOperator format, "
                "and TensorRT takes only Q/DQ nodes. "
                "Use the float model with precision: fp16, or quantize it statically to Q/DQ."
            )
        for node, origin in self._top_k():
            count = self._constant(origin) or int_attribute(node, "k", 0)
            if count > MAX_TOP_K:
                yield f"{node_text(node)} keeps {count} values, over TensorRT's limit of {MAX_TOP_K}. Export a lower K."
        sizes = shape_sources(self._nodes)
        for tensor in self._inputs:
            if tensor.name in sizes and tensor.type in FLOATS and has_few_values(tensor):
                yield (
                    f"input {tensor.name} is {tensor.type}, and its values decide a shape, which TensorRT takes only "
                    "from an integer. Export it as int32, or as a constant."
                )

    def rare_types(self) -> list[str]:
        attributes = attributes_of(self._nodes)
        used = {tensor.data_type for tensor in self._initializers.values()}
        used.update(attribute.t.data_type for attribute in attributes)
        used.update(attribute.i for attribute in attributes if attribute.name in _TYPE_ATTRIBUTES)
        used.update(value.type.tensor_type.elem_type for value in self._graph.input)
        names = [name for name, number in TensorProto.DataType.items() if number in used]
        return [kind for start, kind in _RARE_TYPES.items() if any(name.startswith(start) for name in names)]
