# GNU General Public License v3.0+ (see COPYING)
"""Triton's config.pbtxt, held against a model. Where they differ, Triton does not load it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._errors import FleetError
from .engine import plain_copies, spans, told
from .pbtxt import Message, parse

NAME = "config.pbtxt"
_ANY = -1


def _paths(config: Message, model: Model, places: Sequence[str]) -> Iterator[str]:
    default = next(filter(None, config["default_model_filename"]), "model.plan")
    names = [default, *(name for entry in config["cc_model_filenames"] for name in entry["value"])]
    versions = [path.parent for path in plain_copies(model) if path.name in names and path.parent.name.isdecimal()]
    served = [each.parent for each in versions]
    for directory in [PurePosixPath(place).parent for place in places] or served or [PurePosixPath("REPOSITORY/MODEL")]:
        if directory not in served:
            wanted = directory / "1" / default
            yield f"Triton looks for the engine at {wanted}, or in another version's directory. Add that to publish."


def _dims(entry: Message) -> list[int]:
    return list(map(int, entry["reshape"][0]["shape"] if entry["reshape"] else entry["dims"]))


def _input(model: Model, tensor: TensorSpec, dims: list[int], batch: int, profiles: list[int]) -> Iterator[str]:
    taken, skip = [spans(model, tensor, profile) for profile in profiles], int(batch > 0)
    takes = f"{tensor.name} takes {' or '.join(map(told, taken))}"
    if batch and not any(sizes and sizes[0].high >= batch for sizes in taken):
        yield f"max_batch_size is {batch}, but {takes}. Lower it, or let shapes cover it."
    if len(dims) + skip != len(tensor.shape):
        rule = "leaves out the first dimension" if batch else "is the whole shape"
        yield f"dims is {dims}, but {takes}. With max_batch_size {batch}, dims {rule}."
    elif not all(
        fixed is None if size == _ANY else span.holds(size)
        for sizes in taken
        for size, span, fixed in zip(dims, sizes[skip:], tensor.shape[skip:], strict=True)
    ):
        yield f"dims is {dims}, but {takes}. Correct one of them."


def _output(tensor: TensorSpec, dims: list[int], batch: int) -> Iterator[str]:
    shape = tensor.shape[batch > 0 :]
    differs = any(fixed and size not in (_ANY, fixed) for size, fixed in zip(dims, shape, strict=False))
    if tensor.shape and (differs or len(dims) != len(shape)):
        wanted = [size or _ANY for size in shape]
        yield f"dims is {dims}, but with max_batch_size {batch} the output {tensor.name} has {wanted}. Correct it."


def _tensors(config: Message, model: Model) -> Iterator[str]:
    batch = int(next(iter(config["max_batch_size"]), 0))
    profiles = sorted({int(each) for group in config["instance_group"] for each in group["profile"]}) or [0]
    if not 0 <= profiles[0] <= profiles[-1] < max(1, len(model.settings.profiles)):
        yield f"instance_group names the profiles {profiles}, and not all are declared. They count from 0."
        return
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        known = {each.name: each for each in tensors}
        for entry in config[side]:
            if not (tensor := known.get(name := "".join(entry["name"]))):
                yield f"it names the {side} {name!r}, but the ONNX has: {', '.join(known)}."
            elif side == "output":
                yield from _output(tensor, _dims(entry), batch)
            elif tensor.shape_tensor != any(each.lower() in ("true", "t", "1") for each in entry["is_shape_tensor"]):
                yield f"is_shape_tensor must be {str(tensor.shape_tensor).lower()} for {name}."
            elif not tensor.shape_tensor:
                yield from _input(model, tensor, _dims(entry), batch, profiles)
    for tensor in model.inputs if batch and not config["input"] else []:  # Triton takes the rest from the engine
        yield from _input(model, tensor, [size or _ANY for size in tensor.shape[1:]], batch, profiles)


def mismatches(text: str, model: Model, places: Sequence[str]) -> list[str]:
    """``places`` are where the config is published."""
    config = parse(text)
    try:
        return [*_paths(config, model, places), *_tensors(config, model)]
    except (ValueError, TypeError, AttributeError):
        raise FleetError("max_batch_size, dims or another field has a value of the wrong kind. Correct it.") from None
