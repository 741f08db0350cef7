# GNU General Public License v3.0+ (see COPYING)
"""A Q/DQ model that TensorRT 8.5 to 11 builds, by onnxruntime's quantizer; and that model with layers left in float."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

from ...module_utils._errors import FleetError
from .._onnx.network import FLOAT, Network
from .._onnx.nodes import operand_name, reads, remove_named, replace_nodes
from .._onnx.operators import QUANTIZING
from .._onnx.runtime import Arrays, Session

_LAYERS = ["Conv", "ConvTranspose", "Gemm", "MatMul"]
_FIRST_OPSET_WITH_AXIS = 13
_SCALE_BITS = 7
_ONLY_FATAL = 4
_BIAS = 2  # its position among a layer's operands


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[Arrays], note: Callable[[str], None]) -> None:
        self._feeds = feeds
        self._note = note
        self._calls = 0

    def get_next(self) -> Arrays | None:
        feeds = next(self._feeds, None)
        if feeds is not None:
            self._note(f"calibrating, call {self._calls}")
            self._calls += 1
        return feeds


@contextlib.contextmanager
def _without_its_advice() -> Iterator[None]:
    """The quantizer logs advice for onnxruntime's own kernels."""
    onnxruntime.set_default_logger_severity(_ONLY_FATAL)
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _unshare_biases(network: Network) -> None:
    """The quantizer would copy a shared bias, under a name that a tensor may have already."""
    constants = {tensor.name: tensor for tensor in network.graph.initializer}
    seen = set()
    for node in network.graph.node:
        if node.op_type not in _LAYERS:
            continue
        bias = operand_name(node, _BIAS)
        if bias in constants and bias in seen:
            copy = network.graph.initializer.add()
            copy.CopyFrom(constants[bias])
            copy.name = node.input[_BIAS] = network.new_name(f"{node.name} bias")
        seen.add(bias)


def _float_model(source: Path) -> Any:
    network = Network(source)
    if network.has_16_bit_weights:
        raise FleetError("it takes an ONNX in FP32, and this one has 16-bit weights. Export it in FP32.")
    onnx.load_external_data_for_model(network.model, str(network.folder))
    constants = {tensor.name for tensor in network.graph.initializer}
    remove_named(network.graph.input, constants)
    _unshare_biases(network)
    return network.model


def _with_axis(model: Any) -> Any:
    """The model, in an opset that has a scale for each channel."""
    version = next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))
    if version >= _FIRST_OPSET_WITH_AXIS:
        return model
    return onnx.version_converter.convert_version(model, _FIRST_OPSET_WITH_AXIS)


def _round_scales(graph: Any) -> None:
    """Two CPUs differ in the last bits of the ranges that they measure. Rounded up, they seldom differ."""
    scales = {node.input[1] for node in graph.node if node.op_type in QUANTIZING}
    for tensor in graph.initializer:
        if tensor.name in scales and not tensor.dims:
            mantissa, exponent = np.frexp(numpy_helper.to_array(tensor))
            rounded = np.ldexp(np.ceil(mantissa * 2**_SCALE_BITS), exponent - _SCALE_BITS)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(rounded, np.float32), tensor.name))


def quantize(source: Path, feeds: Iterator[Arrays], scratch: Path, note: Callable[[str], None]) -> QuantizedGraph:
    model = _float_model(source)
    float_path = scratch / "float.onnx"
    int8_path = scratch / "int8.onnx"
    if not any(node.op_type in _LAYERS for node in model.graph.node):
        raise FleetError(f"the ONNX has no layer that INT8 speeds up ({', '.join(_LAYERS)}). Set precision: fp16.")
    options = {
        "ActivationSymmetric": True,
        "QuantizeBias": False,
        "AddQDQPairToWeight": True,
        "OpTypesToExcludeOutputQuantization": _LAYERS,
        "QDQOpTypePerChannelSupportToAxis": {"Conv": 0, "ConvTranspose": 1},
        "ForceQuantizeNoInputCheck": True,
    }
    try:
        onnx.save(_with_axis(model), float_path)
        with _without_its_advice():
            quantization.quantize_static(
                float_path,
                int8_path,
                _Calibration(feeds, note),
                quant_format=quantization.QuantFormat.QDQ,
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                per_channel=True,
                op_types_to_quantize=_LAYERS,
                extra_options=options,
            )
    except OSError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        reason = " ".join(str(error).split())[:300]
        raise FleetError(
            f"onnxruntime cannot quantize it ({reason}). Export it with Q/DQ nodes, or set precision: fp16."
        ) from None
    quantized = onnx.load(int8_path)
    _round_scales(quantized.graph)
    return QuantizedGraph(quantized, scratch)


def _drop_unused(graph: Any) -> None:
    """Drop the Q/DQ nodes and the weights that nothing reads."""
    needed = {value.name for value in graph.output}
    kept = []
    for node in reversed(graph.node):
        if node.op_type not in QUANTIZING or needed.intersection(node.output):
            kept.append(node)
            needed.update(reads(node))
    replace_nodes(graph, kept[::-1])
    remove_named(graph.initializer, {tensor.name for tensor in graph.initializer} - needed)
    del graph.value_info[:]


class QuantizedGraph:
    def __init__(self, model: Any, folder: Path) -> None:
        self._model = model
        self._folder = folder
        nodes = model.graph.node
        floats = {node.output[0]: node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}
        # By the result of each Q/DQ pair, the float tensor that goes into the pair.
        self._floats = {node.output[0]: floats[node.input[0]] for node in nodes if node.op_type == "DequantizeLinear"}
        self.layers = [node.name for node in nodes if node.op_type in _LAYERS and self._floats.keys() & set(node.input)]

    def _copy(self) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        return model

    def _feed_floats(self, node: Any, left_quantized: Collection[str] = ()) -> None:
        for index, name in enumerate(node.input):
            if name in self._floats and name not in left_quantized:
                node.input[index] = self._floats[name]

    def with_float(self, layers: Collection[str]) -> Any:
        """The model with these layers in float.

        A node that shares a layer's input, such as a residual Add, stays quantized for as long as that layer does.
        """
        model = self._copy()
        in_int8 = set(self.layers).difference(layers)
        still_quantized = {name for node in model.graph.node if node.name in in_int8 for name in node.input}
        for node in model.graph.node:
            self._feed_floats(node, () if node.name in layers else still_quantized)
        _drop_unused(model.graph)
        return model

    def _with_twins(self) -> Any:
        """The float model with an INT8 twin beside each layer. Its outputs are each twin's error and layer's size."""
        model = self._copy()
        nodes = []
        del model.graph.output[:]
        for node in model.graph.node:
            twin = onnx.NodeProto()
            twin.CopyFrom(node)
            self._feed_floats(node)
            nodes.append(node)
            if node.name not in self.layers:
                continue
            name = node.name
            result = node.output[0]
            twin.name = twin.output[0] = f"{name} twin"
            nodes += [
                twin,
                helper.make_node("Sub", [f"{name} twin", result], [f"{name} difference"]),
                helper.make_node("ReduceSumSquare", [f"{name} difference"], [f"{name} error"], keepdims=0),
                helper.make_node("ReduceSumSquare", [result], [f"{name} size"], keepdims=0),
            ]
            model.graph.output.extend(
                helper.make_tensor_value_info(f"{name} {what}", FLOAT, None) for what in ("error", "size")
            )
        replace_nodes(model.graph, nodes)
        return model

    def lossiest_first(self, feeds: Iterable[Arrays]) -> list[str]:
        """The layers, by how much each loses on its own when its inputs are exact."""
        session = Session(self._with_twins(), self._folder)
        losses = dict.fromkeys(self.layers, 0.0)
        for results in map(session.run, feeds):
            for name in self.layers:
                error = float(results[f"{name} error"])
                size = float(results[f"{name} size"])
                losses[name] += error / (size or 1)
        return sorted(self.layers, key=lambda name: -losses[name])
