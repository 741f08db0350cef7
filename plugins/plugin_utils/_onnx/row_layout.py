# GNU General Public License v3.0+ (see COPYING)
"""Which outputs are lists of rows in an order that rounding can change, and along which axis the rows lie."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .nodes import int_attribute, with_inner_nodes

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
            axis = int_attribute(node, "axis", -1) % result.ndim
            return cls(result.shape[axis], lists=result.shape[:axis], is_sorted=bool(int_attribute(node, "sorted", 1)))
        row_axes = {"NonMaxSuppression": 0, "NonZero": 1, "Unique": 0, "Compress": int_attribute(node, "axis", 0)}
        rows = result.shape[row_axes[node.op_type]] if node.op_type in row_axes else None
        return cls(rows, lists=(), is_sorted=False)


class OutputTrials(NamedTuple):
    """An output in the reference, and in each trial."""

    reference: Any
    trials: list[Any]
    orderers: Sequence[Orderer]
    last_orderer: int  # the index of that node in the graph

    @property
    def arrays(self) -> list[Any]:
        return [self.reference, *self.trials]

    def varying_axes(self) -> list[int]:
        shapes = {array.shape for array in self.arrays}
        if len({len(shape) for shape in shapes}) > 1:
            return [-1, -1]  # a rank that varies counts as several axes, so the output is no list
        return [axis for axis, lengths in enumerate(zip(*shapes, strict=True)) if len(set(lengths)) > 1]


class RowLayout(NamedTuple):
    axes: dict[str, int]
    lists: int
    is_sorted: bool

    def table(self, name: str, array: Any) -> Any:
        """By list and row, the row's values."""
        axis = self.axes[name]
        before = math.prod(array.shape[:axis]) // self.lists
        after = math.prod(array.shape[axis + 1 :])
        rows = array.reshape(self.lists, before, array.shape[axis], after).swapaxes(1, 2)
        return rows.reshape(self.lists, array.shape[axis], before * after).astype(np.float64)


def has_open_order(node: Any) -> bool:
    """Whether even a right engine without rounding may give its rows in another order than onnxruntime."""
    return any(
        inner.op_type == "NonMaxSuppression" or (inner.op_type == "TopK" and not int_attribute(inner, "sorted", 1))
        for inner in with_inner_nodes(node)
    )


def _unexplained(output: OutputTrials, axis: int) -> float:
    """The share of the trials' changes that is left once the values are sorted along this axis."""
    reference = np.nan_to_num(output.reference.astype(np.float64), posinf=0, neginf=0)
    trials = [np.nan_to_num(trial.astype(np.float64), posinf=0, neginf=0) for trial in output.trials]
    changed = sum(np.abs(trial - reference).sum() for trial in trials)
    in_order = np.sort(reference, axis)
    left = sum(np.abs(np.sort(trial, axis) - in_order).sum() for trial in trials)
    return float(left / changed) if changed else 1.0


def _row_axis(output: OutputTrials, is_open: bool) -> int | None:
    shape = output.reference.shape
    if varying := output.varying_axes():
        return varying[0]
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    counts = [orderer.rows for orderer in output.orderers]
    if not axes or counts[-1] in (0, 1):
        return None
    # The axes that are as long as the last orderer's list, or else as any orderer's.
    counted = [axis for axis in axes if shape[axis] == counts[-1]]
    if not counted:
        counted = [axis for axis in axes if shape[axis] in counts]
    unexplained = {axis: _unexplained(output, axis) for axis in counted or axes}
    best = min(unexplained, key=unexplained.__getitem__)
    if unexplained[best] < 1 - _EXPLAINED:
        return best
    if counted:
        return next((axis for axis in counted if shape[:axis] == output.orderers[-1].lists), counted[0])
    return max(axes, key=shape.__getitem__) if is_open else None


def _count_lists(members: Mapping[str, OutputTrials], axes: Mapping[str, int], batches: set[int]) -> int:
    """How many lists the outputs contain: as many as their TopK made, or one for each image of a batch."""
    leading_shapes = [members[name].reference.shape[:axis] for name, axis in axes.items()]
    orderers = next(iter(members.values())).orderers
    prefixes = [orderers[-1].lists] + [(batch,) for batch in sorted(batches)]
    for prefix in prefixes:
        if prefix and all(shape[: len(prefix)] == prefix for shape in leading_shapes):
            return math.prod(prefix) or 1
    return 1


class _Ordering(NamedTuple):
    """Outputs share their order if the same node gave it to them, and they were always of one length."""

    last_orderer: int
    lengths: tuple[int, ...]  # in the reference, and in each trial


def _grouped_axes(outputs: Mapping[str, OutputTrials], open_order: set[str]) -> dict[_Ordering, dict[str, int]]:
    """The outputs that share each order, with the axis of their rows."""
    groups: dict[_Ordering, dict[str, int]] = collections.defaultdict(dict)
    unplaced = []
    for name, output in outputs.items():
        if len(output.varying_axes()) > 1:
            continue
        axis = _row_axis(output, name in open_order)
        if axis is None:
            unplaced.append(name)
        else:
            lengths = tuple(array.shape[axis] for array in output.arrays)
            groups[_Ordering(output.last_orderer, lengths)][name] = axis
    for name in unplaced:  # such as labels that are all the same
        output = outputs[name]
        for axis, length in enumerate(output.reference.shape):
            ordering = _Ordering(output.last_orderer, tuple(length for _ in output.arrays))
            if ordering in groups:
                groups[ordering][name] = axis
                break
    return groups


def find_layouts(outputs: Mapping[str, OutputTrials], open_order: set[str], batches: set[int]) -> list[RowLayout]:
    layouts = []
    for ordering, axes in _grouped_axes(outputs, open_order).items():
        members = {name: outputs[name] for name in axes}
        is_sorted = all(orderer.is_sorted for output in members.values() for orderer in output.orderers)
        lists = _count_lists(members, axes, batches)
        has_width = all(math.prod(np.delete(members[name].reference.shape, axis)) for name, axis in axes.items())
        if max(ordering.lengths) <= MAX_ROWS and lists <= _MAX_LISTS and has_width:
            layouts.append(RowLayout(axes, lists, is_sorted))
    return layouts
