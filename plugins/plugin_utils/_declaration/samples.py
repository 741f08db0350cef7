# GNU General Public License v3.0+ (see COPYING)
"""check.samples and quantize: read as they are typed, and checked against the ONNX."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from ...module_utils._contract.accuracy import Fit, Samples
from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from .._consumers.ultralytics import is_ultralytics_export
from .._onnx.findings import Graph
from . import values
from .fetching import Fetcher
from .remote import Address, is_address
from .sources import Sources
from .values import Mistakes, list_of, one_of, shown, text

_MAX_QUANTIZED_BYTES = 1536 << 20  # the quantizer needs the weights in one message of protobuf's
_ONLY_FOR_A_SCORE = ("metric", "reference", "min_score", "max_drop")


def _number(value: Any) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(float(str(value))):
            return float(value)
    raise FleetError(f"must be a number, not {shown(value)}.")


def share(value: Any) -> float:
    with contextlib.suppress(FleetError):
        if 0 <= _number(value) <= 1:
            return float(value)
    raise FleetError(f"must be a number from 0 to 1, such as 0.02 for 2%, not {shown(value)}.")


_IMAGES = {
    "images": text,
    "sha256": values.sha256,
    "fit": one_of(*Fit),
    "mean": list_of(_number, commas=True),
    "std": list_of(values.positive, commas=True),
}


def declared_samples(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {"src": text(value)}
    readers = {"src": text, "sha256": values.sha256} if "src" in values.option_names(value) else _IMAGES
    read: dict[str, Any] = values.nested(readers)(value)
    if not read.keys() & {"images", "src"}:
        raise FleetError("needs images, the folder that has them; or src, an .npz.")
    return read


def quantize_option(value: Any) -> dict[str, Any]:
    read = values.nested({"samples": declared_samples})(value) if isinstance(value, dict) else {}
    if "samples" not in read:
        raise FleetError("needs samples to calibrate on, as in quantize: {samples: data/calibration.npz}.")
    return dict(read["samples"])


def _usual_fit(metadata: Mapping[str, str]) -> Fit:
    if not is_ultralytics_export(metadata):
        return Fit.STRETCH
    return Fit.CROP if metadata["task"] == "classify" else Fit.LETTERBOX


def locate_samples(declared: Mapping[str, Any], graph: Graph, fetcher: Fetcher) -> Samples:
    sources = fetcher.sources
    name = declared.get("images") or declared["src"]
    place = sources.place_of(name)
    if is_address(name) and "images" in declared:
        place = fetcher.folder(Address(name), declared.get("sha256"))
    if place.is_dir():
        fit = Fit(declared["fit"]) if "fit" in declared else _usual_fit(graph.metadata)
        return Samples(sources.add_images(place), fit, declared.get("mean", []), declared.get("std", []))
    if "images" in declared:
        raise FleetError(f"there is no folder {place}. Correct the path.")
    return Samples(sources.add(fetcher.locate(name, declared.get("sha256"))))


def _can_stand_for(original: Graph, quantized: Graph) -> bool:
    """Whether the float model takes the same inputs, and has every output of the quantized one."""

    def inputs(graph: Graph) -> list[tuple[str, str]]:
        return sorted((tensor.name, tensor.type) for tensor in graph.inputs)

    def outputs(graph: Graph) -> set[str]:
        return {tensor.name for tensor in graph.outputs}

    return inputs(original) == inputs(quantized) and outputs(original) >= outputs(quantized)


def locate_reference(name: str, graph: Graph, sources: Sources) -> dict[str, Any]:
    """Returns the fields of a Check that pin the float model."""
    path = sources.locate(name)
    digest = sources.add(path)
    original = sources.graph(digest)
    if original.quantized:
        raise FleetError(f"{path.name} is quantized itself. Give the float model.")
    if not _can_stand_for(original, graph):
        raise FleetError(f"{path.name} has other inputs or outputs than the model. Give the ONNX that was quantized.")
    return {"reference": digest, "reference_data": sources.external_data(path, original.external_data)}


def require_scorable(model: Model, graph: Graph, declared_check: Any) -> None:
    mistakes = Mistakes()
    check = declared_check if isinstance(declared_check, dict) else {}
    if model.quantize and graph.quantized:
        mistakes.add("quantize", "the ONNX has Q/DQ nodes already. Give the float model, or remove quantize.")
    if model.quantize and model.calibration_cache:
        mistakes.add("quantize", "calibration_cache calibrates too. Keep one of them.")
    if model.quantize and sum(graph.external_data.values()) > _MAX_QUANTIZED_BYTES:
        mistakes.add("quantize", "the weights are over the limit of 1.5 GiB. Export the model with Q/DQ nodes.")
    if model.quantize and "reference" in check:
        mistakes.add("check.reference", "with quantize, the declared ONNX is the reference. Remove it.")
    has_samples = "samples" in check or model.quantize or ("reference" in check and "inputs" in check)
    if not has_samples:
        for option in _ONLY_FOR_A_SCORE:
            if option in check:
                mistakes.add(f"check.{option}", "a score needs check.samples: noise tells nothing of accuracy.")
    mistakes.raise_any()
