# GNU General Public License v3.0+ (see COPYING)
"""Triton's config.pbtxt, checked against a model. Where they differ, Triton does not load it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._errors import FleetError
from .engine import SizeRange, plain_copies, spans, spans_text
from .pbtxt import Message, parse

NAME = "config.pbtxt"
_ANY = -1
_DEFAULT_FILE = "model.plan"
_TENSORRT_NAMES = {"platform": "tensorrt_plan", "backend": "tensorrt"}


def _backend(config: Message) -> Iterator[str]:
    stated = {key: name for key in _TENSORRT_NAMES for name in config[key] if name}
    for key, name in stated.items():
        if name != _TENSORRT_NAMES[key]:
            yield f"{key} is {name!r}, which does not load an engine. Set it to {_TENSORRT_NAMES[key]!r}."
    has_another_name = any(name not in ("", _DEFAULT_FILE) for name in config["default_model_filename"])
    if has_another_name and not stated:
        yield f'Triton knows an engine only by the name {_DEFAULT_FILE}. Add platform: "tensorrt_plan".'


def _paths(config: Message, model: Model, places: Sequence[str]) -> Iterator[str]:
    default = next(filter(None, config["default_model_filename"]), _DEFAULT_FILE)
    names = [default, *(name for entry in config["cc_model_filenames"] for name in entry["value"])]
    versions = [path.parent for path in plain_copies(model) if path.name in names and path.parent.name.isdecimal()]
    served = [version.parent for version in versions]
    config_directories = [PurePosixPath(place).parent for place in places]
    for directory in config_directories or served or [PurePosixPath("REPOSITORY/MODEL")]:
        if directory not in served:
            wanted = directory / "1" / default
            yield f"Triton looks for the engine at {wanted}, or in another version's directory. Add that to publish."


def _dims(entry: Message) -> list[int]:
    return list(map(int, entry["reshape"][0]["shape"] if entry["reshape"] else entry["dims"]))


class _Entry(NamedTuple):
    """An input or an output of the config that has dims."""

    tensor: TensorSpec
    dims: list[int]
    is_input: bool

    @property
    def leaves_out_the_batch(self) -> bool:
        return len(self.dims) == len(self.tensor.shape) - 1


def _fits(dims: Sequence[int], sizes: Sequence[SizeRange]) -> bool:
    return all(size == _ANY or span.contains(size) for size, span in zip(dims, sizes, strict=True))


def _takes(tensor: TensorSpec, by_profile: Sequence[list[SizeRange]]) -> str:
    shapes = " or ".join(map(spans_text, by_profile))
    return f"{tensor.name} takes {shapes}"


def _input(model: Model, entry: _Entry, profiles: list[int], *, is_batching: bool) -> Iterator[str]:
    taken = [spans(model, entry.tensor, profile) for profile in profiles]
    takes = _takes(entry.tensor, taken)
    shapes = [sizes[1:] for sizes in taken] if is_batching else taken
    if len(entry.dims) != len(shapes[0]):
        rule = "With batching, dims leaves out the first dimension" if is_batching else "Without batching it has all"
        yield f"dims is {entry.dims}, but {takes}. {rule}."
        return
    if not all(_fits(entry.dims, sizes) for sizes in shapes):
        yield f"dims is {entry.dims}, but {takes}. Correct one of them."


def _output(entry: _Entry, *, is_batching: bool) -> Iterator[str]:
    shape = entry.tensor.shape[1:] if is_batching else entry.tensor.shape
    differs = any(fixed and size not in (_ANY, fixed) for size, fixed in zip(entry.dims, shape, strict=False))
    if differs or len(entry.dims) != len(shape):
        wanted = [size or _ANY for size in shape]
        mode = "with" if is_batching else "without"
        yield f"dims is {entry.dims}, but {mode} batching the output {entry.tensor.name} has {wanted}. Correct it."


def _names(config: Message, model: Model) -> Iterator[str]:
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        known = {tensor.name: tensor for tensor in tensors}
        for entry in config[side]:
            name = "".join(entry["name"])
            is_shape = any(word.lower() in ("true", "t", "1") for word in entry["is_shape_tensor"])
            if name not in known:
                yield f"it names the {side} {name!r}, but the ONNX has: {', '.join(known)}."
            elif side == "input" and is_shape and not known[name].shape_tensor:
                yield f"is_shape_tensor must be false for {name}."
    listed = {"".join(entry["name"]) for entry in config["input"]}
    if listed and listed < {tensor.name for tensor in model.inputs}:
        lacking = [tensor.name for tensor in model.inputs if tensor.name not in listed]
        yield f"it lists inputs, but not {', '.join(lacking)}. List all or none: Triton completes only an empty list."


def _entries(config: Message, model: Model) -> Iterator[_Entry]:
    """The entries that state dims. For any other, Triton takes them from the engine."""
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        comparable = {tensor.name: tensor for tensor in tensors if tensor.shape and not tensor.shape_tensor}
        for entry in config[side]:
            tensor = comparable.get("".join(entry["name"]))
            if tensor and (entry["dims"] or entry["reshape"]):
                yield _Entry(tensor, _dims(entry), is_input=side == "input")


def _batch(model: Model, batch: int, profiles: list[int]) -> Iterator[str]:
    for tensor in model.inputs:
        if tensor.shape_tensor:
            continue
        taken = [spans(model, tensor, profile) for profile in profiles]
        if not any(sizes and sizes[0].high >= batch for sizes in taken):
            yield f"max_batch_size is {batch}, but {_takes(tensor, taken)}. Lower it, or let shapes cover it."


def _tensors(config: Message, model: Model) -> Iterator[str]:
    batch = int(config["max_batch_size"][0]) if config["max_batch_size"] else 0
    profiles = sorted({int(profile) for group in config["instance_group"] for profile in group["profile"]}) or [0]
    if not 0 <= profiles[0] <= profiles[-1] < max(1, len(model.settings.profiles)):
        yield f"instance_group names the profiles {profiles}, and not all are declared. They count from 0."
        return
    if batch:
        yield from _batch(model, batch, profiles)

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
    """By tensor, its data_type as a TensorSpec names it. The engine's own types depend on its TensorRT."""
    config = parse(text)
    return {
        "".join(entry["name"]): str(kind).removeprefix("TYPE_").lower()
        for entry in (*config["input"], *config["output"])
        for kind in entry["data_type"]
        if str(kind).startswith("TYPE_") and kind != "TYPE_INVALID"
    }
