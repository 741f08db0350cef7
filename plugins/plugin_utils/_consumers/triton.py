# GNU General Public License v3.0+ (see COPYING)
"""Triton's config.pbtxt, held against a model. Where they differ, Triton does not load it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._errors import FleetError
from .engine import plain_copies, spans, told
from .pbtxt import Message, parse

NAME = "config.pbtxt"
_ANY = -1
_DEFAULT_FILE = "model.plan"
_ITS_OWN = {"platform": "tensorrt_plan", "backend": "tensorrt"}


def _backend(config: Message) -> Iterator[str]:
    given = {key: name for key in _ITS_OWN for name in config[key] if name}
    for key, name in given.items():
        if name != _ITS_OWN[key]:
            yield f"{key} is {name!r}, which does not load an engine. Set it to {_ITS_OWN[key]!r}."
    if not given and set(config["default_model_filename"]) - {"", _DEFAULT_FILE}:
        yield f'Triton knows an engine only by the name {_DEFAULT_FILE}. Add platform: "tensorrt_plan".'


def _paths(config: Message, model: Model, places: Sequence[str]) -> Iterator[str]:
    default = next(filter(None, config["default_model_filename"]), _DEFAULT_FILE)
    names = [default, *(name for entry in config["cc_model_filenames"] for name in entry["value"])]
    versions = [path.parent for path in plain_copies(model) if path.name in names and path.parent.name.isdecimal()]
    served = [each.parent for each in versions]
    for directory in [PurePosixPath(place).parent for place in places] or served or [PurePosixPath("REPOSITORY/MODEL")]:
        if directory not in served:
            wanted = directory / "1" / default
            yield f"Triton looks for the engine at {wanted}, or in another version's directory. Add that to publish."


def _dims(entry: Message) -> list[int]:
    return list(map(int, entry["reshape"][0]["shape"] if entry["reshape"] else entry["dims"]))


class _Entry(NamedTuple):
    """Of the config's inputs and outputs, one that has dims."""

    tensor: TensorSpec
    dims: list[int]
    is_input: bool

    @property
    def leaves_out_the_batch(self) -> bool:
        return len(self.dims) == len(self.tensor.shape) - 1


def _input(model: Model, entry: _Entry, profiles: list[int], *, is_batching: bool) -> Iterator[str]:
    taken = [spans(model, entry.tensor, profile) for profile in profiles]
    takes = f"{entry.tensor.name} takes {' or '.join(map(told, taken))}"
    shapes = [sizes[1:] for sizes in taken] if is_batching else taken
    if len(entry.dims) != len(shapes[0]):
        rule = "With batching, dims leaves out the first dimension" if is_batching else "Without batching it has all"
        yield f"dims is {entry.dims}, but {takes}. {rule}."
        return
    for sizes in shapes:
        if not all(size == _ANY or span.contains(size) for size, span in zip(entry.dims, sizes, strict=True)):
            yield f"dims is {entry.dims}, but {takes}. Correct one of them."
            return


def _output(entry: _Entry, *, is_batching: bool) -> Iterator[str]:
    shape = entry.tensor.shape[1:] if is_batching else entry.tensor.shape
    differs = any(fixed and size not in (_ANY, fixed) for size, fixed in zip(entry.dims, shape, strict=False))
    if differs or len(entry.dims) != len(shape):
        wanted = [size or _ANY for size in shape]
        mode = "with" if is_batching else "without"
        yield f"dims is {entry.dims}, but {mode} batching the output {entry.tensor.name} has {wanted}. Correct it."


def _names(config: Message, model: Model) -> Iterator[str]:
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        known = {each.name: each for each in tensors}
        for entry in config[side]:
            name = "".join(entry["name"])
            is_shape = any(word.lower() in ("true", "t", "1") for word in entry["is_shape_tensor"])
            if name not in known:
                yield f"it names the {side} {name!r}, but the ONNX has: {', '.join(known)}."
            elif side == "input" and is_shape and not known[name].shape_tensor:
                yield f"is_shape_tensor must be false for {name}."
    listed = {"".join(entry["name"]) for entry in config["input"]}
    if listed and listed < {each.name for each in model.inputs}:
        lacking = [each.name for each in model.inputs if each.name not in listed]
        yield f"it lists inputs, but not {', '.join(lacking)}. List all or none: Triton completes only an empty list."


def _entries(config: Message, model: Model) -> Iterator[_Entry]:
    """Triton takes the dims of the others from the engine."""
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        comparable = {each.name: each for each in tensors if each.shape and not each.shape_tensor}
        for entry in config[side]:
            tensor = comparable.get("".join(entry["name"]))
            if tensor and (entry["dims"] or entry["reshape"]):
                yield _Entry(tensor, _dims(entry), is_input=side == "input")


def _tensors(config: Message, model: Model) -> Iterator[str]:
    batch = int(next(iter(config["max_batch_size"]), 0))
    profiles = sorted({int(each) for group in config["instance_group"] for each in group["profile"]}) or [0]
    if not 0 <= profiles[0] <= profiles[-1] < max(1, len(model.settings.profiles)):
        yield f"instance_group names the profiles {profiles}, and not all are declared. They count from 0."
        return
    for tensor in (each for each in model.inputs if batch and not each.shape_tensor):
        taken = [spans(model, tensor, profile) for profile in profiles]
        if not any(sizes and sizes[0].high >= batch for sizes in taken):
            takes = " or ".join(map(told, taken))
            yield f"max_batch_size is {batch}, but {tensor.name} takes {takes}. Lower it, or let shapes cover it."

    entries = list(_entries(config, model))
    # With no max_batch_size, or with 0, dims that are one short turn batching on.
    is_batching = batch > 0 or any(entry.leaves_out_the_batch for entry in entries)
    for entry in entries:
        if entry.is_input:
            yield from _input(model, entry, profiles, is_batching=is_batching)
        else:
            yield from _output(entry, is_batching=is_batching)


def mismatches(text: str, model: Model, places: Sequence[str]) -> list[str]:
    """``places`` are where the config is published."""
    config = parse(text)
    try:
        return [*_backend(config), *_paths(config, model, places), *_names(config, model), *_tensors(config, model)]
    except (ValueError, TypeError, AttributeError):
        raise FleetError("max_batch_size, dims or another field has a value of the wrong kind. Correct it.") from None


def expected_types(text: str) -> dict[str, str]:
    """By tensor, in our words. They must be the engine's, and so depend on its TensorRT."""
    config = parse(text)
    return {
        "".join(entry["name"]): str(kind).removeprefix("TYPE_").lower()
        for entry in (*config["input"], *config["output"])
        for kind in entry["data_type"]
        if str(kind).startswith("TYPE_") and kind != "TYPE_INVALID"
    }
