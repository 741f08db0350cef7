"""The verdict of the real TensorRT-RTX on a model: its error lines, or none. It needs no GPU to parse and build.

It parses around the operators that classic TensorRT alone has, and builds a model only up to them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorrt_rtx as trt

from . import classic, graph


class _Errors(trt.ILogger):
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.lines: list[str] = []

    def log(self, severity: Any, message: str) -> None:
        # That this machine has no GPU is no news about the model.
        if int(severity) <= int(trt.ILogger.ERROR) and "cuda" not in message.lower():
            self.lines.append(f"[TRT] {message}")


_errors = _Errors()
_builder = trt.Builder(_errors)


def _network(path: str, adapt: Callable[[Any], Any]) -> tuple[Any, Any, list[str]]:
    """The network, the parser that owns its weights, and why it did not parse."""
    _errors.lines.clear()
    network = _builder.create_network(0)
    parser = trt.OnnxParser(network, _errors)
    model = graph.load(path)
    if any(node.op_type in classic.LACKING for node in model.graph.node):
        parsed = parser.parse(adapt(model).SerializeToString(), path)
    else:
        parsed = parser.parse_from_file(path)
    if parsed:
        return network, parser, []
    return network, parser, _errors.lines + [f"[TRT] {parser.get_error(n)}" for n in range(parser.num_errors)]


def _inputs(network: Any) -> list[Any]:
    return [network.get_input(index) for index in range(network.num_inputs)]


def parse(path: str) -> tuple[list[str], list[str]]:
    """Why it does not parse, and the inputs whose values are a shape."""
    network, _parser, problems = _network(path, classic.with_placeholders)
    return problems, [] if problems else [tensor.name for tensor in _inputs(network) if tensor.is_shape_tensor]


def build(path: str, profiles: list[dict[str, list[list[int]]]]) -> list[str]:
    network, _parser, _ = _network(path, lambda model: classic.before(model, classic.LACKING))
    if not network.num_outputs:
        return []
    config = _builder.create_builder_config()
    for shapes in filter(None, profiles):
        profile = _builder.create_optimization_profile()
        for tensor in _inputs(network):
            if tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *shapes[tensor.name])
            elif -1 in tensor.shape:
                profile.set_shape(tensor.name, *shapes[tensor.name])
        config.add_optimization_profile(profile)
    if _builder.build_serialized_network(network, config) is not None:
        return []
    return _errors.lines or ["Error[2]: IBuilder::buildSerializedNetwork: Error Code 2: Internal Error"]
