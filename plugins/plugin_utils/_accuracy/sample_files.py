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
from .._onnx.runtime import optimal_shape
from .findings import MAX_SAMPLES, image_files

LABELS = "labels"
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_LETTERBOX_GREY = 114  # as Ultralytics pads


class Column(NamedTuple):
    """One array of every sample."""

    shape: list[int]  # of one sample
    kind: str  # numpy's letter for the kind of its values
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


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: Any


def _header(member: IO[bytes]) -> _Header:
    if np.lib.format.read_magic(member) == (1, 0):
        return _Header(*np.lib.format.read_array_header_1_0(member))
    return _Header(*np.lib.format.read_array_header_2_0(member))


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
    columns = {}
    counts = {}
    for name, (shape, _, dtype) in headers.items():
        if name not in (*needed, LABELS):
            continue
        if not shape or dtype.kind not in "fiub":
            raise FleetError(f"{name} in {path.name} must hold numbers, with the samples along its first axis.")
        counts[name] = shape[0]
        columns[name] = Column(list(shape[1:]), dtype.kind, _rows(path, f"{name}.npy"))
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} {count}" for name, count in counts.items())
        raise FleetError(f"the arrays of {path.name} differ in their number of samples: {listed}.")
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
    shape = optimal_shape(model, model.inputs[0])
    if len(model.inputs) == 1 and len(shape) in (3, 4):
        first, middle, last = shape[-3:]
        if first in (1, 3):
            return _Frame(middle, last, first, are_channels_first=True)
        if last in (1, 3):
            return _Frame(first, middle, last, are_channels_first=False)
    taken = ", ".join(tensor.tell() for tensor in model.inputs)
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

    size = (frame.width, frame.height)
    method = Image.Resampling.BILINEAR
    if fit == Fit.LETTERBOX:
        image = ImageOps.pad(image, size, method, color=(_LETTERBOX_GREY,) * frame.channels)
    elif fit == Fit.CROP:
        image = ImageOps.fit(image, size, method)
    else:
        image = image.resize(size, method)
    return np.asarray(image).reshape(frame.height, frame.width, frame.channels)


def _normalized(pixels: Any, samples: Samples) -> Any:
    """A mean or a deviation above 1 is meant for pixels from 0 to 255."""
    mean = samples.mean or [0]
    deviation = samples.std or [1]
    scaled = pixels if max(*mean, *deviation) > 1 else pixels / 255
    return (scaled - np.array(mean)) / np.array(deviation)


def _classes(folders: Sequence[str], model: Model) -> dict[str, int] | None:
    """By folder, its class. None unless the folders are named by the model's classes, or by numbers."""
    named = {str(name): int(number) for number, name in dict(model.metadata.get("names", {})).items()}
    if all(folder in named for folder in folders):
        return named
    if all(folder.isdecimal() for folder in folders):
        return {folder: int(folder) for folder in folders}
    return None


def read_images(folder: Path, samples: Samples, model: Model) -> SampleFile:
    frame = _frame(model)
    tensor = model.inputs[0]
    paths = image_files(folder)
    takes_floats = tensor.type in FLOATS
    if (samples.mean or samples.std) and not takes_floats:
        raise FleetError(f"{tensor.name} takes {tensor.type} pixels as they are. Remove mean and std.")
    if any(len(numbers) not in (0, 1, frame.channels) for numbers in (samples.mean, samples.std)):
        raise FleetError(f"mean and std need one number, or one for each of the {frame.channels} channels.")

    def fitted(path: Path) -> Any:
        pixels = _pixels(path, frame, samples.fit)
        values = _normalized(pixels, samples) if takes_floats else pixels
        return values.transpose(2, 0, 1) if frame.are_channels_first else values

    plane = [frame.height, frame.width]
    shape = [frame.channels, *plane] if frame.are_channels_first else [*plane, frame.channels]
    columns = {tensor.name: Column(shape, "f" if takes_floats else "u", map(fitted, paths))}
    return _labelled_by_folders([path.relative_to(folder) for path in paths], columns, model)


def _labelled_by_folders(places: Sequence[Path], columns: Mapping[str, Column], model: Model) -> SampleFile:
    """``places`` are the images' relative paths. They have labels if all of them lie in class folders."""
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
    return SampleFile(
        names, {**columns, LABELS: labels}, are_folders=True, sorted_folders=0 if classes else len(folders)
    )
