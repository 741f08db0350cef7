# GNU General Public License v3.0+ (see COPYING)
"""Whether a model's settings and its `check` fit its ONNX."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._contract.accuracy import Metric
from ...module_utils._contract.order import CHECK_METHOD, Check, Model, TensorSpec
from ...module_utils._contract.settings import NOT_ON_THE_DLA, BuildSettings, shape_text
from ...module_utils._errors import Cause, FleetError
from ...module_utils._proof.tensors import CODES, FLOATS
from .._onnx.findings import MAX_TOP_K, Graph, InputArray
from . import shapes
from .sources import Sources
from .values import Mistakes, nearest

_MAX_ARGUMENT_BYTES = 120_000  # Linux takes 128 KiB in one argument
_UNSIGNED_ON_THE_DLA = "--uint8AsymmetricQuantizationDLA"


class _Exactness(NamedTuple):
    """Of two patterns that match a layer, the greater one sets its type."""

    has_no_wildcard: bool
    length: int
    pattern: str  # only to break a tie


def _exactness(pattern: str) -> _Exactness:
    return _Exactness(has_no_wildcard="*" not in pattern, length=len(pattern), pattern=pattern)


def expand_layers(patterns: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Wildcards are matched here, since each trtexec reads them differently. The more exact pattern wins."""
    mistakes = Mistakes()
    layers = {}
    for pattern in sorted(patterns, key=_exactness):
        glob = re.sub(r"[?[]", r"[\g<0>]", pattern)  # only * is a wildcard
        matched = [name for name in names if fnmatch.fnmatchcase(name, glob)]
        if not matched:
            mistakes.add("layer_precisions", f"no node of the ONNX is named {pattern!r}. {nearest(pattern, names)}")
        layers.update(dict.fromkeys(matched, patterns[pattern]))
    with mistakes.at():
        require_short_layers(layers)
    mistakes.raise_any()
    return layers


def require_short_layers(names: Collection[str]) -> None:
    argument_bytes = sum(len(name) + len(":fp32,") for name in names)
    if any("," in name for name in names) or argument_bytes > _MAX_ARGUMENT_BYTES:
        raise FleetError(
            "layer_precisions: these names contain commas, or pass 120 kB. Set the types in the ONNX instead.",
            Cause.DECLARATION,
        )


def require_coherent(settings: BuildSettings) -> None:
    mistakes = Mistakes()
    if settings.allow_fp16 and settings.precision != "int8":
        mistakes.add("", "allow_fp16 goes with precision: int8. For FP16 alone, set precision: fp16.")
    if settings.dla_core is not None and settings.precision in NOT_ON_THE_DLA:
        precision = settings.precision.upper()
        mistakes.add("", f"the DLA has no {precision}. Set precision to fp16 or int8, or dla_core to false.")
    if "current" in settings.compute_capabilities and len(settings.compute_capabilities) > 1:
        mistakes.add("compute_capabilities", "current must stand alone. Remove it, or the others.")
    enabled = {settings.precision}
    if settings.allow_fp16:
        enabled.add("fp16")
    needed = {"fp16", "bf16", "int8"}.intersection(settings.layer_precisions.values())
    for kind in sorted(needed - enabled):
        fix = "allow_fp16: true" if (settings.precision, kind) == ("int8", "fp16") else f"precision: {kind}"
        mistakes.add("layer_precisions", f"a layer is {kind}, which this build does not enable. Set {fix}.")
    mistakes.raise_any()


def require_fitting(settings: BuildSettings, graph: Graph, *, calibrated: bool) -> None:
    mistakes = Mistakes()
    if settings.precision == "int8" and not graph.quantized and not calibrated:
        mistakes.add(
            "",
            "precision int8 needs Q/DQ nodes in the ONNX or a calibration_cache, or quantize to make the nodes. "
            "Without them TensorRT makes up the ranges, passes, and gives wrong answers.",
        )
    if graph.unsigned_quantization and _UNSIGNED_ON_THE_DLA not in settings.extra_args:
        mistakes.add("", graph.unsigned_quantization)
    ranges = [(name, ends) for profile in settings.profiles for name, ends in profile.items()]
    varying = [name for name, ends in ranges if ends["min"] != ends["max"]]
    if varying and settings.dla_core is not None:
        mistakes.add(
            "",
            f"the DLA takes no range of shapes, so with min and max of {varying[0]} apart the whole engine would run "
            "on the GPU. Give one shape, batch included, or set dla_core: false.",
        )
    for name, ends in ranges:
        if name in graph.top_k_inputs and max(ends["max"], default=0) > MAX_TOP_K:
            mistakes.add("", f"input {name} is the K of a TopK, and TensorRT's limit is {MAX_TOP_K}. Lower its max.")
    for option, formats, tensors in (
        ("input_formats", settings.input_formats, graph.inputs),
        ("output_formats", settings.output_formats, graph.outputs),
    ):
        if len(formats) not in (0, 1, len(tensors)):
            mistakes.add(
                option, f"has {len(formats)} entries for {len(tensors)} tensors. Give one each, or one for all."
            )
    mistakes.raise_any()


def is_comparable(settings: BuildSettings, inputs: Sequence[TensorSpec]) -> bool:
    formats = settings.input_formats + settings.output_formats
    is_plain = all(re.fullmatch(r"((fp32|fp16|int32|int64):)?chw", io_format) for io_format in formats)
    return is_plain and all(tensor.type in CODES for tensor in inputs)


def fit_check(declared: Any, settings: BuildSettings, graph: Graph, files: Mapping[str, Any]) -> Check:
    """``files`` stand in for the declared paths."""
    if declared is None or declared is False:
        return Check(finite=declared is None)
    mistakes = Mistakes()
    names = [tensor.name for tensor in graph.outputs]
    comparable = is_comparable(settings, graph.inputs)
    is_for_latency = set(declared) == {"max_latency_ms"} and (graph.needs_plugins or not comparable)
    outputs = sorted(declared.get("outputs", [] if is_for_latency else names))
    for name in outputs:
        if name not in names:
            mistakes.add("check.outputs", f"the ONNX has no output {name!r}. {nearest(name, names)}")
    if outputs and not comparable:
        mistakes.add("", "check cannot compare tensors in a packed or quantized format. Set check.outputs to [].")
    if "inputs" in declared and not is_comparable(settings.replace(output_formats=[]), graph.inputs):
        mistakes.add("", "check cannot feed inputs in a packed or quantized format. Remove check.inputs.")
    if "samples" in declared and not comparable:
        mistakes.add("", "check cannot score tensors in a packed or quantized format. Remove check.samples.")
    mistakes.raise_any()
    metric = Metric(declared["metric"]) if "metric" in declared else None
    check = Check(**{**declared, **files, "metric": metric})
    return check.replace(compare=bool(outputs), outputs=outputs, method=CHECK_METHOD)


def _require_arrays_fit(arrays: Mapping[str, InputArray], inputs: Sequence[TensorSpec], file_name: str) -> None:
    mistakes = Mistakes()
    for tensor in inputs:
        name = tensor.name
        array = arrays.get(name)
        numpy_kinds = "fiub" if tensor.type in FLOATS else "iub"
        if not array:
            mistakes.add("check.inputs", f"{file_name} has no array {name!r}. It has: {', '.join(arrays)}.")
        elif not shapes.fits(array.shape, tensor):
            mistakes.add("check.inputs", f"{name} is {shape_text(array.shape)}, but the ONNX takes {tensor.shape}.")
        elif array.kind not in numpy_kinds:
            mistakes.add("check.inputs", f"{name} must contain {tensor.type} values.")
    mistakes.raise_any()


def shapes_of_check_inputs(model: Model, sources: Sources) -> tuple[int, dict[str, list[int]] | None]:
    """The profile and the shapes at which the user's own inputs run."""
    if not model.check.inputs:
        return 0, None
    path = sources.path(model.check.inputs)
    arrays = sources.arrays(model.check.inputs)
    _require_arrays_fit(arrays, model.inputs, path.name)

    dynamic = {tensor.name: arrays[tensor.name].shape for tensor in model.inputs if None in tensor.shape}
    mistakes = Mistakes()
    with mistakes.at("check.inputs"):
        shapes.require_shared_sizes(dynamic, model.inputs)
    mistakes.raise_any()

    dynamic.update({tensor.name: arrays[tensor.name].values for tensor in model.inputs if tensor.shape_tensor})
    profile = shapes.profile_containing(model.settings.profiles, dynamic)
    if profile is None:
        sizes = ", ".join(f"{name} {shape_text(shape)}" for name, shape in dynamic.items())
        raise FleetError(f"check.inputs: {sizes} lies outside the declared shapes. Resize it, or widen them.")
    return profile, dynamic
