# GNU General Public License v3.0+ (see COPYING)
"""The operator's labels, as the right answers of a metric."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...module_utils._contract.accuracy import Metric, Reading
from ...module_utils._contract.settings import shape_text
from ...module_utils._errors import FleetError
from ...module_utils._proof.answers import Truth
from .findings import Labels, Packed

_VOID = 255  # PASCAL VOC's and Cityscapes' pixel without a label
_MOST_CLASSES = 1 << 15
_FORMS = {
    Metric.TOP1: "one class number for each sample",
    Metric.DETECTIONS: "rows of left, top, right, bottom and class, filled up with the class -1",
    Metric.MASKS: "a class number for each pixel of the output",
}


def usable_labels(packed: Packed, reading: Reading, places: int) -> Labels | None:
    """Class folders are labels only to a classifier. ``places`` is the length of an answer."""
    labels = packed.labels
    metric = reading.metric
    if packed.loose_image and metric == Metric.TOP1:
        raise FleetError(f"{packed.loose_image} lies beside the class folders. Put it in one, or take them all out.")
    if labels is None or metric == Metric.COSINE or (labels.are_folders and metric != Metric.TOP1):
        return None
    if labels.sorted_folders and reading.classes and labels.sorted_folders != reading.classes:
        raise FleetError(
            f"there are {labels.sorted_folders} class folders and the model has {reading.classes} classes, so their "
            "order does not tell which is which. Name each folder by its class's number."
        )
    fits = labels.shape[-1:] == [5] if metric == Metric.DETECTIONS else math.prod(labels.shape) == places
    if not fits:
        raise FleetError(f"a sample's labels are {shape_text(labels.shape)}, and {metric} takes {_FORMS[metric]}.")
    return labels


def _require_classes(name: str, numbers: Any, classes: int) -> None:
    limit = classes or _MOST_CLASSES
    wrong = numbers[(numbers < 0) | (numbers >= limit) | (numbers != np.round(numbers))]
    if wrong.size:
        known = f"from 0 to {classes - 1}" if classes else "whole numbers from 0"
        raise FleetError(f"{name} has the label {wrong[0]:g}, and the model's classes are {known}. Correct it.")


def _answer(name: str, label: Any, reading: Reading) -> list[float]:
    if reading.metric == Metric.DETECTIONS:
        rows = label.reshape(-1, 5)
        rows = rows[(rows[:, 4] != -1) & rows[:, :4].any(axis=1)]
        _require_classes(name, rows[:, 4], reading.classes)
        with_scores = np.insert(rows, 4, 1, axis=1)  # a labelled box has the score 1
        return list(with_scores.ravel().tolist())
    is_void = np.zeros(label.shape, bool)
    if reading.metric == Metric.MASKS:
        is_void = (label == -1) | ((label == _VOID) & (reading.classes <= _VOID))
    _require_classes(name, label[~is_void], reading.classes)
    return list(np.where(is_void, -1, label).astype(int).tolist())


def labelled_truths(path: Path, packed: Packed, labels: Labels, reading: Reading) -> Iterator[Truth]:
    with path.open("rb") as source:
        for name in packed.names:
            label = np.fromfile(source, "<f4", math.prod(labels.shape))
            yield Truth(name, _answer(name, label, reading))
