# GNU General Public License v3.0+ (see COPYING)
"""What the controller worked out with onnxruntime, for the device to judge an engine by. Files go by digest."""

from __future__ import annotations

import enum
from dataclasses import field

from .codec import Record


class Presence(enum.IntEnum):
    """Whether an engine must give a row, or only may."""

    POSSIBLE = 0  # rounding can bring it in
    MARGINAL = 1  # the reference has it, and rounding can take it out
    REQUIRED = 2


class Expected(Record):
    """An output's values. For an output in ``Rows``, they are those of each row that it may have, row by row."""

    file: str
    type: str = "fp64"
    shape: list[int] | None = None
    # How far each value may be off, in FP32. Without it, the output is judged only as a whole.
    tolerances: str | None = None
    # Whether it follows a threshold or a choice, so that rounding can make a value jump.
    abrupt: bool = False
    # Why a pass proves nothing. A failure still counts.
    doubt: str | None = None
    # Pairs of a flat index and a label that is nearly tied with the right one there, in FP64.
    runners_up: str | None = None
    # The relative error as a whole that a quantized model may have, whatever max_relative_error says.
    least_limit: float = 0


class Rows(Record):
    """Outputs that are one list of rows together, such as labels, boxes and scores."""

    axes: dict[str, int]  # by output, the axis along which its rows lie
    lists: int  # one for each image of a batch
    # Four int32 for each row that an engine may give: its list, its first and last place there, and its Presence.
    places: str
    fewest: int
    most: int
    # So many rows of a list may be ones that the controller never saw, from the place ``margin`` on.
    unforeseen: int
    margin: int


class Reference(Record):
    # The operator's own inputs, as {name: {"file": digest}}, and where they run. Seeded ones are made on the device.
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    profile: int = 0
    shapes: dict[str, list[int]] | None = None
    outputs: dict[str, Expected] = field(default_factory=dict)
    rows: list[Rows] = field(default_factory=list)
    non_finite: list[str] = field(default_factory=list)
    not_compared: dict[str, str] = field(default_factory=dict)  # output: why
    sizes: dict[str, int] = field(default_factory=dict)
    data_dependent: list[str] = field(default_factory=list)  # outputs whose shape depends on the data

    def files(self) -> set[str]:
        digests = {tensor["file"] for tensor in self.inputs.values()}
        for output in self.outputs.values():
            digests.update(filter(None, [output.file, output.tolerances, output.runners_up]))
        digests.update(rows.places for rows in self.rows)
        return digests
