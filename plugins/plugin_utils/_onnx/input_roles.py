# GNU General Public License v3.0+ (see COPYING)
"""The integer inputs that cannot take just any value: those that are a shape, and those that index a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._contract.order import TensorSpec
from .nodes import all_initializers, all_nodes, int_attribute, producers_of, shape_operands
from .operators import GATHERING, RESHAPING, SHAPE_ARITHMETIC

_MAX_SHAPE_VALUES = 8
_CHOICES_BY_TYPE = {"int8": 1 << 7, "uint8": 1 << 8, "int32": 1 << 31, "int64": 1 << 31}


def _sources(names: Iterable[str], producers: Mapping[str, Any], operands: Callable[[Any], Sequence[str]]) -> set[str]:
    """These tensors and all that they come from, going back from each node through the ``operands`` of it."""
    sources: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources.add(name)
            if name in producers:
                waiting += operands(producers[name])
    return sources


def _operands_of_shape_arithmetic(node: Any) -> Sequence[str]:
    return node.input if node.op_type in SHAPE_ARITHMETIC else []


def _operands_with_same_values(node: Any) -> Sequence[str]:
    if node.op_type == "Concat":
        return list(node.input)
    return node.input[:1] if node.op_type in (*RESHAPING, "Cast", "Gather") else []


def _operands_with_same_shape(node: Any) -> Sequence[str]:
    return node.input[:1] if node.op_type in ("Identity", "Cast", "DequantizeLinear", "QuantizeLinear") else []


def has_few_values(tensor: TensorSpec) -> bool:
    return None not in tensor.shape and math.prod(tensor.shape) <= _MAX_SHAPE_VALUES


def shape_sources(nodes: Sequence[Any]) -> set[str]:
    """The tensors whose values decide a shape."""
    sizes = [name for node in nodes for name in shape_operands(node)]
    return _sources(sizes, producers_of(nodes), _operands_of_shape_arithmetic)


def _table_length(gather: Any, producers: Mapping[str, Any], shapes: Mapping[str, Any]) -> int:
    """A table of unknown length counts as 1, since the index 0 is valid in any."""
    with_known_shape = shapes.keys() & _sources(gather.input[:1], producers, _operands_with_same_shape)
    shape = shapes[min(with_known_shape)] if with_known_shape else []
    axis = int_attribute(gather, "axis", 0)
    if gather.op_type == "GatherND" or not -len(shape) <= axis < len(shape):
        return 1
    return shape[axis] or 1


def _table_lengths(graph: Any, inputs: Sequence[TensorSpec]) -> dict[str, int]:
    """By each tensor whose values end up as indices, the length of the shortest table that they index."""
    nodes = all_nodes(graph)
    producers = producers_of(nodes)
    shapes = {tensor.name: tensor.shape for tensor in inputs}
    shapes.update({tensor.name: tensor.dims for tensor in all_initializers(graph)})
    for name, node in producers.items():
        if not node.input and node.attribute:  # a Constant
            shapes[name] = node.attribute[-1].t.dims

    lengths: dict[str, int] = {}
    for node in nodes:
        if node.op_type in GATHERING and len(node.input) == 2:
            length = _table_length(node, producers, shapes)
            for name in _sources(node.input[1:], producers, _operands_with_same_values):
                lengths[name] = min(length, lengths.get(name, length))
    return lengths


def with_roles(graph: Any, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
    if not any(tensor.type in _CHOICES_BY_TYPE for tensor in inputs):
        return list(inputs)
    sizes = shape_sources(all_nodes(graph))
    lengths = _table_lengths(graph, inputs)

    def with_role(tensor: TensorSpec) -> TensorSpec:
        if tensor.name in sizes and has_few_values(tensor) and tensor.type in ("int32", "int64"):
            return tensor.replace(shape_tensor=True)
        if tensor.name in lengths and tensor.type in _CHOICES_BY_TYPE:
            return tensor.replace(choices=min(lengths[tensor.name], _CHOICES_BY_TYPE[tensor.type]))
        return tensor

    return list(map(with_role, inputs))
