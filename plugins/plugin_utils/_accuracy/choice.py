# GNU General Public License v3.0+ (see COPYING)
"""Which metric a model's outputs call for, and how they are read. Where they leave a doubt, the operator is asked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...module_utils._contract.accuracy import Layout, Metric, Reading
from ...module_utils._contract.settings import shape_text
from ...module_utils._errors import FleetError
from ...module_utils._proof.detections import LEAST_SCORE
from .findings import Labels


class _RowOrder(NamedTuple):
    """The columns at which a row's box begins, and at which its score and its class are."""

    corner: int
    score: int
    label: int


_ULTRALYTICS_ORDER = _RowOrder(corner=0, score=4, label=5)
# By the width of a row.
_ROW_ORDERS = {
    6: [
        _ULTRALYTICS_ORDER,
        _RowOrder(corner=0, score=5, label=4),  # MMDetection's older exports
        _RowOrder(corner=2, score=1, label=0),  # PaddleDetection
    ],
    7: [
        _RowOrder(corner=1, score=6, label=5),  # YOLOv7
        _RowOrder(corner=3, score=2, label=1),  # SSD
    ],
}
_BY_TASK = {"classify": Metric.TOP1, "detect": Metric.DETECTIONS}  # of Ultralytics' metadata
_FORMS = {
    Metric.TOP1: "one output with a score for each class, or with the class",
    Metric.DETECTIONS: "rows of a box, a score and a class; boxes and scores as outputs; or a head of Ultralytics'",
    Metric.MASKS: "one output with a map for each class, or with a class for each pixel",
    Metric.COSINE: "outputs of floats",
}


def _is_whole(values: Any) -> bool:
    return bool((values == np.round(values)).all())


def _is_share(values: Any) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _are_centred(boxes: Any, scores: Any) -> bool:
    """Whether boxes are a centre and a size. Read as two corners, some of those would end before they begin."""
    sure = boxes[scores >= LEAST_SCORE]
    return bool((sure[:, 2:] < sure[:, :2]).any() and (sure[:, 2:] >= 0).all())


class _Output:
    """One output, as the model gave it for the first few samples."""

    def __init__(self, name: str, arrays: Sequence[Any]) -> None:
        self.name = name
        self.arrays = arrays
        self.shape = list(arrays[0].shape)
        self.sizes = [size for size in self.shape if size != 1]
        self.is_float = arrays[0].dtype.kind == "f"
        self.values = np.concatenate([array.ravel() for array in arrays])

    def is_called(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.name, re.IGNORECASE))

    @property
    def has_rows(self) -> bool:
        """A single row does not count: it may be a classifier's six scores."""
        return len(self.shape) == 3 or (len(self.shape) == 2 and any(len(array) != 1 for array in self.arrays))


def _only(outputs: Sequence[_Output]) -> _Output | None:
    return outputs[0] if len(outputs) == 1 else None


class _Outputs:
    def __init__(self, samples: Sequence[Mapping[str, Any]], metadata: Mapping[str, Any]) -> None:
        self._all = [_Output(name, [sample[name] for sample in samples]) for name in samples[0]]
        self._floats = [output for output in self._all if output.is_float]
        self._integers = [output for output in self._all if not output.is_float]
        self._metadata = metadata

    def __str__(self) -> str:
        return ", ".join(f"{output.name} {shape_text(output.shape)}" for output in self._all)

    def top1(self) -> Reading | None:
        if scores := _only([output for output in self._floats if len(output.sizes) == 1]):
            return Reading(Metric.TOP1, Layout.CLASSES_LAST, [scores.name], classes=scores.sizes[0])
        label = _only([output for output in self._integers if not output.sizes])
        return Reading(Metric.TOP1, Layout.LABELS, [label.name]) if label else None

    def masks(self) -> Reading | None:
        output = _only([output for output in self._all if len(output.sizes) in (2, 3)])
        if output is None:
            return None
        if len(output.sizes) == 3:
            if not output.is_float:
                return None
            first, _, last = output.sizes
            layout = Layout.CLASSES_FIRST if first <= last else Layout.CLASSES_LAST
            return Reading(Metric.MASKS, layout, [output.name], classes=min(first, last))
        if _is_whole(output.values):
            return Reading(Metric.MASKS, Layout.LABELS, [output.name])
        threshold = 0.5 if _is_share(output.values) else 0
        return Reading(Metric.MASKS, Layout.FOREGROUND, [output.name], classes=2, threshold=threshold)

    def cosine(self) -> Reading | None:
        names = [output.name for output in self._floats]
        return Reading(Metric.COSINE, Layout.VALUES, names) if names else None

    def _possible_orders(self, output: _Output) -> list[_RowOrder]:
        if not output.has_rows:
            return []
        count, width = output.shape[-2:]
        # Ultralytics puts further values, such as keypoints, after the class.
        if width > 6 and "task" in self._metadata and width < count <= 1000:
            return [_ULTRALYTICS_ORDER]
        return _ROW_ORDERS.get(width, [])

    def _rows(self) -> Reading | None:
        for output in self._floats:
            for order in self._possible_orders(output):
                width = output.shape[-1]
                rows = output.values.reshape(-1, width)
                scores = rows[:, order.score]
                if _is_whole(rows[:, order.label]) and _is_share(scores.clip(0)):
                    return Reading(
                        Metric.DETECTIONS,
                        Layout.ROWS,
                        [output.name],
                        width=width,
                        columns=list(order),
                        are_centred=_are_centred(rows[:, order.corner : order.corner + 4], scores),
                    )
        return None

    def _columns(self) -> Reading | None:
        boxes = _only([output for output in self._floats if output.has_rows and output.shape[-1] == 4])
        if boxes is None:
            return None
        beside = [output for output in self._all if output.values.size * 4 == boxes.values.size]
        labels = [output for output in beside if not output.is_float or output.is_called("label|class")]
        scores = _only([output for output in beside if output not in labels and _is_share(output.values.clip(0))])
        if scores is None or len(labels) > 1:
            return None
        reading = Reading(Metric.DETECTIONS, Layout.COLUMNS, [output.name for output in (boxes, scores, *labels)])
        return reading.replace(are_centred=_are_centred(boxes.values.reshape(-1, 4), scores.values))

    def _head(self) -> Reading | None:
        output = next((output for output in self._floats if len(output.shape) == 3), None)
        if output is None:
            return None
        _, rows, columns = output.shape
        named = len(self._metadata.get("names", ()))  # 0 if the metadata does not tell the classes
        values = output.arrays[0][0]
        if 4 < rows < columns and _is_share(values[4 : 4 + (named or rows)]):
            classes = named or (rows - 4)
            return Reading(Metric.DETECTIONS, Layout.HEAD, [output.name], classes, width=rows)
        if 5 < columns < rows and _is_share(values[:, 4 : 5 + (named or columns)]):
            classes = named or (columns - 5)
            return Reading(Metric.DETECTIONS, Layout.OBJECTNESS_HEAD, [output.name], classes, width=columns)
        return None

    def detections(self) -> Reading | None:
        return self._rows() or self._columns() or self._head()

    def _by_the_labels(self, labels: Labels) -> Metric | None:
        sizes = [size for size in labels.shape if size != 1]
        if not sizes and self.top1():
            return Metric.TOP1
        if labels.shape[-1:] == [5] and self.detections():
            return Metric.DETECTIONS
        return Metric.MASKS if len(sizes) == 2 and self.masks() else None

    def _by_the_one_output(self, output: _Output) -> Metric | None:
        if output.is_called("embed|feat|descriptor|hidden|depth|disparity|flow"):
            return Metric.COSINE
        sum_to_one = all(_is_share(array) and abs(array.sum() - 1) < 1e-3 for array in output.arrays)
        if len(output.sizes) <= 1 and (sum_to_one or output.is_called("logit|prob|class|label")):
            return Metric.TOP1
        return Metric.MASKS if len(output.sizes) > 1 and output.is_called("mask|seg") else None

    def evident_metric(self, labels: Labels | None) -> Metric | None:
        if "task" in self._metadata:
            return _BY_TASK.get(self._metadata["task"])
        if labels and (metric := self._by_the_labels(labels)):
            return metric
        if self._rows() or self._columns():
            return Metric.DETECTIONS
        output = _only(self._floats or self._integers)
        return self._by_the_one_output(output) if output else None


def choose_reading(
    samples: Sequence[Mapping[str, Any]], metric: Metric | None, labels: Labels | None, metadata: Mapping[str, Any]
) -> Reading:
    """``samples`` has the outputs for each of the first few samples. ``metadata`` is Ultralytics', or empty."""
    outputs = _Outputs(samples, metadata)
    metric = metric or outputs.evident_metric(labels)
    if metric is None:
        raise FleetError(
            f"its outputs ({outputs}) do not tell how to score it. Set check.metric to one of {', '.join(Metric)}."
        )
    read: Callable[[], Reading | None] = getattr(outputs, metric)
    if reading := read():
        return reading
    raise FleetError(
        f"{metric} takes {_FORMS[metric]}, and the model gives {outputs}. "
        "Set another check.metric, or name the outputs to score in check.outputs."
    )
