# GNU General Public License v3.0+ (see COPYING)
"""An nvinfer config, held against a model. Where they differ, DeepStream builds an engine of its own at each start."""

from __future__ import annotations

import configparser
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

import yaml

from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from .engine import Span, plain_copies, spans, told

# Other plugins of DeepStream have a group named property too.
_ITS_OWN = re.compile(r"^\s*(model-engine-file|onnx-file|gie-unique-id|network-mode|infer-dims)\s*[=:]", re.MULTILINE)
_GROUP = re.compile(r"^\s*(\[property\]|property\s*:)", re.MULTILINE)


def is_config(text: str) -> bool:
    return bool(_GROUP.search(text) and _ITS_OWN.search(text))


def _properties(name: str, text: str) -> Mapping[str, str]:
    try:
        if name.endswith((".yml", ".yaml")):
            return {key: str(value) for key, value in yaml.load(text, yaml.BaseLoader)["property"].items()}
        parser = configparser.RawConfigParser(delimiters="=", comment_prefixes="#", strict=False)
        parser.optionxform = str  # type: ignore[method-assign, assignment]
        parser.read_file(line.strip() for line in text.splitlines())  # to GLib, no line continues another
        return parser["property"]
    except (yaml.YAMLError, configparser.Error, LookupError, TypeError, AttributeError) as error:
        form = "YAML" if name.endswith((".yml", ".yaml")) else "a key file"
        raise FleetError(f"nvinfer would read it as {form}, which fails: {' '.join(str(error).split())}") from None


def _numbers(properties: Mapping[str, str], key: str, count: int, default: str = "") -> list[int]:
    words = [word.strip() for word in properties.get(key, default).rstrip("; ").split(";") if word.strip()]
    if words and (len(words) != count or not all(re.fullmatch("[0-9]{1,9}", word) for word in words)):
        raise FleetError(f"{key} must be {'a number' if count == 1 else 'C;H;W'}, not {properties[key]!r}.")
    return list(map(int, words))


def _paths(named: str | None, model: Model, places: Sequence[str], live: PurePosixPath) -> Iterator[str]:
    offered = [*plain_copies(model), live]
    if not named:
        yield f"it has no model-engine-file, so nvinfer builds at each start. Add model-engine-file={offered[0]}"
        return
    for place in places:
        wanted = PurePosixPath(posixpath.normpath(PurePosixPath(place).parent / named))
        if wanted not in offered:
            yield (
                f"model-engine-file leads to {wanted}, but the engine is at {' and '.join(map(str, offered))}. "
                "Add that path to publish, with no format, or correct the config."
            )


def _sizes(properties: Mapping[str, str], model: Model) -> Iterator[str]:
    first = next((each for each in model.inputs if not each.shape_tensor), None)
    if not first or not (sizes := spans(model, first)):
        return
    fix = "Change shapes" if None in first.shape else "Export the ONNX with that size"
    for batch in _numbers(properties, "batch-size", 1, "1"):
        if batch > sizes[0].high:
            yield f"batch-size is {batch}, but {first.name} takes at most {sizes[0].high}. {fix}, or lower it."
    if dimensions := _numbers(properties, "infer-dims", 3):
        is_nhwc = _numbers(properties, "network-input-order", 1) == [1]
        ordered = [*dimensions[1:], dimensions[0]] if is_nhwc else dimensions
        if len(sizes) != 4 or not all(map(Span.holds, sizes[1:], ordered)):
            given = properties["infer-dims"]
            yield f"infer-dims is {given}, but {first.name} takes {told(sizes)}. {fix}, or correct it."


def mismatches(name: str, text: str, model: Model, places: Sequence[str], live: PurePosixPath) -> list[str]:
    """``places`` are the config's own paths on the device, and ``live`` is the engine's in the store."""
    properties = _properties(name, text)
    return [*_paths(properties.get("model-engine-file"), model, places, live), *_sizes(properties, model)]
