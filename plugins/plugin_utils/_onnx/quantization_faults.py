# GNU General Public License v3.0+ (see COPYING)
"""Q/DQ nodes that TensorRT refuses. A tensor whose values were skipped for their size is not looked into."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto, numpy_helper

from .nodes import all_initializers, all_nodes, int_attribute, node_text, operand_name, reads
from .operators import QUANTIZING

_CURE = "Quantize it again, symmetrically in INT8 and with the bias left alone. Or give the float model and quantize."
# The positions of a Q/DQ node's operands.
_DATA = 0
_SCALE = 1
_ZERO_POINT = 2


def _refusal(node: Any, fault: str) -> str:
    return f"{node_text(node)} {fault}, which TensorRT refuses. {_CURE}"


class QuantizationFaults:
    def __init__(self, graph: Any, inputs: Sequence[str]) -> None:
        nodes = all_nodes(graph)
        self._nodes = [node for node in nodes if node.op_type in QUANTIZING and len(node.input) > 1]
        self._constants = {tensor.name: tensor for tensor in all_initializers(graph)}
        self._activations = set(inputs)
        for node in nodes:
            if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
                self._constants[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.output and "".join(node.input) in self._constants:
                self._constants[node.output[0]] = self._constants["".join(node.input)]
            elif self._activations.intersection(reads(node)):
                self._activations.update(node.output)

    def _operand(self, node: Any, index: int) -> Any:
        """An empty tensor, unless that operand is a constant."""
        return self._constants.get(operand_name(node, index), TensorProto())

    def _values(self, node: Any, index: int) -> list[float]:
        tensor = self._operand(node, index)
        with contextlib.suppress(ValueError, TypeError, KeyError):
            if tensor.data_type and not tensor.data_location:
                return list(numpy_helper.to_array(tensor).astype(float).ravel())
        return []

    def _fault(self, node: Any) -> str | None:
        zero_point_type = self._operand(node, _ZERO_POINT).data_type
        if TensorProto.INT32 in (self._operand(node, _DATA).data_type, zero_point_type):
            return "takes int32, as a quantized bias is"
        if zero_point_type != TensorProto.UINT8 and any(self._values(node, _ZERO_POINT)):
            return "has a zero point that is not 0"
        if not all(scale > 0 for scale in self._values(node, _SCALE)):
            return "has a scale that is not above 0"
        is_per_channel = math.prod(self._operand(node, _SCALE).dims) > 1 and not int_attribute(node, "block_size", 0)
        if is_per_channel and node.input[_DATA] in self._activations:
            return "has a scale for each channel of an activation"
        return None

    def first(self) -> str | None:
        for node in self._nodes:
            if fault := self._fault(node):
                return _refusal(node, fault)
        return None

    def unsigned(self) -> str | None:
        """The first zero point in uint8. Only the DLA of TensorRT 11 takes one, and only with a flag."""
        for node in self._nodes:
            if self._operand(node, _ZERO_POINT).data_type == TensorProto.UINT8:
                return _refusal(node, "has a zero point in uint8")
        return None
