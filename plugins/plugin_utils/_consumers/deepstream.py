# GNU General Public License v3.0+ (see COPYING)
"""An nvinfer config, checked against a model. Where they differ, DeepStream builds an engine of its own, or stops."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

import yaml

from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from . import deepstream_outputs, key_file
from .deepstream_outputs import Labels
from .engine import SizeRange, plain_copies, spans, spans_text

Properties = Mapping[str, str]
FileReader = Callable[[str], str | None]  # from a path on the device to the text of the companion that is there

# Other plugins of DeepStream have a group named property too.
_NVINFER_KEY = re.compile(
    r"^\s*(model-engine-file|onnx-file|gie-unique-id|network-mode|infer-dims)\s*[=:]", re.MULTILINE
)
_GROUP = re.compile(r"^\s*(\[property\]|property\s*:)", re.MULTILINE)
_OPENCV_DIRECTIVE = re.compile(r"^%YAML:.*", re.MULTILINE)  # yaml-cpp skips it, and PyYAML would raise
# DeepStream's installer makes this link to the directory of its version.
_LINK = "/opt/nvidia/deepstream/deepstream/"
_VERSIONED_DIRECTORY = re.compile(r"^/opt/nvidia/deepstream/deepstream-[\d.]+/")
_CHANNELS = {0: 3, 1: 3, 2: 1}  # by model-color-format: RGB, BGR and grey
# Values of network-type.
_DETECTOR = 0
_CLASSIFIER = 1
_INSTANCE_MASKS = 3
_PARSER_KEYS = {_DETECTOR: "parse-bbox-func-name", _INSTANCE_MASKS: "parse-bbox-instance-mask-func-name"}


def is_config(text: str) -> bool:
    return bool(_GROUP.search(text) and _NVINFER_KEY.search(text))


def _properties(name: str, text: str) -> Properties:
    is_yaml = name.endswith((".yml", ".yaml"))
    try:
        groups = yaml.load(_OPENCV_DIRECTIVE.sub("", text), yaml.BaseLoader) if is_yaml else key_file.parse(text)
        return {key: str(value) for key, value in groups["property"].items()}
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        form = "YAML" if is_yaml else "a key file"
        reason = " ".join(str(error).split())
        raise FleetError(f"nvinfer would read it as {form}, which fails: {reason}") from None


def _number(properties: Properties, key: str, default: int) -> int:
    text = properties.get(key, str(default))
    numbers = key_file.numbers(re.sub(r"\s.*", "", text))
    if not numbers or len(numbers) > 1:
        raise FleetError(f"{key} must be a number, not {text!r}.")
    return numbers[0]


def _paths(named: str | None, model: Model, places: Sequence[str], live: PurePosixPath) -> Iterator[str]:
    offered = [str(path) for path in (*plain_copies(model), live)]
    if not named:
        yield f"it has no model-engine-file, so nvinfer builds at each start. Add model-engine-file={offered[0]}"
        return
    reachable = {*offered, *map(with_unversioned_directory, offered)}
    for place in places:
        wanted = posixpath.normpath(PurePosixPath(place).parent / named)
        if wanted in reachable:
            continue
        if re.search(r"\s(#.*)?$", named):
            yield f"model-engine-file is {named!r}: blanks or a comment after a path are part of it. Take them away."
            return
        yield (
            f"model-engine-file leads to {wanted}, but the engine is at {' and '.join(offered)}. "
            "Add that path to publish, with no format, or correct the config."
        )


def _channels(properties: Properties, name: str, sizes: list[SizeRange]) -> Iterator[str]:
    needed = _CHANNELS.get(_number(properties, "model-color-format", 0))
    order = _number(properties, "network-input-order", 0)
    if len(sizes) != 4 or needed is None or order > 1 or _number(properties, "input-tensor-from-meta", 0):
        return
    seen = sizes[3] if order else sizes[1]  # the order 1 is NHWC
    other = sizes[1] if order else sizes[3]
    if seen.contains(needed):
        return
    if seen.contains(1):
        cure = "Set model-color-format=2"
    elif seen.contains(3):
        cure = "Set model-color-format=0"
    elif other.contains(1) or other.contains(3):
        cure = f"Set network-input-order={1 - order}"
    else:
        cure = "Feed it from nvdspreprocess, and set input-tensor-from-meta=1"
    shape = spans_text(sizes)
    yield f"nvinfer sees {seen} channels in {name} {shape}, and its model-color-format has {needed}. {cure}."


def _sizes(properties: Properties, model: Model) -> Iterator[str]:
    first = next((tensor for tensor in model.inputs if not tensor.shape_tensor), None)
    if not first or not (sizes := spans(model, first)):
        return
    fix = "Change shapes" if None in first.shape else "Export the ONNX with that size"
    if (batch := _number(properties, "batch-size", 1)) > sizes[0].high:
        yield f"batch-size is {batch}, but {first.name} takes at most {sizes[0].high}. {fix}, or lower it."
    if infer_dims := properties.get("infer-dims"):
        dimensions = key_file.numbers(infer_dims) or []
        if len(dimensions) != 3:
            raise FleetError(f"infer-dims must be C;H;W, with nothing after a last semicolon, not {infer_dims!r}.")
        is_nhwc = _number(properties, "network-input-order", 0) == 1
        ordered = [*dimensions[1:], dimensions[0]] if is_nhwc else dimensions
        if len(sizes) != 4 or not all(map(SizeRange.contains, sizes[1:], ordered)):
            yield f"infer-dims is {infer_dims}, but {first.name} takes {spans_text(sizes)}. {fix}, or correct it."
    yield from _channels(properties, first.name, sizes)


def _network_type(properties: Properties) -> int:
    default = _CLASSIFIER if _number(properties, "is-classifier", 0) else _DETECTOR
    return _number(properties, "network-type", default)


def _parser(properties: Properties, model: Model) -> Iterator[str]:
    kind = _network_type(properties)
    if kind not in _PARSER_KEYS:
        return
    key = _PARSER_KEYS[kind]
    names = [tensor.name for tensor in model.outputs]
    has_coverage = any("cov" in name for name in names)
    has_boxes = any("bbox" in name for name in names)
    if kind == _DETECTOR and has_coverage and has_boxes:
        return
    if not (properties.get(key) and properties.get("custom-lib-path")):
        yield (
            f"network-type is {kind}, and nvinfer's own parser reads only outputs with cov and bbox in their names, "
            f"not {', '.join(names)}. Give {key} and custom-lib-path, or set another network-type."
        )


def _labels(named: str | None, places: Sequence[str], read: FileReader) -> Labels | None:
    """None unless the file comes with the model."""
    if not named:
        return None
    for place in places:
        path = posixpath.normpath(PurePosixPath(place).parent / named)
        if (text := read(path)) is not None:
            return Labels(PurePosixPath(path).name, text)
    return None


def with_unversioned_directory(path: str) -> str:
    return _VERSIONED_DIRECTORY.sub(_LINK, path)


def _outputs(properties: Properties, model: Model, labels: Labels | None) -> Iterator[str]:
    yield from deepstream_outputs.unknown_outputs(properties.get("output-blob-names", ""), model)
    kind = _network_type(properties)
    if kind in (_DETECTOR, _INSTANCE_MASKS) and (classes := deepstream_outputs.detected_classes(model)):
        configured = _number(properties, "num-detected-classes", 0)
        yield from deepstream_outputs.detector_mismatches(classes, configured, labels)
    elif kind == _CLASSIFIER and labels and not properties.get("parse-classifier-func-name"):
        yield from deepstream_outputs.classifier_mismatches(model.outputs, labels)


def mismatches(
    name: str, text: str, model: Model, places: Sequence[str], live: PurePosixPath, read: FileReader
) -> list[str]:
    """``places`` are the config's own paths on the device, and ``live`` is the engine's in the store."""
    properties = _properties(name, text)
    paths = _paths(properties.get("model-engine-file"), model, places, live)
    labels = _labels(properties.get("labelfile-path"), places, read)
    return [*paths, *_sizes(properties, model), *_parser(properties, model), *_outputs(properties, model, labels)]
