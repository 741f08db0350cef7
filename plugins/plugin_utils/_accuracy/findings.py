# GNU General Public License v3.0+ (see COPYING)
"""What is found out about samples. These types need none of the large libraries."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ...module_utils._contract.accuracy import Feed, Reading
from ...module_utils._contract.codec import Record
from ...module_utils._errors import FleetError

MAX_SAMPLES = 10_000
MAX_PACKED_BYTES = 16 << 30
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


def image_files(folder: Path) -> list[Path]:
    """The folder's images in a fixed order, without those that are hidden. A class folder may be a link."""
    images = []
    for entry in sorted(folder.iterdir()):
        paths = sorted(entry.rglob("*")) if entry.is_dir() else [entry]
        for path in paths:
            is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
            if path.suffix.lower() in _IMAGE_SUFFIXES and not is_hidden and not path.is_dir():
                images.append(path)
        if len(images) > MAX_SAMPLES:
            raise FleetError(f"{folder} has more images than the limit of {MAX_SAMPLES:,}. Give a part of them.")
    return images


class Labels(Record):
    file: str  # in FP32, a sample after the other
    shape: list[int]  # of one sample's labels
    are_folders: bool = False
    sorted_folders: int = 0  # how many there are, if their order gives the class


class Packed(Record):
    """Samples in the cache, in the types that the ONNX takes."""

    names: list[str]
    inputs: dict[str, str]
    shapes: dict[str, list[int]]  # of one sample
    batches: list[int] | None  # the least and the most samples of a call. None if a sample is the whole input
    profile: int
    ranges: dict[str, list[float]]  # by float input, its least and its greatest value
    labels: Labels | None = None
    loose_image: str | None = None  # one that lies beside the class folders
    noisy_share: float = 0  # the share of the samples that have an image's shape, and are white noise

    @property
    def least_batch(self) -> int:
        return self.batches[0] if self.batches else 1

    def call_shapes(self, batch: int) -> dict[str, list[int]]:
        return {name: [batch, *shape] if self.batches else shape for name, shape in self.shapes.items()}


class Baseline(Record):
    """The right answers, and how the declared ONNX does on them."""

    reading: Reading
    feed: Feed
    is_labelled: bool
    score: float
    reference_score: float | None
    sameness: float  # the share of the samples on which the float model says the same, or nothing
    worst: list[str] = field(default_factory=list)


class Rescue(Record):
    """The INT8 model. Without ``onnx``, leaving layers in float was not enough."""

    onnx: str | None
    score: float
    layers: int
    float_layers: list[str]
    first_score: float  # with every layer in INT8
    worst: list[str]  # the worst samples, also with every layer in INT8
