# GNU General Public License v3.0+ (see COPYING)
"""Ways through an ONNX graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import onnx.inliner

from ...module_utils._errors import FleetError
from .operators import SHAPE_OPERANDS

_RUNTIME_DOMAIN = "com.microsoft"


def bodies(node: Any) -> list[Any]:
    """The graphs of an If, a Loop or a Scan."""
    graphs = []
    for attribute in node.attribute:
        graphs.extend(attribute.graphs)
        if attribute.HasField("g"):
            graphs.append(attribute.g)
    return graphs


def all_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for body in bodies(node):
            yield from all_graphs(body)


def all_nodes(graph: Any) -> list[Any]:
    """The graph's own nodes, and then those of the bodies in it."""
    return [node for subgraph in all_graphs(graph) for node in subgraph.node]


def all_initializers(graph: Any) -> list[Any]:
    return [tensor for subgraph in all_graphs(graph) for tensor in subgraph.initializer]


def attributes_of(nodes: Iterable[Any]) -> list[Any]:
    return [attribute for node in nodes for attribute in node.attribute]


def producers_of(nodes: Iterable[Any]) -> dict[str, Any]:
    """By tensor, the node that gives it."""
    return {name: node for node in nodes for name in node.output if name}


def with_inner_nodes(node: Any) -> list[Any]:
    nodes = [node]
    for body in bodies(node):
        nodes += all_nodes(body)
    return nodes


def reads(node: Any) -> list[str]:
    """The tensors that a node reads. A body reads those around it by name, without their being inputs of its node."""
    names = [name for reader in with_inner_nodes(node) for name in reader.input if name]
    for body in bodies(node):
        names += [value.name for graph in all_graphs(body) for value in graph.output]
    return names


def operand_name(node: Any, position: int) -> str:
    """Empty if the node has no such operand, which is also how ONNX writes one that is left out."""
    return "".join(node.input[position : position + 1])


def shape_operands(node: Any) -> list[str]:
    """The operands whose values decide the shape of the node's result."""
    positions = SHAPE_OPERANDS.get(node.op_type, ())
    return [name for position, name in enumerate(node.input) if position in positions]


def node_text(node: Any) -> str:
    name = node.name or "".join(node.output[:1])
    return f"node {name} ({node.op_type})"


def int_attribute(node: Any, name: str, default: int) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)


def is_foreign(node: Any) -> bool:
    """Whether the node needs a plugin, so that onnxruntime cannot run it."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    return domain != _RUNTIME_DOMAIN and not onnx.defs.has(node.op_type, domain)


def inlined(model: Any) -> Any:
    """The model, with the bodies of local functions in place of their calls."""
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(model)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise FleetError(f"the ONNX's local functions are damaged ({str(error)[:200]}). Export it again.") from None


def replace_nodes(graph: Any, nodes: list[Any]) -> None:
    before = len(graph.node)
    graph.node.extend(nodes)
    del graph.node[:before]


def remove_named(entries: Any, names: Collection[str]) -> None:
    """Remove from a repeated field, such as a graph's inputs, the entries with these names."""
    for index in reversed(range(len(entries))):
        if entries[index].name in names:
            del entries[index]
