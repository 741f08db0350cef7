# GNU General Public License v3.0+ (see COPYING)
"""Run a network with noise where an engine would round, to see how far each output of a right engine can move."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from . import operators
from .flow import Flow, Trait
from .network import FLOAT, SMALLEST_NORMAL_HALF, Network
from .nodes import bodies, reads, replace_nodes
from .runtime import Arrays, CannotRun, Session

# Where rounded operands cancel, the result is off by more than its own rounding.
_SUMMING = {*operators.WEIGHTED, "Add", "Sub", "Sum", "QuantizeLinear"}


def _noisy_tensors(network: Network, flow: Flow) -> set[str]:
    """Noise goes in where a value is computed, never where it is copied: Equal(x, MaxPool(x)) must stay true."""
    noisy: set[str] = set()
    for node in reversed(network.graph.node):
        operands = {name for name in reads(node) if flow.has(name, Trait.REAL)}
        if node.op_type in operators.EXACT and operands and noisy.intersection(node.output):
            noisy = noisy.difference(node.output) | operands
        if node.op_type in _SUMMING or flow.decides(node) or bodies(node):
            noisy |= operands
        if node.op_type in operators.WEIGHTED or bodies(node):
            noisy.update(name for name in node.output if flow.has(name, Trait.REAL))
    return {name for name in noisy if name in network.types}


class Trials:
    def __init__(self, network: Network, flow: Flow) -> None:
        self._network = network
        self._model = copy.deepcopy(network.model)
        self._nodes: list[Any] = []
        # The names of the scalars that the noise is made with.
        self._amplitude = network.new_name("amplitude")
        self._one = network.new_name("one")
        self._least = network.new_name("least")
        self._fed_as: dict[str, str] = {}  # by input that gets noise, the name under which its exact values go in

        graph = self._model.graph
        noisy = _noisy_tensors(network, flow)
        for value in graph.input:
            name = value.name
            if name in noisy:
                value.name = self._fed_as[name] = network.new_name(f"{name}/exact")
                self._add_noise(value.name, name, network.types[name], keeps_whole=True)
        for node in graph.node:
            self._add_node(copy.deepcopy(node), flow, noisy)
        replace_nodes(graph, self._nodes)
        del graph.value_info[:]
        graph.input.append(helper.make_tensor_value_info(self._amplitude, FLOAT, []))
        for name, number in ((self._one, 1), (self._least, SMALLEST_NORMAL_HALF)):
            graph.initializer.append(numpy_helper.from_array(np.array(number, np.float32), name))

    def _apply(self, kind: str, *operands: str, **attributes: Any) -> str:
        result = self._network.new_name("noise")
        self._nodes.append(helper.make_node(kind, operands, [result], **attributes))
        return result

    def _add_noise(self, source: str, target: str, kind: int, *, keeps_whole: bool, moves_zeros: bool = False) -> None:
        """Make ``target`` a noisy copy of ``source``.

        ``keeps_whole`` is for whole numbers that may be labels, flags or padding, which are exact in FP16.
        ``moves_zeros`` breaks ties among zeros, which relative noise would not move.
        """
        apply = self._apply
        value = source if kind == FLOAT else apply("Cast", source, to=FLOAT)
        uniform = apply("RandomUniformLike", value, low=-1.0, high=1.0, seed=float(_seed(len(self._nodes))))
        noise = apply("Mul", uniform, self._amplitude)
        if keeps_whole:
            has_fraction = apply("Less", apply("Floor", value), value)
            noise = apply("Mul", noise, apply("Cast", has_fraction, to=FLOAT))
        value = apply("Mul", value, apply("Add", noise, self._one))
        if moves_zeros:
            value = apply("Add", value, apply("Mul", noise, self._least))
        if kind != FLOAT:
            apply("Cast", value, to=kind)
        self._nodes[-1].output[0] = target

    def _break_ties(self, node: Any, flow: Flow) -> None:
        """Give a node that chooses its own noisy copy of the scores."""
        network = self._network
        position = operators.CHOOSING[node.op_type]
        scores = node.input[position]
        if flow.has(scores, Trait.REAL) and scores in network.types:
            node.input[position] = network.new_name(f"{scores}/untied")
            self._add_noise(scores, node.input[position], network.types[scores], keeps_whole=False, moves_zeros=True)

    def _add_node(self, node: Any, flow: Flow, noisy: set[str]) -> None:
        network = self._network
        if node.op_type in operators.CHOOSING:
            self._break_ties(node, flow)
        self._nodes.append(node)
        for index, name in enumerate(node.output):
            if name in noisy:
                node.output[index] = network.new_name(f"{name}/exact")
                is_sum = node.op_type in operators.WEIGHTED
                self._add_noise(node.output[index], name, network.types[name], keeps_whole=not is_sum)

    def run(self, feeds: Mapping[str, Any], amplitudes: Sequence[float]) -> Iterator[tuple[float, Arrays]]:
        """Run each trial with its noise and with the opposite, so that a value near a threshold falls both ways."""
        fed = {self._fed_as.get(name, name): array for name, array in feeds.items()}
        for sign in (1, -1):
            session = Session(self._model, self._network.folder)  # a new one draws the same noise again
            for amplitude in amplitudes:
                with contextlib.suppress(CannotRun):  # such as a model that fails when it finds nothing
                    yield amplitude, session.run({**fed, self._amplitude: np.array(sign * amplitude, np.float32)})
            del session


def _seed(position: int) -> int:
    """onnxruntime's generator is linear, so seeds that lie close would draw noise that is alike."""
    return int(np.random.default_rng(position).integers(1, 1 << 24))
