"""The verdict of the real TensorRT-RTX on a model: its error lines, or none. It needs no GPU to parse and build."""

from __future__ import annotations

from typing import Any

import tensorrt_rtx as trt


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


def _network(path: str) -> tuple[Any, Any, list[str]]:
    """The network, the parser that owns its weights, and why it did not parse."""
    _errors.lines.clear()
    network = _builder.create_network(0)
    parser = trt.OnnxParser(network, _errors)
    if parser.parse_from_file(path):
        return network, parser, []
    return network, parser, _errors.lines + [f"[TRT] {parser.get_error(n)}" for n in range(parser.num_errors)]


def parse(path: str) -> list[str]:
    return _network(path)[2]


def build(path: str, profiles: list[dict[str, list[list[int]]]]) -> list[str]:
    network, _parser, _ = _network(path)
    config = _builder.create_builder_config()
    for shapes in filter(None, profiles):
        profile = _builder.create_optimization_profile()
        for name, (low, best, high) in shapes.items():
            profile.set_shape(name, low, best, high)
        config.add_optimization_profile(profile)
    if _builder.build_serialized_network(network, config) is not None:
        return []
    return _errors.lines or ["Error[2]: IBuilder::buildSerializedNetwork: Error Code 2: Internal Error"]
