# GNU General Public License v3.0+ (see COPYING)
"""Which changes of a model's inputs and outputs would break the application. Pure."""

from __future__ import annotations

from typing import Iterator, Sequence

from .._contract.interface import Interface
from .._contract.order import Model, TensorSpec
from .._tensorrt.arguments import pair_formats


def _as_in_the_engine(tensors: Sequence[TensorSpec], formats: Sequence[str]) -> list[TensorSpec]:
    """A format such as fp16:chw gives a tensor another type than it has in the ONNX."""
    if not tensors:
        return []
    pairs = pair_formats(formats or ["chw"], [tensor.type for tensor in tensors])
    specs = []
    for tensor, (io_format, default_type) in zip(tensors, pairs):
        format_type = io_format.rpartition(":")[0]
        specs.append(TensorSpec(tensor.name, format_type or default_type, tensor.shape, tensor.labels))
    return specs


def interface_of(model: Model) -> Interface:
    inputs = _as_in_the_engine(model.inputs, model.settings.input_formats)
    outputs = _as_in_the_engine(model.outputs, model.settings.output_formats)
    return Interface(model.interface, model.version, inputs, outputs)


def _change_of(old: TensorSpec, new: TensorSpec, *, is_output: bool) -> str | None:
    if old.type != new.type:
        return "has another type"
    if is_output and not (old.shape and new.shape):  # an ONNX need not say an output's shape
        return None
    if len(old.shape) != len(new.shape):
        return "has another rank"
    for before, after in zip(old.shape, new.shape):
        # Whoever reads an output of any size can read one of a fixed size. Not so whoever feeds an input.
        if before != after and not (is_output and before is None):
            return "has another size"
    return None


def _breaks_in(side: str, old: Sequence[TensorSpec], new: Sequence[TensorSpec]) -> Iterator[str]:
    by_name = {tensor.name: tensor for tensor in new}
    for tensor in old:
        if tensor.name not in by_name:
            yield f"the {side} {tensor.name} is gone"
        elif change := _change_of(tensor, by_name[tensor.name], is_output=side == "output"):
            yield f"the {side} {tensor.name} {change}"


def breaks(old: Interface, new: Interface) -> list[str]:
    """The changes that would break the application. There are none if the old interface is not known."""
    if not old.outputs:
        return []
    known = {tensor.name for tensor in old.inputs}
    added = [f"the input {tensor.name} is new" for tensor in new.inputs if tensor.name not in known]
    return [*_breaks_in("input", old.inputs, new.inputs), *added, *_breaks_in("output", old.outputs, new.outputs)]
