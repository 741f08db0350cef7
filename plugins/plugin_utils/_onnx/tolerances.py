# GNU General Public License v3.0+ (see COPYING)
"""From the trials, how far each value of an output may be off."""

from __future__ import annotations

from typing import Any

import numpy as np

from .findings import ErrorLimits

# A few trials do not show the furthest that a value can move.
MARGIN = 2
_LEAST_PERCENTILE = 0.5
_MANY_LABELS = 1000
_MAX_RUNNERS_UP = 1 << 18


def is_whole(values: Any) -> Any:
    return values == np.floor(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)


def _least_mean_around(tolerances: Any) -> Any:
    """For each value, the mean over the channel, row or column through it whose mean is least.

    So a value that is near zero by chance gets the tolerance of its like, and a score never that of a box.
    """
    least = np.float32(np.inf) if tolerances.ndim else tolerances
    for axis in range(tolerances.ndim):
        others = tuple(other for other in range(tolerances.ndim) if other != axis)
        least = np.minimum(least, tolerances.mean(others, keepdims=True, dtype=np.float64).astype(np.float32))
    return least


class Movement:
    """How far the values of one output have moved from the reference, each in its place.

    A value that is always whole is a label or a count: off by one is wrong, unless a trial was too. With
    ``has_labels``, what lies between two that were seen is wrong as well.
    """

    def __init__(self, reference: Any, *, has_labels: bool) -> None:
        self._finite = np.isfinite(reference)
        self.values = np.where(self._finite, reference, 0).astype("<f4" if reference.dtype.kind == "f" else "<f8")
        self._moved = np.zeros(reference.shape, np.float32)
        self._whole = is_whole(reference)
        self._has_labels = has_labels
        self._others = np.zeros((0, 2))  # pairs of a flat index and a whole value that a trial gave there

    @property
    def type(self) -> str:
        """The type of ``values``, as a reference names it."""
        return "fp32" if self.values.itemsize == 4 else "fp64"

    def add(self, trial: Any) -> None:
        gap = np.nan_to_num(np.abs(trial - self.values), nan=0, posinf=0)
        self._moved = np.maximum(self._moved, gap, dtype=np.float32)
        self._whole = self._whole & is_whole(trial)
        if self._has_labels and len(self._others) <= _MAX_RUNNERS_UP:
            places = np.flatnonzero(self._whole & (gap > 0))
            pairs = np.stack([places, trial.ravel()[places]], 1)
            self._others = np.unique(np.vstack([self._others, pairs]), axis=0)

    def runners_up(self) -> Any:
        """Pairs of a flat index and another label that a trial gave there."""
        places = self._others[:, 0].astype(int)
        is_strict_label = self._whole & (self._jumps() == 0)
        return self._others[is_strict_label.ravel()[places]].astype("<f8")

    def _jumps(self) -> Any:
        """How far a whole value may lie from the reference, other than as a runner-up."""
        if not self._has_labels:
            return self._moved
        if len(self._others) > _MAX_RUNNERS_UP:
            return np.where(self._moved > 0, np.inf, 0)
        rivals = np.bincount(self._others[:, 0].astype(int), minlength=self.values.size).reshape(self.values.shape)
        # Among many ties of three or more, some have a rival that no trial showed.
        return np.where((rivals > 1) & (self.values.size > _MANY_LABELS), np.inf, 0)

    def tolerances(self, limits: ErrorLimits) -> Any:
        if not self.values.size:
            return self._moved
        by_value = np.maximum(np.where(self._whole, 0, MARGIN * self._moved), limits.limit * np.abs(self.values))
        floor = max(limits.floor, float(np.percentile(by_value, _LEAST_PERCENTILE, method="lower")))
        measures = np.maximum(np.maximum(by_value, _least_mean_around(by_value)), floor)
        tolerances = np.where(self._whole, self._jumps() + np.minimum(measures, 0.5), measures)
        return np.where(self._finite, tolerances, np.inf).astype("<f4")

    def is_mostly_unsure(self) -> bool:
        """Whether most values are left open, apart from measures that are zero."""
        size = np.abs(self.values)
        is_open = np.where(self._whole, self._jumps() >= np.maximum(size, 1), MARGIN * self._moved > size)
        counted = self._whole | (self.values != 0)
        return bool(2 * (is_open & counted).sum() > counted.sum())
