# GNU General Public License v3.0+ (see COPYING)
"""The layers that take or give a value that is too large or too small for FP16, on the check's inputs."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from ...module_utils._contract.order import Model
from .._cache import Cache
from . import operators
from .findings import Overflow
from .flow import Flow, Trait
from .network import FLOAT, LARGEST_HALF, SMALLEST_NORMAL_HALF, Network
from .nodes import is_foreign, reads, replace_nodes, with_inner_nodes
from .runtime import Arrays, CannotRun, Session, check_feeds

# To these, a bound beyond FP16 is as good as its largest value.
_BOUNDING = {"Clip", "Min", "Max", *operators.COMPARING}
# By operator, the position of the operand in which a small error near zero becomes a large one in the result.
_MAGNIFYING = {"Sqrt": 0, "Log": 0, "Reciprocal": 0, "Div": 1}
# The operators that lie between the squares and the norm that is made of them.
_SUMMING_UP = {*operators.RESHAPING, "Add", "Sum", "ReduceSum", "ReduceMean", "Sqrt", "Max", "Clip"}


class _Counts(NamedTuple):
    """How many values of one tensor are of each size."""

    huge: float  # finite, and beyond FP16
    normal: float
    tiny: float  # not zero, and so small that FP16 loses digits of it


def _before_plugins(network: Network) -> list[Any]:
    """The nodes that onnxruntime can run: those that neither need a plugin nor come after one."""
    nodes = []
    after_a_plugin: set[str] = set()
    for node in network.graph.node:
        if any(map(is_foreign, with_inner_nodes(node))) or after_a_plugin.intersection(reads(node)):
            after_a_plugin.update(node.output)
        else:
            nodes.append(node)
    return nodes


def _floats_of(node: Any, network: Network, flow: Flow) -> list[str]:
    if not any(flow.has(name, Trait.DATA) for name in node.output) or node.op_type in operators.MEASURING:
        return []
    operands = [name for name in node.input if node.op_type not in _BOUNDING or flow.has(name, Trait.VARIES)]
    return [name for name in (*operands, *node.output) if network.types.get(name) == FLOAT]


def _count(network: Network, flow: Flow, runnable: Sequence[Any], feeds: Arrays) -> dict[str, _Counts]:
    """The counting is done inside the graph, so that no tensor outlives the nodes that read it."""
    model = copy.deepcopy(network.model)
    nodes: list[Any] = []
    counters: dict[str, list[str]] = {}

    def constant(number: float) -> str:
        name = network.new_name("bound")
        model.graph.initializer.append(numpy_helper.from_array(np.array(number, np.float32), name))
        return name

    def apply(kind: str, *operands: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, operands, [network.new_name("probe")], **attributes))
        return str(nodes[-1].output[0])

    def between(size: str, low: str, high: str) -> str:
        is_inside = apply("And", apply("Greater", size, low), apply("Less", size, high))
        return apply("ReduceSum", apply("Cast", is_inside, to=FLOAT), keepdims=0)

    zero = constant(0)
    smallest = constant(SMALLEST_NORMAL_HALF)
    largest = constant(LARGEST_HALF)
    infinity = constant(np.inf)
    spans = ((largest, infinity), (smallest, largest), (zero, smallest))  # in the order of _Counts
    for node in runnable:
        nodes.append(node)
        for name in _floats_of(node, network, flow):
            if name not in counters:
                size = apply("Abs", name)
                counters[name] = [between(size, low, high) for low, high in spans]
    if not counters:
        return {}
    graph = model.graph
    replace_nodes(graph, nodes)
    del graph.output[:]
    del graph.value_info[:]
    graph.output.extend(helper.make_tensor_value_info(name, FLOAT, []) for names in counters.values() for name in names)
    results = Session(model, network.folder).run(feeds)
    return {name: _Counts(*(results[counter] for counter in names)) for name, names in counters.items()}


def _loses_a_tensor(node: Any, network: Network, flow: Flow, counts: Mapping[str, _Counts]) -> bool:
    """Tiny values count only where a tensor has no others: nearly every tensor has some, and an epsilon still works."""
    for name in _floats_of(node, network, flow):
        count = counts[name]
        matters = flow.has(name, Trait.VARIES) or node.op_type in ("Mul", "Div")
        if count.huge or (count.tiny and not count.normal and matters):
            return True
    return False


def _underflowing_norms(runnable: Sequence[Any], flow: Flow, counts: Mapping[str, _Counts]) -> set[str]:
    """The layers from each root or quotient of a tiny value back to the squares that it is the sum of."""
    layers: set[str] = set()
    needed: set[str] = set()
    for node in reversed(runnable):
        operand = node.input[_MAGNIFYING[node.op_type]] if node.op_type in _MAGNIFYING else ""
        if operand in counts and counts[operand].tiny:
            layers.add(node.name)
            needed.add(operand)
        if any(name in needed and flow.has(name, Trait.DATA) for name in node.output):
            layers.add(node.name)
            if node.op_type in _SUMMING_UP:
                needed.update(name for name in node.input if name in counts)
    return layers


def beyond_fp16(network: Network, flow: Flow, feeds: Arrays) -> list[str]:
    runnable = _before_plugins(network)
    counts = _count(network, flow, runnable, feeds)
    in_norms = _underflowing_norms(runnable, flow, counts)
    return [node.name for node in runnable if node.name in in_norms or _loses_a_tensor(node, network, flow, counts)]


def find_overflow(cache: Cache, model: Model, source: Path, inputs_file: Path | None) -> Overflow:
    network = Network(source)
    try:
        layers = beyond_fp16(network, Flow(network, model.inputs), check_feeds(model, inputs_file))
    except CannotRun as error:
        return Overflow([], error=str(error))
    if all(map(network.is_named_in_file, layers)):
        return Overflow(layers)
    return Overflow(layers, renamed_onnx=cache.add_bytes([network.model.SerializeToString()]))
