# GNU General Public License v3.0+ (see COPYING)
"""Check samples against the model's inputs, and write them into the cache as raw values."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...module_utils._contract.accuracy import Part, Samples
from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._contract.settings import shape_text
from ...module_utils._errors import FleetError
from ...module_utils._proof.tensors import CODES, FLOATS, item_bytes
from .._cache import Cache
from .findings import MAX_PACKED_BYTES, Labels, Packed
from .sample_files import LABELS, Column, read_arrays, read_images

_HELD_OUT_SHARE = 0.25
_ENOUGH_HELD_OUT = 50  # for the default max_drop
_LEAST_IMAGE_SIDE = 64
_LEAST_LIKENESS = 0.1  # the correlation of neighbouring pixels. In a camera's images it is near 1


def _taken(count: int, part: Part) -> list[bool]:
    """Whether each sample is in that part. A digest decides, since samples are often sorted or take classes in turn."""
    if part == Part.ALL:
        return [True] * count
    if count < 2:
        raise FleetError("one sample is too few to hold a part out for the score. Give more, or check.samples.")
    size = max(int(count * _HELD_OUT_SHARE), min(count // 2, _ENOUGH_HELD_OUT))
    shuffled = sorted(range(count), key=lambda index: hashlib.sha256(b"%d" % index).digest())
    held_out = set(shuffled[:size])
    if part == Part.HELD_OUT:
        return [index in held_out for index in range(count)]
    return [index not in held_out for index in range(count)]


def _spans(tensor: TensorSpec, profile: Mapping[str, Any]) -> list[tuple[int, int]]:
    ends = profile.get(tensor.name, {"min": tensor.shape, "max": tensor.shape})
    return list(zip(ends["min"], ends["max"], strict=True))


def _lies_within(shape: Sequence[int], spans: Sequence[tuple[int, int]]) -> bool:
    return len(shape) == len(spans) and all(low <= size <= high for size, (low, high) in zip(shape, spans, strict=True))


class _Placing(NamedTuple):
    profile: int
    batches: list[int] | None  # as in Packed


def _placing(model: Model, shapes: Mapping[str, Sequence[int]]) -> _Placing:
    """The first profile that takes such samples, and the batches that it allows."""
    for index, profile in enumerate(model.settings.profiles or [{}]):
        by_input = {tensor.name: _spans(tensor, profile) for tensor in model.inputs}
        if all(_lies_within(shapes[name], spans) for name, spans in by_input.items()):
            return _Placing(index, batches=None)
        if all(spans and _lies_within(shapes[name], spans[1:]) for name, spans in by_input.items()):
            batch_spans = [spans[0] for spans in by_input.values()]
            least = max(low for low, _ in batch_spans)
            most = min(high for _, high in batch_spans)
            if least <= most:
                return _Placing(index, batches=[least, most])
    sample = ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items())
    inputs = ", ".join(tensor.tell() for tensor in model.inputs)
    raise FleetError(
        f"a sample is {sample}, and the ONNX takes {inputs}, within the declared shapes. "
        "Give each array the input's shape, with the samples in place of the batch."
    )


def _is_a_noisy_image(values: Any) -> bool:
    sides = [axis for axis, size in enumerate(values.shape) if size >= _LEAST_IMAGE_SIDE]
    if values.ndim < 3 or len(sides) != 2:
        return False
    channels = values.size // math.prod(values.shape[axis] for axis in sides)
    if channels not in (1, 3):
        return False
    centred = values.astype("f") - values.mean(tuple(sides), "f", keepdims=True)
    pixels = np.moveaxis(centred, sides[-1], 0)
    return bool(np.vdot(pixels[1:], pixels[:-1]) < _LEAST_LIKENESS * np.vdot(pixels, pixels))


class _Packer:
    def __init__(self, cache: Cache, names: Sequence[str], taken: Sequence[bool], note: Callable[[str], None]) -> None:
        self._cache = cache
        self._names = names
        self._taken = taken
        self._note = note
        self.ranges: dict[str, list[float]] = {}
        self.noisy: set[int] = set()

    def _blocks(self, name: str, column: Column, code: str) -> Iterator[bytes]:
        for index, original in itertools.compress(enumerate(column.values), self._taken):
            self._note(f"{index} of {len(self._names)}")
            with np.errstate(all="ignore"):
                values = original.astype("<" + code)
            if not np.isfinite(values).all() or (values.dtype.kind != "f" and (values != original).any()):
                raise FleetError(f"{self._names[index]} has NaN, or a value too large for its type, in {name}.")
            if values.dtype.kind == "f" and name != LABELS:
                low, high = self.ranges.get(name, [math.inf, -math.inf])
                self.ranges[name] = [min(low, float(values.min())), max(high, float(values.max()))]
            if name != LABELS and _is_a_noisy_image(values):
                self.noisy.add(index)
            yield values.tobytes()

    def store(self, name: str, column: Column, kind: str) -> str:
        return self._cache.add_bytes(self._blocks(name, column, CODES[kind]))


def pack(cache: Cache, model: Model, samples: Samples, path: Path, note: Callable[[str], None]) -> Packed:
    for tensor in model.inputs:
        if tensor.shape_tensor or tensor.type not in CODES:
            raise FleetError(f"samples cannot feed {tensor.name}, which is a shape tensor or of a rare type.")
    file = read_images(path, samples, model) if samples.fit else read_arrays(path, model)
    for tensor in model.inputs:
        if file.columns[tensor.name].kind == "f" and tensor.type not in FLOATS:
            raise FleetError(f"{tensor.name} must contain {tensor.type} values.")
    shapes = {tensor.name: file.columns[tensor.name].shape for tensor in model.inputs}
    profile, batches = _placing(model, shapes)

    taken = _taken(len(file.names), samples.part)
    sample_bytes = sum(math.prod(shapes[tensor.name]) * item_bytes(tensor.type) for tensor in model.inputs)
    size = sum(taken) * sample_bytes
    if size > MAX_PACKED_BYTES:
        raise FleetError(
            f"as the model's inputs, the samples take {size / 2**30:.1f} GiB, and the limit is "
            f"{MAX_PACKED_BYTES >> 30} GiB. Give fewer."
        )

    packer = _Packer(cache, file.names, taken, note)
    inputs = {tensor.name: packer.store(tensor.name, file.columns[tensor.name], tensor.type) for tensor in model.inputs}
    labels = None
    if LABELS in file.columns and LABELS not in inputs:
        column = file.columns[LABELS]
        labels = Labels(packer.store(LABELS, column, "fp32"), column.shape, file.are_folders, file.sorted_folders)
    names = list(itertools.compress(file.names, taken))
    return Packed(
        names=names,
        inputs=inputs,
        shapes=shapes,
        batches=batches,
        profile=profile,
        ranges=packer.ranges,
        labels=labels,
        loose_image=file.loose_image,
        noisy_share=len(packer.noisy) / len(names),
    )
