# GNU General Public License v3.0+ (see COPYING)
"""From the trials, the rows that a right engine must give, and those that it may."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...module_utils._gate.reference import Presence
from .row_layout import MAX_ROWS
from .tolerances import MARGIN, Leeway, is_whole

# Two rows are not the same if they lie this many times further apart than is usual in their trial,
_UNUSUAL = 8
# or this far apart, where the rows of the list lie about 1 apart.
_FAR = 0.5
_LEAST_SPREAD = 0.05
_TIE_BREAK = 1e-9
_ANYWHERE = 2 * MAX_ROWS


class Candidates(NamedTuple):
    """Of one list, a line of each array for each row."""

    values: Any
    tolerances: Any
    places: Any  # first, last, Presence
    unforeseen: int


def _pairs(rows: Any, known: Any, scale: Any, labels: Any) -> tuple[Any, Any, Any]:
    """The rows and known rows that are nearest to each other and have the same labels, and their distances."""
    a, b = (side[:, ~labels] / scale[~labels] for side in (rows, known))
    squares = np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0) / max(1, a.shape[1])
    cost = squares + _TIE_BREAK * np.abs(np.arange(len(rows))[:, None] - np.arange(len(known)))
    if labels.any():
        kinds = np.unique(np.concatenate([rows, known])[:, labels], axis=0, return_inverse=True)[1].ravel()
        cost[kinds[: len(rows), None] != kinds[len(rows) :]] = np.inf
    cost[squares > _FAR**2] = np.inf
    partners = np.full(len(rows), -1)
    left, right = np.arange(len(rows)), np.arange(len(known))
    while cost.size and np.isfinite(cost).any():
        nearest, own = cost.argmin(1), np.arange(len(left))
        mutual = (cost.argmin(0)[nearest] == own) & np.isfinite(cost[own, nearest])
        partners[left[mutual]] = right[nearest[mutual]]
        cost = np.delete(cost[~mutual], nearest[mutual], 1)
        left, right = left[~mutual], np.delete(right, nearest[mutual])
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired], np.sqrt(squares[paired, partners[paired]])


class _Sightings:
    """Each row that was seen, the reference's first: how far it moved, at which places, and in how many trials."""

    def __init__(self, reference: Any, scale: Any, labels: Any) -> None:
        self._scale, self._labels, self.expected = scale, labels, len(reference)
        self.values, self.moved = reference, np.zeros(reference.shape)
        self.first, self.last, self.seen = (
            np.arange(len(reference)),
            np.arange(len(reference)),
            np.zeros(len(reference)),
        )

    def _claim(self, trial: Any, places: Any, start: int, end: int, reach: float | None) -> tuple[Any, float]:
        """Returns the places whose rows are none of those from ``start`` to ``end``."""
        own, known, distances = _pairs(trial[places], self.values[start:end], self._scale, self._labels)
        if reach is None:
            moving = distances[trial[places[own]].any(1)]  # padding stays as it is
            reach = _UNUSUAL * float(np.median(moving)) + 1e-6 if moving.size else _FAR
        own, known = own[distances <= reach], start + known[distances <= reach]
        self.moved[known] = np.maximum(self.moved[known], np.abs(trial[places[own]] - self.values[known]))
        self.first[known] = np.minimum(self.first[known], places[own])
        self.last[known] = np.maximum(self.last[known], places[own])
        self.seen[known] += 1
        return np.delete(places, own), reach

    def add(self, trial: Any) -> None:
        others, reach = self._claim(trial, np.arange(len(trial)), 0, self.expected, None)
        new = self._claim(trial, others, self.expected, len(self.values), reach)[0][: _ANYWHERE - len(self.values)]
        self.values = np.concatenate([self.values, trial[new]])
        self.moved = np.concatenate([self.moved, np.zeros(trial[new].shape)])
        self.first, self.last = np.concatenate([self.first, new]), np.concatenate([self.last, new])
        self.seen = np.concatenate([self.seen, np.ones(len(new))])


def _label_columns(reference: Any, trials: Sequence[Any], scale: Any, rounded: Any) -> Any:
    """Those that are always whole. A measure that was rounded, such as a box in whole pixels, gives itself away."""
    whole = is_whole(np.concatenate([reference, *trials])).all(0)
    if (whole & rounded).any():
        own, known, _ = _pairs(trials[-1], reference, scale, whole & ~rounded)
        whole &= ~rounded | (2 * (trials[-1][own] == reference[known]).sum(0) >= len(own))
    return whole


def _strangers(trial: Any, values: Any, tolerances: Any) -> int:
    return sum(not (np.abs(values - row) <= tolerances).all(1).any() for row in trial)


def find_candidates(
    reference: Any, trials: Sequence[Any], held_out: Sequence[Any], rounded: Any, leeway: Leeway, *, is_sorted: bool
) -> Candidates:
    """``trials`` go from the least noise to the most. ``held_out`` stand for engines: what would they bring?"""
    is_open = ~np.isfinite(reference)
    reference, *trials = (np.nan_to_num(each, posinf=0, neginf=0) for each in (reference, *trials))
    everything = np.concatenate([reference, *trials, np.zeros((1, reference.shape[1]))])
    sample = everything[:-1] if len(everything) > 1 else everything
    scale = np.maximum(np.maximum(sample.std(0), _LEAST_SPREAD * np.abs(sample).mean(0)), leeway.floor)
    labels = _label_columns(reference, trials, scale, rounded)
    rows = _Sightings(reference, scale, labels)
    for trial in trials:
        rows.add(trial)

    usual = np.median(rows.moved[: rows.expected], 0) if rows.expected else leeway.amplitude * scale
    moved = np.maximum(np.maximum(rows.moved, usual), leeway.amplitude * np.abs(rows.values))
    tolerances = np.where(labels, 0.5, np.maximum(MARGIN * moved, np.where(is_whole(sample).all(0), 1, leeway.floor)))
    tolerances[: rows.expected][is_open] = np.inf

    presence = np.full(len(rows.values), Presence.POSSIBLE)
    presence[: rows.expected] = np.where(
        rows.seen[: rows.expected] == len(trials), Presence.REQUIRED, Presence.MARGINAL
    )
    reach = rows.last - rows.first
    first = np.maximum(rows.first - reach, 0) * (is_sorted & (presence == Presence.REQUIRED))
    last = np.where(is_sorted & (presence == Presence.REQUIRED), rows.last + reach, _ANYWHERE)
    strangers = max((_strangers(np.nan_to_num(each), rows.values, tolerances) for each in held_out), default=0)
    return Candidates(rows.values, tolerances, np.stack([first, last, presence], 1), MARGIN * strangers)
