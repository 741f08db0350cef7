# GNU General Public License v3.0+ (see COPYING)
"""From the trials, how far each value of an output may be off."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# A few trials do not show the furthest that a value can move.
MARGIN = 2
_LEAST_PERCENTILE = 0.5
_MANY_LABELS = 1000


class Leeway(NamedTuple):
    limit: float  # check.max_relative_error
    amplitude: float  # of the trials' relative noise
    floor: float  # a difference below this is none


def is_whole(values: Any) -> Any:
    return values == np.floor(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)


def _of_its_part(tolerances: Any) -> Any:
    """For each value, the mean over the channel, row or column through it whose mean is least.

    So a value that is near zero by chance gets the tolerance of its like, and a score never that of a box.
    """
    least = np.float32(np.inf) if tolerances.ndim else tolerances
    for axis in range(tolerances.ndim):
        others = tuple(other for other in range(tolerances.ndim) if other != axis)
        least = np.minimum(least, tolerances.mean(others, keepdims=True, dtype=np.float64).astype(np.float32))
    return least


class Movement:
    """How far the values of one output have moved from the reference, each in its place."""

    def __init__(self, reference: Any) -> None:
        self._finite = np.isfinite(reference)
        self.values = np.where(self._finite, reference, 0).astype("<f4" if reference.dtype.kind == "f" else "<f8")
        self._moved = np.zeros(reference.shape, np.float32)
        self._whole = is_whole(reference)

    def add(self, trial: Any) -> None:
        gap = np.nan_to_num(np.abs(trial - self.values), nan=0, posinf=0)
        self._moved = np.maximum(self._moved, gap, dtype=np.float32)
        self._whole = self._whole & is_whole(trial)

    def tolerances(self, leeway: Leeway, *, is_chosen: bool) -> Any:
        if not self.values.size:
            return self._moved
        own = np.maximum(
            np.where(self._whole, 0, MARGIN * self._moved), leeway.limit * np.abs(self.values), dtype="<f4"
        )
        floor = max(leeway.floor, float(np.percentile(own, _LEAST_PERCENTILE, method="lower")))
        measures = np.maximum(np.maximum(own, _of_its_part(own)), floor)
        # A value that is always whole is a label or a count: off by one is wrong, unless a trial was too.
        # Among many near ties, some are between more labels than the trials showed.
        jumps = np.where(self._moved > 0, np.inf, 0) if is_chosen and own.size > _MANY_LABELS else self._moved
        tolerances = np.where(self._whole, jumps + np.minimum(measures, 0.5), measures)
        return np.where(self._finite, tolerances, np.inf).astype("<f4")

    def is_mostly_unsure(self) -> bool:
        """Whether most of the values that are not zero have jumped in some trial."""
        jumped = np.where(self._whole, self._moved > 0, MARGIN * self._moved > np.abs(self.values))
        counted = self._whole | (self.values != 0)
        return bool(2 * (jumped & counted).sum() > counted.sum())
