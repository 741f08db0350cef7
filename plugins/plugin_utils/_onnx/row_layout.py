# GNU General Public License v3.0+ (see COPYING)
"""Which outputs are lists of rows in an order that rounding can change, and along which axis the rows lie."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .nodes import attribute, with_inner_nodes

MAX_ROWS = 5000
MAX_VALUES = 1 << 22
_MAX_LISTS = 1000
# Sorting along the axis of rows must explain at least this share of what changed.
_EXPLAINED = 0.7


class Orderer(NamedTuple):
    """What a node such as TopK or NonMaxSuppression gave in the reference."""

    rows: int | None
    lists: tuple[int, ...]  # for TopK, the axes before its own
    is_sorted: bool

    @classmethod
    def of(cls, node: Any, result: Any) -> Orderer:
        if node.op_type == "TopK":
            axis = attribute(node, "axis", -1) % result.ndim
            return cls(result.shape[axis], result.shape[:axis], bool(attribute(node, "sorted", 1)))
        axis = {"NonMaxSuppression": 0, "NonZero": 1, "Unique": 0, "Compress": attribute(node, "axis", 0)}
        return cls(result.shape[axis[node.op_type]] if node.op_type in axis else None, (), False)


class OutputTrials(NamedTuple):
    """An output in the reference, and in each trial."""

    reference: Any
    trials: list[Any]
    orderers: Sequence[Orderer]
    last_orderer: int

    def varying_axes(self) -> list[int]:
        shapes = {each.shape for each in (self.reference, *self.trials)}
        if len({len(shape) for shape in shapes}) > 1:
            return [-1, -1]
        return [axis for axis, lengths in enumerate(zip(*shapes, strict=True)) if len(set(lengths)) > 1]


class RowLayout(NamedTuple):
    axes: dict[str, int]
    lists: int
    is_sorted: bool

    def table(self, name: str, array: Any) -> Any:
        """By list and row, the row's values."""
        axis = self.axes[name]
        before, after = math.prod(array.shape[:axis]) // self.lists, math.prod(array.shape[axis + 1 :])
        rows = array.reshape(self.lists, before, array.shape[axis], after).swapaxes(1, 2)
        return rows.reshape(self.lists, array.shape[axis], before * after).astype(np.float64)


def has_open_order(node: Any) -> bool:
    """Whether even a right engine without rounding may give its rows in another order than onnxruntime."""
    return any(
        each.op_type == "NonMaxSuppression" or (each.op_type == "TopK" and not attribute(each, "sorted", 1))
        for each in with_inner_nodes(node)
    )


def _unexplained(samples: OutputTrials, axis: int) -> float:
    """The share of the trials' changes that is left once the values are sorted along this axis."""
    reference = np.nan_to_num(samples.reference.astype(np.float64), posinf=0, neginf=0)
    trials = [np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0) for each in samples.trials]
    changed = sum(np.abs(each - reference).sum() for each in trials)
    in_order = np.sort(reference, axis)
    left = sum(np.abs(np.sort(each, axis) - in_order).sum() for each in trials)
    return float(left / changed) if changed else 1.0


def _row_axis(samples: OutputTrials, is_open: bool) -> int | None:
    shape = samples.reference.shape
    if varying := samples.varying_axes():
        return varying[0]
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    counts = [each.rows for each in samples.orderers]
    if not axes or counts[-1] in (0, 1):
        return None
    counted = [axis for axis in axes if shape[axis] == counts[-1]] or [axis for axis in axes if shape[axis] in counts]
    unexplained = {axis: _unexplained(samples, axis) for axis in counted or axes}
    best = min(unexplained, key=unexplained.__getitem__)
    if unexplained[best] < 1 - _EXPLAINED:
        return best
    if counted:
        return next((axis for axis in counted if shape[:axis] == samples.orderers[-1].lists), counted[0])
    return max(axes, key=shape.__getitem__) if is_open else None


def _lists(members: Mapping[str, OutputTrials], axes: Mapping[str, int], batches: set[int]) -> int:
    leading = [members[name].reference.shape[:axis] for name, axis in axes.items()]
    orderers = next(iter(members.values())).orderers
    for prefix in (orderers[-1].lists, *((batch,) for batch in sorted(batches))):
        if prefix and all(each[: len(prefix)] == prefix for each in leading):
            return math.prod(prefix) or 1
    return 1


def find_layouts(outputs: Mapping[str, OutputTrials], open_order: set[str], batches: set[int]) -> list[RowLayout]:
    """Outputs share their order if the same node gave it to them, and they were always of one length."""
    groups: dict[tuple[int, ...], dict[str, int]] = collections.defaultdict(dict)
    unplaced = []
    for name, samples in outputs.items():
        if len(samples.varying_axes()) > 1:
            continue
        axis = _row_axis(samples, name in open_order)
        if axis is None:
            unplaced.append(name)
        else:
            lengths = (each.shape[axis] for each in (samples.reference, *samples.trials))
            groups[samples.last_orderer, *lengths][name] = axis
    for name in unplaced:  # such as labels that are all the same
        samples = outputs[name]
        for axis, length in enumerate(samples.reference.shape):
            if (key := (samples.last_orderer, *[length] * (1 + len(samples.trials)))) in groups:
                groups[key][name] = axis
                break
    layouts = []
    for (_, *row_counts), axes in groups.items():
        members = {name: outputs[name] for name in axes}
        is_sorted = all(each.is_sorted for samples in members.values() for each in samples.orderers)
        lists = _lists(members, axes, batches)
        has_width = all(math.prod(np.delete(members[name].reference.shape, axis)) for name, axis in axes.items())
        if max(row_counts) <= MAX_ROWS and lists <= _MAX_LISTS and has_width:
            layouts.append(RowLayout(axes, lists, is_sorted))
    return layouts
