# GNU General Public License v3.0+ (see COPYING)
"""What an application will find of a declared model: its paths, and the sizes that it takes."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import NamedTuple

from ...module_utils._contract.order import Model, TensorSpec


class SizeRange(NamedTuple):
    low: int
    high: int

    def contains(self, size: int) -> bool:
        return self.low <= size <= self.high

    def __str__(self) -> str:
        return str(self.low) if self.low == self.high else f"{self.low}..{self.high}"


def spans(model: Model, tensor: TensorSpec, profile: int = 0) -> list[SizeRange]:
    """The sizes that each dimension of an input may have."""
    ends = model.settings.profiles[profile].get(tensor.name) if model.settings.profiles else None
    if ends:
        return list(map(SizeRange, ends["min"], ends["max"]))
    return [SizeRange(size, size) for size in tensor.shape]


def spans_text(sizes: list[SizeRange]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def plain_copies(model: Model) -> list[PurePosixPath]:
    """The published copies without a header, which TensorRT itself can load."""
    with_header = [path for path, placement in model.placements.items() if placement.has_header]
    return [PurePosixPath(path) for path in model.publish if path not in with_header]
