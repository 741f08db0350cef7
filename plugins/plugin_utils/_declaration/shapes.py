# GNU General Public License v3.0+ (see COPYING)
"""Shapes and optimization profiles: reading them, and holding them against an ONNX's inputs."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._contract.order import TensorSpec
from ...module_utils._contract.settings import POINTS, Profile, shape_text
from ...module_utils._errors import FleetError
from . import values
from .values import Mistakes

# TensorRT's own limits.
_MAX_RANK = 8
_MAX_ELEMENTS = 2**31 - 1


def shape(value: Any) -> list[int]:
    words = value if isinstance(value, list) else re.split(r"\s*[xX\u00d7,]\s*", str(value).strip(" \t[]()"))
    if words == ["scalar"]:
        return []
    if len(words) > _MAX_RANK or not all(re.fullmatch(r"[0-9]{1,10}", str(word).strip()) for word in words):
        raise FleetError(f"{values.shown(value)} is no shape. Write 1x3x640x640 or [1, 3, 640, 640], up to 8 sizes.")
    sizes = [int(word) for word in words]
    if math.prod(sizes) > _MAX_ELEMENTS:
        raise FleetError(f"{shape_text(sizes)} has more elements than TensorRT's limit of 2**31 - 1.")
    return sizes


def _shape_range(value: Any) -> dict[str, list[int]]:
    ends = values.nested(dict.fromkeys(POINTS, shape))(value) if isinstance(value, dict) else {"opt": shape(value)}
    if "opt" not in ends:
        raise FleetError("needs opt, the shape that the engine is tuned for.")
    low, optimum, high = (ends.get(point, ends["opt"]) for point in POINTS)
    told = f"min {shape_text(low)}, opt {shape_text(optimum)}, max {shape_text(high)}"
    if not len(low) == len(optimum) == len(high):
        raise FleetError(f"min, opt and max must have the same number of dimensions ({told}).")
    if not all(a <= b <= c for a, b, c in zip(low, optimum, high, strict=True)):
        raise FleetError(f"needs min <= opt <= max in every dimension ({told}).")
    return {"min": low, "opt": optimum, "max": high}


def profile(value: Any) -> Profile:
    mistakes, read = Mistakes(), {}
    for name, ends in values.mapping(value).items():
        with mistakes.at(str(name)):
            read[values.text(name)] = _shape_range(ends)
    mistakes.raise_any()
    return read


def _is_dynamic(tensor: TensorSpec) -> bool:
    return None in tensor.shape or tensor.shape_tensor


def require_inputs(names: Iterable[Any], inputs: Sequence[TensorSpec], file_name: str) -> None:
    mistakes, known = Mistakes(), {tensor.name for tensor in inputs}
    for name in (str(name).strip() for name in names):
        if name not in known:
            mistakes.add(
                "", f'shapes names input "{name}", but {file_name} has: {"; ".join(map(TensorSpec.tell, inputs))}'
            )
    mistakes.raise_any()


def require_shared_sizes(sizes: Mapping[str, Sequence[int]], inputs: Sequence[TensorSpec]) -> None:
    """To TensorRT, dimensions of one name are equal."""
    mistakes = Mistakes()
    by_label: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for tensor in (each for each in inputs if each.name in sizes and None in each.shape):
        for label, fixed, size in zip(tensor.labels, tensor.shape, sizes[tensor.name], strict=True):
            if fixed is None and label != "?" and tensor.labels.count(label) == 1:
                by_label[label][tensor.name] = size
    for label, given in by_label.items():
        if len(set(given.values())) > 1:
            told = " and ".join(f"{size} in {name}" for name, size in given.items())
            mistakes.add("", f"the inputs share the dimension {label}, but it is {told}. Give it one size.")
    mistakes.raise_any()


def _require_values(tensor: TensorSpec, ends: Mapping[str, list[int]] | None) -> None:
    name, count = tensor.name, math.prod(tensor.shape)
    if ends and len(ends["opt"]) == count:
        return
    given = f"shapes gives it {len(ends['opt'])}" if ends else "without them TensorRT takes 1 for each"
    raise FleetError(
        f"input {name} is a shape tensor: its {count} value{'s' * (count != 1)} must be declared, and {given}. "
        f"Write shapes: {{{name}: {{min: {'x'.join('N' * count)}, opt: ..., max: ...}}}}"
    )


def fit_profile(declared: Profile, inputs: Sequence[TensorSpec], file_name: str) -> Profile:
    """The profile without the static inputs, for which trtexec refuses even the right shape."""
    mistakes, by_name = Mistakes(), {tensor.name: tensor for tensor in inputs}
    unknown = declared.keys() - by_name.keys()
    with mistakes.at():
        require_inputs(declared, inputs, file_name)
    for name, tensor in by_name.items():
        ends, fixed = declared.get(name), tensor.shape
        if ends and _is_dynamic(tensor) and re.search(r"[,*']", name):
            mistakes.add("", f"trtexec cannot take a shape for an input named {name!r}. Rename it in the ONNX.")
        elif tensor.shape_tensor:
            with mistakes.at():
                _require_values(tensor, ends)
        elif ends is None:
            if None in fixed and not unknown:
                example = "x".join(str(size or "N") for size in fixed)
                mistakes.add(
                    "",
                    f"input {tensor.tell()} is dynamic. Add shapes: {{{name}: {{min: {example}, opt: ..., max: ...}}}}",
                )
        elif len(ends["opt"]) != len(fixed):
            mistakes.add("", f"shapes gives {name} {len(ends['opt'])} dimensions, but {file_name} has: {tensor.tell()}")
        elif wrong := [
            each for each in ends.values() if any(a not in (None, b) for a, b in zip(fixed, each, strict=True))
        ]:
            mistakes.add(
                "",
                f"shapes gives {name} {shape_text(wrong[0])}, against a fixed dimension of {tensor.tell()}. "
                "Correct it, or export that dimension as dynamic.",
            )
    mistakes.raise_any()
    for point in POINTS:
        with mistakes.at(f"shapes: {point}"):
            require_shared_sizes({name: ends[point] for name, ends in declared.items()}, inputs)
    mistakes.raise_any()
    return {name: ends for name, ends in sorted(declared.items()) if _is_dynamic(by_name[name])}


def profile_containing(profiles: Sequence[Profile], shapes: Mapping[str, Sequence[int]]) -> int | None:
    def holds(each: Profile) -> bool:
        spans = [
            span for name, ends in each.items() for span in zip(ends["min"], shapes[name], ends["max"], strict=True)
        ]
        return all(low <= size <= high for low, size, high in spans)

    return next((index for index, each in enumerate(profiles or [{}]) if holds(each)), None)
