# GNU General Public License v3.0+ (see COPYING)
"""The layers that take or give a value that FP16 cannot hold, on the check's inputs."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from ...module_utils._contract.order import Model
from .._cache import Cache
from . import operators
from .findings import Overflow
from .flow import Flow, Trait
from .network import FLOAT, Network
from .nodes import is_foreign, reads, replace_nodes, with_inner_nodes
from .runtime import Arrays, CannotRun, Session, check_feeds

LARGEST_HALF = 65504.0
# To these, a bound beyond FP16 is as good as its largest value.
_BOUNDING = {"Clip", "Min", "Max", *operators.COMPARING}


def _before_plugins(network: Network) -> list[Any]:
    nodes, beyond = [], set[str]()
    for node in network.graph.node:
        if any(map(is_foreign, with_inner_nodes(node))) or beyond.intersection(reads(node)):
            beyond.update(node.output)
        else:
            nodes.append(node)
    return nodes


def _floats_of(node: Any, network: Network, flow: Flow) -> list[str]:
    if not any(flow.has(name, Trait.DATA) for name in node.output) or node.op_type in operators.MEASURING:
        return []
    operands = [name for name in node.input if node.op_type not in _BOUNDING or flow.has(name, Trait.VARIES)]
    return [name for name in (*operands, *node.output) if network.types.get(name) == FLOAT]


def _overflowing(network: Network, flow: Flow, feeds: Arrays) -> list[str]:
    model, runnable = copy.deepcopy(network.model), _before_plugins(network)
    largest, infinity = network.new_name("largest"), network.new_name("infinity")
    nodes: list[Any] = []
    counts: dict[str, str] = {}

    def apply(kind: str, *operands: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, operands, [network.new_name("probe")], **attributes))
        return str(nodes[-1].output[0])

    for node in runnable:
        nodes.append(node)
        for name in (name for name in _floats_of(node, network, flow) if name not in counts):
            size = apply("Abs", name)
            beyond = apply("And", apply("Greater", size, largest), apply("Less", size, infinity))  # FP16 has infinity
            counts[name] = apply("ReduceSum", apply("Cast", beyond, to=FLOAT), keepdims=0)
    if not counts:
        return []
    graph = model.graph
    replace_nodes(graph, nodes)
    del graph.output[:], graph.value_info[:]
    graph.output.extend(helper.make_tensor_value_info(name, FLOAT, []) for name in counts.values())
    for name, number in ((largest, LARGEST_HALF), (infinity, np.inf)):
        graph.initializer.append(numpy_helper.from_array(np.array(number, np.float32), name))
    found = Session(model, network.folder).run(feeds)
    return [node.name for node in runnable if any(found[counts[name]] for name in _floats_of(node, network, flow))]


def find_overflow(cache: Cache, model: Model, source: Path, given: Path | None) -> Overflow:
    network = Network(source)
    try:
        layers = _overflowing(network, Flow(network, model.inputs), check_feeds(model, given))
    except CannotRun as error:
        return Overflow([], error=str(error))
    needs_names = not all(map(network.is_named_in_file, layers))
    return Overflow(layers, cache.add_bytes([network.model.SerializeToString()]) if needs_names else None)
