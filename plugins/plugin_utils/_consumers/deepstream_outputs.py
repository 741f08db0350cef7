# GNU General Public License v3.0+ (see COPYING)
"""What an nvinfer config says of a model's outputs. Where that is wrong, nvinfer runs and gives wrong names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...module_utils._contract.order import Model, TensorSpec


class Labels(NamedTuple):
    name: str
    text: str

    @property
    def lines(self) -> list[list[str]]:
        """Each line's labels, as nvinfer splits them. Empty lines are skipped, and a last semicolon adds no class."""
        return [line.strip().removesuffix(";").split(";") for line in self.text.split("\n") if line.strip()]


def _channels(tensor: TensorSpec) -> int | None:
    """nvinfer's own parsers take the dimension after the batch for the classes."""
    return tensor.shape[1] if len(tensor.shape) > 1 else None


def unknown_outputs(named: str, model: Model) -> Iterator[str]:
    outputs = [tensor.name for tensor in model.outputs]
    for name in filter(None, map(str.strip, named.split(";"))):
        if name not in outputs:
            yield f"output-blob-names has {name!r}, but the ONNX gives {', '.join(outputs)}. Correct it, or remove it."


class Classes(NamedTuple):
    number: int
    source: str  # what says so


def detected_classes(model: Model) -> Classes | None:
    """None unless it is certain: only a custom parser knows how other outputs are laid out."""
    coverage = [tensor for tensor in model.outputs if "cov" in tensor.name and len(tensor.shape) == 4]
    has_boxes = any("bbox" in tensor.name for tensor in model.outputs)
    if coverage and has_boxes and (count := _channels(coverage[-1])):
        return Classes(count, f"its output {coverage[-1].tell()}")
    names = model.metadata.get("names")
    return Classes(len(names), "the ONNX's metadata") if isinstance(names, dict | list) and names else None


def detector_mismatches(classes: Classes, configured: int, labels: Labels | None) -> Iterator[str]:
    fact = f"the model has {classes.number} classes, by {classes.source}"
    if configured and configured != classes.number:
        yield f"num-detected-classes is {configured}, but {fact}. Correct it."
    if labels and len(labels.lines) != classes.number:
        yield f"{labels.name} has {len(labels.lines)} lines of labels, but {fact}. Give it one line for each class."


def classifier_mismatches(outputs: Sequence[TensorSpec], labels: Labels) -> Iterator[str]:
    """nvinfer's own parser for classifiers reads one line of labels for each output."""
    for tensor, line in zip(outputs, labels.lines, strict=False):
        count = _channels(tensor)
        if count is None or len(line) == count:
            continue
        if len(line) == 1 and len(labels.lines) == count:
            yield f"{labels.name} has a label on each line, and a classifier reads only the first. Join them with ';'."
            return
        yield f"{labels.name} has {len(line)} labels for {tensor.tell()}, which has {count} classes. Correct it."
