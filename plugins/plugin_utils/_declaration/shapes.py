# GNU General Public License v3.0+ (see COPYING)
"""Shapes and optimization profiles: reading them, and checking them against an ONNX's inputs."""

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
    optimum = ends["opt"]
    low = ends.get("min", optimum)
    high = ends.get("max", optimum)
    as_read = f"min {shape_text(low)}, opt {shape_text(optimum)}, max {shape_text(high)}"
    if not len(low) == len(optimum) == len(high):
        raise FleetError(f"min, opt and max must have the same number of dimensions ({as_read}).")
    if not all(a <= b <= c for a, b, c in zip(low, optimum, high, strict=True)):
        raise FleetError(f"needs min <= opt <= max in every dimension ({as_read}).")
    return {"min": low, "opt": optimum, "max": high}


def profile(value: Any) -> Profile:
    mistakes = Mistakes()
    read = {}
    for name, ends in values.mapping(value).items():
        with mistakes.at(str(name)):
            read[values.text(name)] = _shape_range(ends)
    mistakes.raise_any()
    return read


def _is_dynamic(tensor: TensorSpec) -> bool:
    return None in tensor.shape or tensor.shape_tensor


def fits(sizes: Sequence[int], tensor: TensorSpec) -> bool:
    """Whether the sizes have the tensor's rank, and agree with its fixed dimensions."""
    if len(sizes) != len(tensor.shape):
        return False
    return all(fixed in (None, size) for fixed, size in zip(tensor.shape, sizes, strict=True))


def require_inputs(names: Iterable[Any], inputs: Sequence[TensorSpec], file_name: str) -> None:
    mistakes = Mistakes()
    known = {tensor.name for tensor in inputs}
    for typed_name in names:
        name = str(typed_name).strip()
        if name not in known:
            described = "; ".join(tensor.tell() for tensor in inputs)
            mistakes.add("", f'shapes names input "{name}", but {file_name} has: {described}')
    mistakes.raise_any()


def require_shared_sizes(sizes: Mapping[str, Sequence[int]], inputs: Sequence[TensorSpec]) -> None:
    """To TensorRT, dimensions of one name are equal."""
    mistakes = Mistakes()
    by_label: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for tensor in inputs:
        if tensor.name not in sizes or None not in tensor.shape:
            continue
        for label, fixed, size in zip(tensor.labels, tensor.shape, sizes[tensor.name], strict=True):
            if fixed is None and label != "?" and tensor.labels.count(label) == 1:
                by_label[label][tensor.name] = size
    for label, size_by_input in by_label.items():
        if len(set(size_by_input.values())) > 1:
            differing = " and ".join(f"{size} in {name}" for name, size in size_by_input.items())
            mistakes.add("", f"the inputs share the dimension {label}, but it is {differing}. Give it one size.")
    mistakes.raise_any()


def _require_values(tensor: TensorSpec, ends: Mapping[str, list[int]] | None) -> None:
    name = tensor.name
    count = math.prod(tensor.shape)
    if ends and len(ends["opt"]) == count:
        return
    its_values = "its 1 value" if count == 1 else f"its {count} values"
    problem = f"shapes gives it {len(ends['opt'])}" if ends else "without them TensorRT takes 1 for each"
    example = "x".join(["N"] * count)
    raise FleetError(
        f"input {name} is a shape tensor: {its_values} must be declared, and {problem}. "
        f"Write shapes: {{{name}: {{min: {example}, opt: ..., max: ...}}}}"
    )


def _require_static(tensor: TensorSpec) -> None:
    if None in tensor.shape:
        example = "x".join(str(size or "N") for size in tensor.shape)
        raise FleetError(
            f"input {tensor.tell()} is dynamic. Add shapes: {{{tensor.name}: {{min: {example}, opt: ..., max: ...}}}}"
        )


def _require_range_fits(tensor: TensorSpec, ends: Mapping[str, list[int]], file_name: str) -> None:
    rank = len(ends["opt"])
    if rank != len(tensor.shape):
        raise FleetError(f"shapes gives {tensor.name} {rank} dimensions, but {file_name} has: {tensor.tell()}")
    for sizes in ends.values():
        if not fits(sizes, tensor):
            raise FleetError(
                f"shapes gives {tensor.name} {shape_text(sizes)}, against a fixed dimension of {tensor.tell()}. "
                "Correct it, or export that dimension as dynamic."
            )


def fit_profile(declared: Profile, inputs: Sequence[TensorSpec], file_name: str) -> Profile:
    """The profile without the static inputs, for which trtexec refuses even the right shape."""
    mistakes = Mistakes()
    by_name = {tensor.name: tensor for tensor in inputs}
    unknown_names = declared.keys() - by_name.keys()
    with mistakes.at():
        require_inputs(declared, inputs, file_name)
    for name, tensor in by_name.items():
        ends = declared.get(name)
        with mistakes.at():
            if ends and _is_dynamic(tensor) and re.search(r"[,*']", name):
                raise FleetError(f"trtexec cannot take a shape for an input named {name!r}. Rename it in the ONNX.")
            if tensor.shape_tensor:
                _require_values(tensor, ends)
            elif ends is not None:
                _require_range_fits(tensor, ends, file_name)
            elif not unknown_names:  # or its shape is likely there, under a mistyped name
                _require_static(tensor)
    mistakes.raise_any()
    for point in POINTS:
        with mistakes.at(f"shapes: {point}"):
            require_shared_sizes({name: ends[point] for name, ends in declared.items()}, inputs)
    mistakes.raise_any()
    return {name: ends for name, ends in sorted(declared.items()) if _is_dynamic(by_name[name])}


def _contains(candidate: Profile, shapes: Mapping[str, Sequence[int]]) -> bool:
    spans: list[tuple[int, int, int]] = []
    for name, ends in candidate.items():
        spans += zip(ends["min"], shapes[name], ends["max"], strict=True)
    return all(low <= size <= high for low, size, high in spans)


def profile_containing(profiles: Sequence[Profile], shapes: Mapping[str, Sequence[int]]) -> int | None:
    """The index of the first profile that takes these shapes."""
    for index, candidate in enumerate(profiles or [{}]):
        if _contains(candidate, shapes):
            return index
    return None
