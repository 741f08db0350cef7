# GNU General Public License v3.0+ (see COPYING)
"""Read samples one at a time, from an .npz or from a folder of images."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ...module_utils._contract.accuracy import Fit, Samples
from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from ...module_utils._proof.tensors import FLOATS
from .findings import MAX_SAMPLES, image_files

LABELS = "labels"
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_LETTERBOX_GREY = 114  # as Ultralytics pads


class Column(NamedTuple):
    """One array of every sample."""

    shape: list[int]  # of one sample
    kind: str  # as numpy's
    values: Iterator[Any]


class SampleFile(NamedTuple):
    names: list[str]
    columns: Mapping[str, Column]
    are_folders: bool = False
    sorted_folders: int = 0
    loose_image: str | None = None


def _not_an_npz(path: Path) -> FleetError:
    return FleetError(
        f"{path} is not an .npz of plain arrays, or is damaged. Write it with numpy.savez(file, NAME=array)."
    )


def _header(member: IO[bytes]) -> Any:
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)


def _rows(path: Path, member_name: str) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member_name) as member:
            (count, *shape), is_by_column, dtype = _header(member)
            if is_by_column:  # a sample's values lie all over the file
                yield from np.frombuffer(member.read(), dtype).reshape([count, *shape], order="F")
                return
            for _ in range(count):
                yield np.frombuffer(member.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    except _DAMAGE:
        raise _not_an_npz(path) from None


def read_arrays(path: Path, model: Model) -> SampleFile:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            headers = {name.removesuffix(".npy"): _header(archive.open(name)) for name in members}
    except _DAMAGE:
        raise _not_an_npz(path) from None

    needed = [tensor.name for tensor in model.inputs]
    if lacking := [name for name in needed if name not in headers]:
        raise FleetError(f"{path.name} has no array {lacking[0]!r}. It has: {', '.join(headers)}.")
    if misspelt := [name for name in headers if name.lower() in (LABELS, "label") and name not in (*needed, LABELS)]:
        raise FleetError(f"{path.name} has an array {misspelt[0]!r}. If those are the labels, call it {LABELS}.")
    columns, counts = {}, {}
    for name in (name for name in headers if name in (*needed, LABELS)):
        shape, _, dtype = headers[name]
        if not shape or dtype.kind not in "fiub":
            raise FleetError(f"{name} in {path.name} must hold numbers, with the samples along its first axis.")
        counts[name] = shape[0]
        columns[name] = Column(list(shape[1:]), dtype.kind, _rows(path, f"{name}.npy"))
    if len(set(counts.values())) > 1:
        told = ", ".join(f"{name} {count}" for name, count in counts.items())
        raise FleetError(f"the arrays of {path.name} differ in their number of samples: {told}.")
    count = counts[needed[0]]
    if not 0 < count <= MAX_SAMPLES:
        raise FleetError(f"{path.name} has {count:,} samples. Give from 1 to the limit of {MAX_SAMPLES:,}.")
    return SampleFile([f"sample {index}" for index in range(count)], columns)


class _Frame(NamedTuple):
    """What the input takes of one image."""

    height: int
    width: int
    channels: int
    are_channels_first: bool


def _frame(model: Model) -> _Frame:
    tensor, profile = model.inputs[0], (model.settings.profiles or [{}])[0]
    shape = profile[tensor.name]["opt"] if tensor.name in profile else tensor.shape
    if len(model.inputs) == 1 and len(shape) in (3, 4):
        first, middle, last = shape[-3:]
        if first in (1, 3):
            return _Frame(middle, last, first, are_channels_first=True)
        if last in (1, 3):
            return _Frame(first, middle, last, are_channels_first=False)
    taken = ", ".join(each.tell() for each in model.inputs)
    raise FleetError(f"images fit one input of 1 or 3 channels, and the ONNX takes {taken}. Give an .npz instead.")


def _pixels(path: Path, frame: _Frame, fit: Fit | None) -> Any:
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise FleetError(f"{path} cannot be read as an image. Replace it, or take it out.") from None
    if image.mode.startswith("I"):  # 16 bits of grey, which convert would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGB" if frame.channels == 3 else "L")

    size, method = (frame.width, frame.height), Image.Resampling.BILINEAR
    if fit == Fit.LETTERBOX:
        image = ImageOps.pad(image, size, method, color=(_LETTERBOX_GREY,) * frame.channels)
    elif fit == Fit.CROP:
        image = ImageOps.fit(image, size, method)
    else:
        image = image.resize(size, method)
    return np.asarray(image).reshape(frame.height, frame.width, frame.channels)


def _normalized(pixels: Any, samples: Samples) -> Any:
    """A mean or a deviation above 1 is meant for pixels from 0 to 255."""
    mean, deviation = samples.mean or [0], samples.std or [1]
    scaled = pixels if max(*mean, *deviation) > 1 else pixels / 255
    return (scaled - np.array(mean)) / np.array(deviation)


def _classes(folders: Sequence[str], model: Model) -> dict[str, int] | None:
    """None unless the folders' names tell."""
    named = {str(name): int(number) for number, name in dict(model.metadata.get("names", {})).items()}
    if all(folder in named for folder in folders):
        return named
    if all(folder.isdecimal() for folder in folders):
        return {folder: int(folder) for folder in folders}
    return None


def read_images(folder: Path, samples: Samples, model: Model) -> SampleFile:
    frame, tensor, paths = _frame(model), model.inputs[0], image_files(folder)
    takes_floats = tensor.type in FLOATS
    if (samples.mean or samples.std) and not takes_floats:
        raise FleetError(f"{tensor.name} takes {tensor.type} pixels as they are. Remove mean and std.")
    if {len(samples.mean), len(samples.std)} - {0, 1, frame.channels}:
        raise FleetError(f"mean and std need one number, or one for each of the {frame.channels} channels.")

    def fitted(path: Path) -> Any:
        pixels = _pixels(path, frame, samples.fit)
        values = _normalized(pixels, samples) if takes_floats else pixels
        return values.transpose(2, 0, 1) if frame.are_channels_first else values

    plane = [frame.height, frame.width]
    shape = [frame.channels, *plane] if frame.are_channels_first else [*plane, frame.channels]
    columns = {tensor.name: Column(shape, "f" if takes_floats else "u", map(fitted, paths))}
    places = [path.relative_to(folder) for path in paths]
    names = [place.as_posix() for place in places]

    folders = sorted({place.parts[0] for place in places if len(place.parts) > 1})
    loose = [place.name for place in places if len(place.parts) == 1]
    classes = _classes(folders, model)
    if not folders or (len(folders) == 1 and classes is None and not loose):
        return SampleFile(names, columns)
    if loose:
        return SampleFile(names, columns, loose_image=loose[0])
    numbers = classes or {name: number for number, name in enumerate(folders)}
    labels = Column([], "i", (np.array(numbers[place.parts[0]]) for place in places))
    return SampleFile(names, {**columns, LABELS: labels}, True, 0 if classes else len(folders))
