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
from .nodes import bodies, reads, with_inner_nodes

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_BYTES = (TensorProto.UINT8, TensorProto.INT8)


class Trait(enum.Flag):
    VARIES = enum.auto()  # it is no constant
    DATA = enum.auto()  # it follows the inputs' values, and not their shapes alone
    # A float that measures something, and so may be rounded. One that holds a size or an index may not.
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
        for each in inputs:
            self._give([each.name], Trait.VARIES | (_NONE if each.shape_tensor else Trait.DATA | Trait.REAL))
        for index, node in enumerate(network.graph.node):
            self._follow(node)
            before = frozenset().union(*(self.orderers[name] for name in reads(node)))
            own = {index} if any(map(self._orders, with_inner_nodes(node))) else set()
            self.orderers.update({name: before | own for name in node.output if self.has(name, Trait.DATA)})

    def has(self, name: str, trait: Trait) -> bool:
        return trait in self._traits[name]

    def is_float(self, name: str) -> bool:
        """What a plugin gives may be."""
        return self._types.get(name, TensorProto.FLOAT) in _FLOATS

    def decides(self, node: Any) -> bool:
        if node.op_type == "Cast":
            return self.has(node.input[0], Trait.REAL) and not self.is_float(node.output[0])
        return node.op_type in operators.DECIDING and Trait.REAL in self._of(node.input)

    def _of(self, names: Iterable[str]) -> Trait:
        return functools.reduce(operator.or_, (self._traits[name] for name in names), _NONE)

    def _give(self, names: Iterable[str], traits: Trait) -> None:
        for name in filter(None, names):
            self._traits[name] |= traits if self.is_float(name) else traits & ~Trait.REAL

    def _finds(self, node: Any) -> bool:
        if node.op_type in operators.FINDING:
            return Trait.DATA in self._of(node.input[node.op_type == "Compress" :])
        sizes = [name for n, name in enumerate(node.input) if n in operators.SHAPE_OPERANDS.get(node.op_type, ())]
        return any(self.has(name, Trait.DATA) and not self.has(name, Trait.RAGGED) for name in sizes)

    def _orders(self, node: Any) -> bool:
        return self._finds(node) or (node.op_type == "TopK" and self.has(node.input[0], Trait.DATA))

    def _measures(self, node: Any) -> bool:
        """Whether it makes a measure of integers: of pixels, or of token ids."""
        if node.op_type in operators.GATHERING:
            return not self.has(node.input[0], Trait.VARIES)
        is_widening = node.op_type in ("Cast", "DequantizeLinear") and self._types.get(node.input[0]) in _BYTES
        return is_widening or node.op_type in operators.WEIGHTED

    def _follow(self, node: Any) -> None:
        kind, traits = node.op_type, self._of(reads(node))
        for body in bodies(node):
            self._give((value.name for value in body.input), traits | Trait.VARIES)
            for inner in body.node:
                self._follow(inner)
            traits |= self._of(value.name for value in body.output)
        if kind in operators.MEASURING and Trait.RAGGED not in traits:
            traits &= Trait.VARIES
        if kind in operators.RANDOM:
            traits |= Trait.RANDOM | Trait.VARIES | Trait.DATA | Trait.REAL
        if Trait.DATA in traits and self._measures(node):
            traits |= Trait.REAL
        if self.decides(node):
            traits |= Trait.ABRUPT | (Trait.ROUNDED if kind in (*operators.ROUNDING, "Cast") else _NONE)
            traits |= Trait.CHOSEN if kind in operators.CHOOSING else _NONE
        self._give(node.output, traits | (Trait.RAGGED if self._finds(node) else _NONE))
