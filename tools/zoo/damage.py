"""Ways in which an engine can be wrong. Each changes a model's outputs in place, or does not apply to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .catalogue import Entry

Outputs = dict[str, Any]
_SHIFT_PIXELS = 4
_DETECTED = 0.3
# A classifier's channel is one logit, and one that is all but zero cannot be told from zero.
_LEAST_CHANGE = 0.1


class Damage(NamedTuple):
    title: str
    applies: Callable[[Entry], Any]
    inflict: Callable[[Entry, Outputs, Any], None]


def _channels(entry: Entry, outputs: Outputs, random: Any) -> tuple[Any, float]:
    """An output with its channels first, and the least change that counts as damage to it."""
    name = random.choice(list(entry.channels))
    return np.moveaxis(outputs[name], entry.channels[name], 0), _LEAST_CHANGE * np.abs(outputs[name]).mean()


def _zero_channel(entry: Entry, outputs: Outputs, random: Any) -> None:
    channels, least = _channels(entry, outputs, random)
    channels[next(n for n in random.permutation(len(channels)) if np.abs(channels[n]).max() > least)] = 0


def _swap_channels(entry: Entry, outputs: Outputs, random: Any) -> None:
    channels, least = _channels(entry, outputs, random)
    one, *others = random.permutation(len(channels))
    other = next(n for n in others if np.abs(channels[n] - channels[one]).max() > least)
    channels[[one, other]] = channels[[other, one]]


def _shift_boxes(entry: Entry, outputs: Outputs, random: Any) -> None:
    """Sideways, or up or down. Boxes that come as rows are corners, and those on a grid a centre and a size."""
    name, axis = random.choice(list(entry.boxes)), random.integers(2)
    columns = [axis, axis + 2] if entry.labels else [axis]
    outputs[name][..., columns] += random.choice([-1, 1]) * _SHIFT_PIXELS * entry.boxes[name]


def _detection(entry: Entry, outputs: Outputs, random: Any) -> int:
    return int(random.choice(np.flatnonzero(outputs[entry.scores] > _DETECTED))) if entry.scores else 0


def _mislabel(entry: Entry, outputs: Outputs, random: Any) -> None:
    outputs[entry.labels or ""].flat[_detection(entry, outputs, random)] += random.choice([-1, 1])


def _drop_detection(entry: Entry, outputs: Outputs, random: Any) -> None:
    row = _detection(entry, outputs, random)
    if entry.labels:  # the later rows move up
        for array in outputs.values():
            array[0, row:-1] = array[0, row + 1 :].copy()
    else:
        outputs[entry.scores or ""].flat[row] = 0


def _nan(entry: Entry, outputs: Outputs, random: Any) -> None:
    array = outputs[random.choice([name for name, each in outputs.items() if each.dtype.kind == "f"])]
    array.flat[random.integers(array.size)] = np.nan


DAMAGES = (
    Damage("A channel zeroed", lambda entry: entry.channels, _zero_channel),
    Damage("Two swapped", lambda entry: entry.channels, _swap_channels),
    Damage("Boxes shifted", lambda entry: entry.boxes, _shift_boxes),
    Damage("A wrong label", lambda entry: entry.labels, _mislabel),
    Damage("A detection dropped", lambda entry: entry.scores, _drop_detection),
    Damage("A NaN", lambda entry: True, _nan),
)
