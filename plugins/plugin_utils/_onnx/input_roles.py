# GNU General Public License v3.0+ (see COPYING)
"""The integer inputs that cannot take just any value: those that hold a shape, and those that index a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._contract.order import TensorSpec
from .nodes import all_graphs, attribute
from .operators import GATHERING, RESHAPING, SHAPE_ARITHMETIC, SHAPE_OPERANDS

_MAX_SHAPE_VALUES = 8
_CHOICES_BY_TYPE = {"int8": 1 << 7, "uint8": 1 << 8, "int32": 1 << 31, "int64": 1 << 31}


def _sources(names: Iterable[str], producers: Mapping[str, Any], operands: Callable[[Any], Sequence[str]]) -> set[str]:
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting += operands(producers[name]) if name in producers else []
    return found


def _producers(nodes: Sequence[Any]) -> dict[str, Any]:
    return {name: node for node in nodes for name in node.output if name}


def has_few_values(tensor: TensorSpec) -> bool:
    return None not in tensor.shape and math.prod(tensor.shape) <= _MAX_SHAPE_VALUES


def shape_sources(nodes: Sequence[Any]) -> set[str]:
    """The tensors whose values decide a shape."""
    sizes = [name for node in nodes for n, name in enumerate(node.input) if n in SHAPE_OPERANDS.get(node.op_type, ())]
    return _sources(sizes, _producers(nodes), lambda node: node.input if node.op_type in SHAPE_ARITHMETIC else [])


def _table_lengths(nodes: Sequence[Any], producers: Mapping[str, Any], shapes: Mapping[str, Any]) -> dict[str, int]:
    """By each tensor whose values end up as indices, the shortest table. Where that is unknown, 0 is still valid."""

    def same_values(node: Any) -> Sequence[str]:
        return node.input if node.op_type == "Concat" else node.input[: node.op_type in (*RESHAPING, "Cast", "Gather")]

    def same_shape(node: Any) -> Sequence[str]:
        return node.input[: node.op_type in ("Identity", "Cast", "DequantizeLinear", "QuantizeLinear")]

    lengths: dict[str, int] = {}
    for node in (node for node in nodes if node.op_type in GATHERING and len(node.input) == 2):
        known = shapes.keys() & _sources(node.input[:1], producers, same_shape)
        table = shapes[min(known)] if known else []
        axis = attribute(node, "axis", 0)
        length = table[axis] if node.op_type != "GatherND" and -len(table) <= axis < len(table) else None
        for name in _sources(node.input[1:], producers, same_values):
            lengths[name] = min(length or 1, lengths.get(name, length or 1))
    return lengths


def with_roles(graph: Any, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
    if not any(each.type in _CHOICES_BY_TYPE for each in inputs):
        return list(inputs)
    graphs = list(all_graphs(graph))
    nodes = [node for each in graphs for node in each.node]
    producers = _producers(nodes)
    shapes = {
        **{each.name: each.shape for each in inputs},
        **{tensor.name: tensor.dims for each in graphs for tensor in each.initializer},
        **{name: each.t.dims for name, node in producers.items() if not node.input for each in node.attribute},
    }
    sizes, lengths = shape_sources(nodes), _table_lengths(nodes, producers, shapes)

    def with_role(each: TensorSpec) -> TensorSpec:
        if each.name in sizes and has_few_values(each) and each.type in ("int32", "int64"):
            return each.replace(shape_tensor=True)
        is_index = each.name in lengths and each.type in _CHOICES_BY_TYPE
        return each.replace(choices=min(lengths[each.name], _CHOICES_BY_TYPE[each.type])) if is_index else each

    return list(map(with_role, inputs))
