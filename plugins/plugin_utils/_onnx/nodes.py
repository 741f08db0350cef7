# GNU General Public License v3.0+ (see COPYING)
"""Ways through an ONNX graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx.inliner

from ...module_utils._errors import FleetError

_RUNTIME_DOMAIN = "com.microsoft"


def bodies(node: Any) -> list[Any]:
    """The graphs of an If, a Loop or a Scan."""
    return [body for each in node.attribute for body in (*each.graphs, *([each.g] if each.HasField("g") else []))]


def all_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for body in bodies(node):
            yield from all_graphs(body)


def with_inner_nodes(node: Any) -> list[Any]:
    return [node, *(inner for body in bodies(node) for graph in all_graphs(body) for inner in graph.node)]


def reads(node: Any) -> list[str]:
    """A body reads the tensors around it by name, without their being inputs of its node."""
    results = [value.name for body in bodies(node) for graph in all_graphs(body) for value in graph.output]
    return [name for each in with_inner_nodes(node) for name in each.input if name] + results


def named(node: Any) -> str:
    return f"node {node.name or ''.join(node.output[:1])} ({node.op_type})"


def attribute(node: Any, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def is_foreign(node: Any) -> bool:
    """Whether it takes a plugin, so that onnxruntime cannot run it."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    return domain != _RUNTIME_DOMAIN and not onnx.defs.has(node.op_type, domain)


def inlined(model: Any) -> Any:
    """With the bodies of local functions in place of their calls."""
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
