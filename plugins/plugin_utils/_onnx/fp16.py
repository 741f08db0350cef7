# GNU General Public License v3.0+ (see COPYING)
"""Rewrite a network to compute in FP16. Its inputs and outputs keep their types, and so does what FP16 would break."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Collection, MutableMapping
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from . import operators
from .flow import Flow, Trait
from .network import FLOAT, HALF, LARGEST_HALF, SMALLEST_NORMAL_HALF, Network
from .nodes import bodies, reads, remove_named, replace_nodes

_SMALLEST_HALF = 2.0**-24
_NEVER = {*operators.QUANTIZING, *operators.RANDOM, "CumSum", "Range", "CastLike", "EyeLike"}
# FP16 gains them nothing, so they take their operands as they come.
_FOLLOWING = {*operators.MOVING, *operators.MEASURING, *operators.DECIDING, "Cast"}
# Their operands after the first are coordinates or scales.
_RESIZING = {"Resize", "Upsample"}
# A constant that FP16 would clip makes them wrong. A bound, a mask or an epsilon that is clipped still does its job.
_SCALING = {*operators.WEIGHTED, "Mul", "Div", "Pow", "BatchNormalization"}


def _constant(node: Any) -> Any:
    """The tensor of a Constant in FP32. None for any other node."""
    if node.op_type != "Constant":
        return None
    for attribute in node.attribute:
        if attribute.name in ("value_float", "value_floats"):
            return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), np.float32))
        if attribute.name == "value" and attribute.t.data_type == FLOAT:
            return attribute.t
    return None


def _fits_in_half(values: Any) -> bool:
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return bool(largest == 0 or SMALLEST_NORMAL_HALF <= largest <= LARGEST_HALF)


def _to_half(values: Any) -> Any:
    """Round as TensorRT does: what is finite stays finite, and what is not zero does not become zero."""
    nearest = np.copysign(np.clip(np.abs(values), _SMALLEST_HALF, LARGEST_HALF), values)
    return np.where(np.isfinite(values) & (values != 0), nearest, values).astype(np.float16)


def _drop_unused(graph: Any) -> None:
    needed = {value.name for value in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(reads(node))
            nodes.append(node)
    replace_nodes(graph, nodes[::-1])
    unused = {tensor.name for tensor in graph.initializer} - needed
    unused.update(value.name for value in graph.value_info if value.name not in needed)
    for entries in (graph.initializer, graph.input, graph.value_info):
        remove_named(entries, unused)


class _GraphConverter:
    """Every tensor keeps its name and its type. A node in FP16 works on twins, with casts where they are needed."""

    def __init__(self, network: Network, flow: Flow, kept: Collection[str], outer: MutableMapping[str, Any]) -> None:
        self._network = network
        self._flow = flow
        self._kept = kept
        self._constants: MutableMapping[str, Any] = ChainMap({}, outer)
        self._twins: dict[str, str] = {}  # by tensor, its copy in FP16
        self._computed_in_half: set[str] = set()
        self._dequantized: set[str] = set()
        self._nodes: list[Any] = []
        self._weights: list[Any] = []

    def convert(self, graph: Any) -> set[str]:
        self._constants.update({tensor.name: tensor for tensor in graph.initializer if tensor.data_type == FLOAT})
        for node in map(copy.deepcopy, graph.node):
            if (constant := _constant(node)) is not None:
                self._constants[node.output[0]] = constant
            if node.op_type == "DequantizeLinear":
                self._dequantized.update(node.output)
            if node.name not in self._kept:
                for body in bodies(node):
                    _GraphConverter(self._network, self._flow, self._kept, self._constants).convert(body)
            positions = self._half_operands(node)
            if positions and self._gains_from_half(node, [node.input[position] for position in positions]):
                self._add_in_half(node, positions)
            else:
                self._nodes.append(node)
        replace_nodes(graph, self._nodes)
        graph.initializer.extend(self._weights)
        _drop_unused(graph)
        return set(self._twins.values())

    def _half_operands(self, node: Any) -> list[int]:
        """The positions of the FP32 operands that the operator also takes in FP16."""
        kinds = self._network.operand_kinds(node)
        if not kinds or node.op_type in _NEVER or node.name in self._kept:
            return []
        half_kinds = {
            constraint.type_param_str
            for constraint in self._network.schema(node).type_constraints
            if "tensor(float16)" in constraint.allowed_type_strs
        }
        operands = node.input[:1] if node.op_type in _RESIZING else node.input
        return [
            position
            for position, name in enumerate(operands)
            if kinds[position] in half_kinds and self._network.types.get(name) == FLOAT
        ]

    def _gains_from_half(self, node: Any, operands: list[str]) -> bool:
        flow = self._flow
        kind = node.op_type
        varying = [name for name in operands if flow.has(name, Trait.VARIES)]
        if self._dequantized.intersection(operands):  # TensorRT makes it INT8, unless a cast comes between
            return False
        if kind in _FOLLOWING:
            return self._computed_in_half.issuperset(varying) if varying else self._is_embedding(node)
        constants = [name for name in operands if name in self._constants]
        if kind in _SCALING and not all(_fits_in_half(self._values(name)) for name in constants):
            return False
        if kind in operators.WEIGHTED:
            return any(flow.has(name, Trait.DATA) for name in operands)
        return bool(varying) and all(flow.has(name, Trait.REAL) for name in varying)

    def _is_embedding(self, node: Any) -> bool:
        is_table = node.op_type in operators.GATHERING and node.input[0] in self._constants
        return is_table and self._flow.has(node.output[0], Trait.REAL) and _fits_in_half(self._values(node.input[0]))

    def _values(self, name: str) -> Any:
        return numpy_helper.to_array(self._constants[name])

    def _cast(self, source: str, target: str, kind: int) -> None:
        name = self._network.new_name(f"{target}/Cast")
        self._nodes.append(helper.make_node("Cast", [source], [target], name, to=kind))

    def _twin(self, name: str) -> str:
        if name not in self._twins:
            self._twins[name] = twin = self._network.new_name(f"{name}_fp16")
            if name in self._constants:
                self._weights.append(numpy_helper.from_array(_to_half(self._values(name)), twin))
            else:
                self._cast(name, twin, HALF)
        return self._twins[name]

    def _add_in_half(self, node: Any, positions: list[int]) -> None:
        network = self._network
        half_kinds = {network.operand_kinds(node)[position] for position in positions}
        for position in positions:
            node.input[position] = self._twin(node.input[position])
        self._nodes.append(node)
        for index, (name, kind) in enumerate(zip(node.output, network.result_kinds(node), strict=True)):
            if name and kind in half_kinds:
                node.output[index] = self._twins[name] = network.new_name(f"{name}_fp16")
                self._computed_in_half.add(name)
                self._cast(node.output[index], name, FLOAT)


def convert_to_fp16(network: Network, flow: Flow, kept: Collection[str]) -> set[str]:
    """Returns the graph's new tensors. ``kept`` are the nodes that stay FP32. External data must have been loaded."""
    return _GraphConverter(network, flow, kept, {}).convert(network.graph)
