# GNU General Public License v3.0+ (see COPYING)
"""FP16 for the builders that have no flag for it: convert the ONNX, and run the result against the original."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ...module_utils._contract.order import Conversion, Model
from ...module_utils._contract.reference import Reference
from ...module_utils._errors import Cause, FleetError
from ...module_utils._proof.judgement import OutputJudgement, judge
from ...module_utils._proof.tensors import BLOCK_VALUES, Tensor
from .._cache import Cache
from .findings import Converted
from .flow import Flow
from .fp16 import convert_to_fp16
from .network import Network
from .nodes import replace_nodes
from .runtime import CannotRun, Session, check_feeds

_WEIGHTS = "weights.data"


def judge_arrays(
    arrays: Mapping[str, Any], reference: Reference, limit: float, stored: Callable[[str], Path]
) -> OutputJudgement:
    """Judge the arrays as a device judges an engine's outputs."""

    def tensor(array: Any) -> Tensor:
        def blocks() -> Iterator[Sequence[float]]:
            values = array.ravel()
            for start in range(0, array.size, BLOCK_VALUES):
                yield values[start : start + BLOCK_VALUES].astype(np.float64).tolist()

        return Tensor(array.shape, blocks)

    outputs = {name: tensor(array) for name, array in arrays.items() if name in reference.sizes}
    return judge(list(outputs), outputs, reference, limit, stored)


def _force_rounding(network: Network, halves: Collection[str]) -> None:
    """On a CPU, onnxruntime computes FP16 nodes in FP32, and rounds only for two in a row that it has in FP16."""
    nodes = []
    for node in network.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in halves:
                node.output[index] = network.new_name(name)
                between = network.new_name(name)
                nodes.append(onnx.helper.make_node("Identity", [node.output[index]], [between]))
                nodes.append(onnx.helper.make_node("Identity", [between], [name]))
    replace_nodes(network.graph, nodes)


def _cannot_convert(why: Exception) -> FleetError:
    return FleetError(
        f"it cannot be converted to FP16 ({str(why)[:300]}). Export it in FP16 and set precision: model.",
        Cause.FP16_CONVERSION,
    )


def convert(cache: Cache, model: Model, source: Path, inputs_file: Path | None, layers: Mapping[str, str]) -> Converted:
    network = Network(source)
    if network.has_16_bit_weights:  # its author has chosen the precisions
        return Converted(Conversion(model.onnx, model.external_data), broken=[], wrong=[])
    in_fp32 = {name for name, origin in network.origins.items() if layers.get(name, layers.get(origin)) == "fp32"}
    judgement = OutputJudgement()
    with tempfile.TemporaryDirectory(dir=cache.directory) as scratch:
        target = Path(scratch) / "model.onnx"
        weights = Path(scratch) / _WEIGHTS
        try:
            onnx.load_external_data_for_model(network.model, str(network.folder))
            halves = convert_to_fp16(network, Flow(network, model.inputs), in_fp32)
            onnx.save(network.model, target, save_as_external_data=bool(model.external_data), location=_WEIGHTS)
            if model.reference.sizes:
                _force_rounding(network, halves)
                arrays = Session(network.model, Path(scratch)).run(check_feeds(model, inputs_file))
                judgement = judge_arrays(arrays, model.reference, model.check.max_relative_error, cache.files.joinpath)
        except (CannotRun, ValueError, onnx.checker.ValidationError) as error:
            raise _cannot_convert(error) from None
        external_data = {_WEIGHTS: cache.add(weights)} if weights.exists() else {}
        return Converted(Conversion(cache.add(target), external_data), judgement.broken, judgement.wrong)
