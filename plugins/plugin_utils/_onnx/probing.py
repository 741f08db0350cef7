# GNU General Public License v3.0+ (see COPYING)
"""Find inputs on which a model says something. To agree with NaN or with a constant proves nothing of an engine."""

from __future__ import annotations

import contextlib
import io
import itertools
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._proof.tensors import FLOATS
from .._cache import Cache
from .findings import Probe
from .flow import Flow, Trait
from .network import Network
from .overflow import beyond_fp16
from .runtime import Arrays, CannotRun, Session, check_feeds, is_numbers

_FEW_LABELS = 64  # so few may well be all the same
_NOT_A_NUMBER = "onnxruntime gives NaN or infinity"
_CONSTANT = "onnxruntime gives a constant"


class _Variation(NamedTuple):
    low: int  # of the floats
    high: int
    masks: str  # ones, zeros or mixed

    @property
    def is_loud(self) -> bool:
        """Whether its values could overflow a model that is not made for them."""
        return self.high > 1

    def values_for(self, tensor: TensorSpec, seeded: Any, *, is_second: bool) -> Any:
        if tensor.shape_tensor or tensor.choices or tensor.type == "uint8":
            return seeded
        if tensor.type in FLOATS:
            return np.asarray(seeded * (self.high - self.low) + self.low, seeded.dtype)
        if self.masks == "mixed":
            mask = np.random.default_rng(0).random(seeded.shape) < 0.5
            return np.asarray(~mask if is_second else mask, seeded.dtype)
        return seeded if self.masks == "ones" else np.zeros_like(seeded)


_MASKS = ("ones", "zeros", "mixed")
_SPANS = ((0, 1), (-1, 1), (-8, 8), (0, 256))
_VARIATIONS = [_Variation(*span, masks) for span, masks in itertools.product(_SPANS, _MASKS)]


class _Listener:
    """Runs the model, and tells which outputs are silent: NaN, or a constant."""

    def __init__(self, network: Network, model: Model, compared: Sequence[str], floor: float) -> None:
        self._network = network
        self._flow = Flow(network, model.inputs)
        self._session = Session(network.model, network.folder)
        self._floor = floor
        self.outputs = [
            name for name in compared if self._flow.has(name, Trait.DATA) and not self._flow.has(name, Trait.RANDOM)
        ]

    def _is_constant(self, values: Any, second: Any) -> bool:
        finite = values[np.isfinite(values)]
        if values.dtype.kind != "f":
            are_all_the_same = (finite == finite[0]).all()
            return bool(are_all_the_same and (finite.size > _FEW_LABELS or finite[0] == 0))
        spread = np.ptp(finite) if finite.size > 1 else abs(finite[0])
        has_not_moved = second is not None and np.array_equal(values, second, equal_nan=True)
        return bool(spread <= self._floor or has_not_moved)

    def _why_silent(self, name: str, values: Any, second: Any) -> str | None:
        if not is_numbers(values) or not values.size:
            return None
        if not np.isfinite(values).any() or np.isnan(values).mean() > 0.5:
            return _NOT_A_NUMBER
        if self._flow.orderers[name]:  # a list of one class has one label. Its rows tell whether it found anything
            return None
        return _CONSTANT if self._is_constant(values, second) else None

    def silent(self, feeds: Arrays, others: Arrays | None = None) -> dict[str, str]:
        """``others`` are of the same kind as ``feeds``, and show whether an output follows its inputs at all."""
        results = self._session.run(feeds)
        seconds = self._session.run(others) if others and not _are_equal(feeds, others) else {}
        reasons = {name: self._why_silent(name, results[name], seconds.get(name)) for name in self.outputs}
        return {name: why for name, why in reasons.items() if why}

    def beyond_fp16(self, feeds: Arrays) -> set[str]:
        return set(beyond_fp16(self._network, self._flow, feeds))


def _are_equal(feeds: Arrays, others: Arrays) -> bool:
    return all(np.array_equal(array, others[name]) for name, array in feeds.items())


class _Try(NamedTuple):
    variation: _Variation
    feeds: Arrays
    others: Arrays  # the same variation of another seed's values


def _varied(model: Model) -> Iterator[_Try]:
    """A variation that changes nothing for this model is left out."""
    first = check_feeds(model, None)
    second = check_feeds(model.replace(check=model.check.replace(seed=model.check.seed + 1)), None)
    tried: list[Arrays] = []
    for variation in _VARIATIONS:
        feeds = {
            tensor.name: variation.values_for(tensor, first[tensor.name], is_second=False) for tensor in model.inputs
        }
        if any(_are_equal(feeds, earlier) for earlier in tried):
            continue
        tried.append(feeds)
        others = {
            tensor.name: variation.values_for(tensor, second[tensor.name], is_second=True) for tensor in model.inputs
        }
        yield _Try(variation, feeds, others)


def _store(cache: Cache, feeds: Arrays) -> str:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:  # as numpy.savez, which cannot take an input that is named `file`
        for name, array in feeds.items():
            with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return cache.add_bytes([archive.getvalue()])


def _search(cache: Cache, model: Model, listener: _Listener) -> Probe:
    """Once a model has said something, louder inputs count only if they overflow no further layer."""
    tries = _varied(model)
    _, seeded, others = next(tries)
    best = seeded
    silent = listener.silent(seeded, others)
    for variation, feeds, others in tries:
        if not silent:
            break
        has_spoken = len(silent) < len(listener.outputs)
        with contextlib.suppress(CannotRun):  # such as a length of zero
            still_silent = listener.silent(feeds, others)
            if len(still_silent) >= len(silent):
                continue
            if variation.is_loud and has_spoken and listener.beyond_fp16(feeds) - listener.beyond_fp16(best):
                continue
            best = feeds
            silent = still_silent
    return Probe(None if best is seeded else _store(cache, best), silent)


def probe(
    cache: Cache, model: Model, source: Path, inputs_file: Path | None, compared: Sequence[str], floor: float
) -> Probe:
    """A difference below ``floor`` is ignored. If onnxruntime cannot run the model, the reference reports that."""
    try:
        listener = _Listener(Network(source), model, compared, floor)
        with np.errstate(all="ignore"):
            if inputs_file:
                return Probe(None, listener.silent(check_feeds(model, inputs_file)))
            return _search(cache, model, listener)
    except CannotRun:
        return Probe(None, {})
