# GNU General Public License v3.0+ (see COPYING)
"""Run an ONNX on packed samples, as few at a time as it takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...module_utils._contract.accuracy import Layout, Metric, Reading
from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from ...module_utils._proof.answers import read_answer
from ...module_utils._proof.tensors import CODES, item_bytes
from ...module_utils._proof.values import Values
from .._onnx.runtime import Arrays, CannotRun, Session
from .findings import Packed

_BATCH_BYTES = 64 << 20  # of the inputs and outputs of one call on a device


def _answer(outputs: Sequence[Any], reading: Reading) -> Values:
    if reading.metric == Metric.MASKS and reading.layout in (Layout.CLASSES_FIRST, Layout.CLASSES_LAST):
        # numpy finds the same classes, with no loop over the pixels in Python.
        axis = 0 if reading.layout == Layout.CLASSES_FIRST else -1
        return list(outputs[0].squeeze().argmax(axis).ravel().tolist())
    return read_answer([output.ravel().tolist() for output in outputs], reading)


class SampleRuns:
    def __init__(self, model: Model, packed: Packed, stored: Callable[[str], Path]) -> None:
        self._inputs = model.inputs
        self._stored = stored
        self.packed = packed

    def _call(self, first: int, batch: int) -> Arrays:
        """The inputs of one call, from the sample ``first`` on. The last sample fills what is left of a batch."""
        last = len(self.packed.names) - 1
        feeds = {}
        for tensor in self._inputs:
            path = self._stored(self.packed.inputs[tensor.name])
            size = math.prod(self.packed.shapes[tensor.name])
            offsets = [min(index, last) * size * item_bytes(tensor.type) for index in range(first, first + batch)]
            values = [np.fromfile(path, "<" + CODES[tensor.type], size, offset=offset) for offset in offsets]
            feeds[tensor.name] = np.concatenate(values).reshape(self.packed.call_shapes(batch)[tensor.name])
        return feeds

    def feeds(self) -> Iterator[Arrays]:
        batch = self.packed.least_batch
        return (self._call(first, batch) for first in range(0, len(self.packed.names), batch))

    def outputs(self, session: Session, names: Sequence[str]) -> Iterator[Arrays]:
        """The outputs for each sample, and for the repeats that fill the last batch."""
        batch = self.packed.least_batch
        for feeds in self.feeds():
            results = session.run(feeds)
            if batch == 1:
                yield {name: results[name] for name in names}
                continue
            if mixed := [name for name in names if results[name].shape[:1] != (batch,)]:
                raise FleetError(f"output {mixed[0]} mixes the {batch} samples of a call. Allow a batch of 1.")
            for index in range(batch):
                yield {name: results[name][index : index + 1] for name in names}

    def answers(self, session: Session, reading: Reading, note: Callable[[str], None]) -> Iterator[Values]:
        names = self.packed.names
        for index, (name, outputs) in enumerate(zip(names, self.outputs(session, reading.outputs), strict=False)):
            note(f"{index} of {len(names)} samples")
            if any(np.isnan(output).any() for output in outputs.values()):
                raise FleetError(f"the model gives NaN for {name}. Check how the samples are scaled.")
            yield _answer(list(outputs.values()), reading)

    def device_batch(self, session: Session, reading: Reading) -> int:
        """The most samples for one call of an engine, if each output keeps them apart along its first axis."""
        least, most = self.packed.batches or [1, 1]
        if least == most:
            return least
        feeds = self._call(0, least)
        results = session.run(feeds)
        try:
            with_one_more = session.run(self._call(0, least + 1))
        except CannotRun:  # the exporter has fixed the batch somewhere inside
            return least
        is_list_of_rows = reading.metric == Metric.DETECTIONS and results[reading.outputs[0]].ndim < 3
        if is_list_of_rows:
            return least
        for name in reading.outputs:
            rest = results[name].shape[1:]
            if results[name].shape != (least, *rest) or with_one_more[name].shape != (least + 1, *rest):
                return least
        sample_bytes = sum(np.asarray(array).nbytes for array in (*feeds.values(), *results.values())) // least
        return max(least, min(most, len(self.packed.names), _BATCH_BYTES // sample_bytes))
