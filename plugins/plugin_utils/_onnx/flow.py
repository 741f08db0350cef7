# GNU General Public License v3.0+ (see COPYING)
"""What each tensor of a network depends on."""

from __future__ import annotations

import collections
import enum
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from onnx import TensorProto

from ...module_utils._contract.order import TensorSpec
from . import operators
from .network import Network
from .nodes import bodies, reads, shape_operands, with_inner_nodes

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_BYTES = (TensorProto.UINT8, TensorProto.INT8)


class Trait(enum.Flag):
    VARIES = enum.auto()  # it is no constant
    DATA = enum.auto()  # it follows the inputs' values, and not their shapes alone
    # A float that measures something, and so may be rounded. One that is a size or an index may not.
    REAL = enum.auto()
    RANDOM = enum.auto()
    ABRUPT = enum.auto()  # it follows a threshold or a choice
    ROUNDED = enum.auto()  # it follows a measure that was made a whole number
    CHOSEN = enum.auto()  # it follows the index of a winner
    RAGGED = enum.auto()  # its shape depends on the data


_NONE = Trait(0)


class Flow:
    def __init__(self, network: Network, inputs: Sequence[TensorSpec]) -> None:
        self._types = network.types
        self._traits: dict[str, Trait] = collections.defaultdict(lambda: _NONE)
        # By tensor, the nodes before it that put rows in an order or choose them, by their place in the graph.
        self.orderers: dict[str, frozenset[int]] = collections.defaultdict(frozenset)
        for tensor in inputs:
            traits = Trait.VARIES if tensor.shape_tensor else Trait.VARIES | Trait.DATA | Trait.REAL
            self._give([tensor.name], traits)
        for index, node in enumerate(network.graph.node):
            self._follow(node)
            orderers = frozenset().union(*(self.orderers[name] for name in reads(node)))
            if any(map(self._orders_rows, with_inner_nodes(node))):
                orderers |= {index}
            self.orderers.update({name: orderers for name in node.output if self.has(name, Trait.DATA)})

    def has(self, name: str, trait: Trait) -> bool:
        return trait in self._traits[name]

    def is_float(self, name: str) -> bool:
        """A tensor of unknown type, such as a plugin's result, counts as a float."""
        return self._types.get(name, TensorProto.FLOAT) in _FLOATS

    def decides(self, node: Any) -> bool:
        """Whether the least change in a measure can make the node's result jump."""
        if node.op_type == "Cast":
            return self.has(node.input[0], Trait.REAL) and not self.is_float(node.output[0])
        return node.op_type in operators.DECIDING and Trait.REAL in self._traits_of(node.input)

    def _traits_of(self, names: Iterable[str]) -> Trait:
        return functools.reduce(operator.or_, (self._traits[name] for name in names), _NONE)

    def _give(self, names: Iterable[str], traits: Trait) -> None:
        for name in filter(None, names):
            self._traits[name] |= traits if self.is_float(name) else traits & ~Trait.REAL

    def _finds_rows(self, node: Any) -> bool:
        """Whether the shape of the node's result depends on the data."""
        if node.op_type in operators.FINDING:
            searched = node.input[1:] if node.op_type == "Compress" else node.input
            return Trait.DATA in self._traits_of(searched)
        return any(self.has(name, Trait.DATA) and not self.has(name, Trait.RAGGED) for name in shape_operands(node))

    def _orders_rows(self, node: Any) -> bool:
        return self._finds_rows(node) or (node.op_type == "TopK" and self.has(node.input[0], Trait.DATA))

    def _makes_a_measure(self, node: Any) -> bool:
        """Whether the node turns integers, such as pixels or token ids, into a measure."""
        if node.op_type in operators.GATHERING:
            return not self.has(node.input[0], Trait.VARIES)
        is_widening = node.op_type in ("Cast", "DequantizeLinear") and self._types.get(node.input[0]) in _BYTES
        return is_widening or node.op_type in operators.WEIGHTED

    def _follow(self, node: Any) -> None:
        kind = node.op_type
        traits = self._traits_of(reads(node))
        for body in bodies(node):
            self._give((value.name for value in body.input), traits | Trait.VARIES)
            for inner in body.node:
                self._follow(inner)
            traits |= self._traits_of(value.name for value in body.output)
        if kind in operators.MEASURING and Trait.RAGGED not in traits:
            traits &= Trait.VARIES
        if kind in operators.RANDOM:
            traits |= Trait.RANDOM | Trait.VARIES | Trait.DATA | Trait.REAL
        if Trait.DATA in traits and self._makes_a_measure(node):
            traits |= Trait.REAL
        if self.decides(node):
            traits |= Trait.ABRUPT
            if kind in operators.ROUNDING or kind == "Cast":
                traits |= Trait.ROUNDED
            if kind in operators.CHOOSING:
                traits |= Trait.CHOSEN
        if self._finds_rows(node):
            traits |= Trait.RAGGED
        self._give(node.output, traits)
