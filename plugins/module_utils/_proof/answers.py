# GNU General Public License v3.0+ (see COPYING)
"""What a model says of one sample, as a flat list of numbers; and the file of the right ones."""

from __future__ import annotations

import array
import json
import math
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Sequence

from .._contract.accuracy import Layout, Metric, Reading
from .detections import detected
from .tensors import rows_of
from .values import Values


class Truth(NamedTuple):
    name: str
    answer: Values


def _best_classes(places: Iterable[Values]) -> list[int]:
    return [scores.index(max(scores)) for scores in places]


def _directions(outputs: Sequence[Values]) -> list[float]:
    """Scale each output to the length 1 and join them, so that the cosine of the whole is the mean of theirs."""
    joined: list[float] = []
    for values in outputs:
        length = math.sqrt(sum(value * value for value in values)) or 1
        joined.extend(value / length for value in values)
    return joined


def read_answer(outputs: Sequence[Values], reading: Reading) -> Values:
    """``outputs`` are those that the reading names, in its order."""
    values = outputs[0]
    classes = reading.classes
    if reading.metric == Metric.DETECTIONS:
        return [number for box in detected(outputs, reading) for number in box]
    if reading.metric == Metric.COSINE:
        return _directions(outputs)
    if reading.layout == Layout.CLASSES_LAST:
        return _best_classes(rows_of(values, classes))
    if reading.layout == Layout.CLASSES_FIRST:
        planes = rows_of(values, len(values) // classes)
        return _best_classes(zip(*planes))
    if reading.layout == Layout.FOREGROUND:
        return [int(value > reading.threshold) for value in values]
    return [int(value) for value in values]


def encode_truth(truth: Truth, metric: Metric) -> bytes:
    """A line of JSON, and then the numbers."""
    numbers = array.array("h" if metric == Metric.MASKS else "f", truth.answer)
    return json.dumps([truth.name, numbers.typecode, len(numbers)]).encode() + b"\n" + numbers.tobytes()


def read_truths(path: Path) -> Iterator[Truth]:
    with path.open("rb") as source:
        for line in iter(source.readline, b""):
            name, typecode, count = json.loads(line)
            numbers = array.array(typecode)
            numbers.fromfile(source, count)
            yield Truth(name, numbers)
