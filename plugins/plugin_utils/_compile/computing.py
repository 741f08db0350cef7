# GNU General Public License v3.0+ (see COPYING)
"""What takes onnxruntime to know of a model, computed once. The libraries are imported only when the cache lacks it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import R
from ...module_utils._contract.order import Check, Model
from ...module_utils._contract.reference import Reference
from ...module_utils._errors import Cause, FleetError
from .._declaration.fitting import given_shapes, is_comparable, require_short_layers
from .._declaration.sources import Sources
from .._onnx.findings import Converted, Overflow

# The trials' relative noise: 16 times the most that FP16 rounds off, since TensorRT also sums in FP16.
_AMPLITUDE = 2.0**-7
_INT8_FACTOR = 16
_MAX_AMPLITUDE = 0.25
# In FP16, a sigmoid or a softmax may give 0 for anything below the inverse of its largest value.
_FP16_FLOOR, _FP32_FLOOR = 2e-5, 1e-7
_PACKED = "it is in a packed or quantized format, or an input is"


def leeway(model: Model) -> tuple[float, float, float]:
    """The limit, the amplitude and the floor, wide enough for the coarsest precision that may be built."""
    limit, precisions = model.check.max_relative_error, {each.precision for each in model.variants()}
    amplitude = _AMPLITUDE * max(1, limit / Check.max_relative_error)
    amplitude *= _INT8_FACTOR if "int8" in precisions or model.quantized else 1
    return limit, min(amplitude, _MAX_AMPLITUDE), _FP32_FLOOR if precisions == {"fp32"} else _FP16_FLOOR


class Computations:
    def __init__(self, model: Model, sources: Sources) -> None:
        self._model, self._sources = model, sources

    @property
    def _files(self) -> tuple[Path, Path | None]:
        """Raises if they are no longer what the run has pinned."""
        given = self._model.check.inputs
        return self._sources.loadable(self._model), self._sources.path(given) if given else None

    def _once(self, kind: str, inputs: Any, compute: Callable[[], R], result: type[R]) -> R:
        def while_pinned() -> R:
            found = compute()
            self._sources.loadable(model)  # what was computed from another file must not be kept under this digest
            return found

        model = self._model
        optimum = [{name: ends["opt"] for name, ends in profile.items()} for profile in model.settings.profiles[:1]]
        run = [model.onnx, model.external_data, optimum, model.check.inputs, model.check.seed]
        return self._sources.cache.once(kind, [run, inputs], while_pinned, result.from_json)

    def reference(self) -> Reference:
        """Without a check, every output is compared, and a difference is only told."""
        model, check = self._model, self._model.check
        names = [each.name for each in model.outputs]
        is_plain = is_comparable(model.settings, model.inputs)
        compared = (check.outputs if check.is_declared else names) if is_plain else []

        def compute() -> Reference:
            from .._onnx.reference import compute_reference

            return compute_reference(self._sources.cache, model, *self._files, compared, leeway(model))

        found = self._once("reference-3", [compared, check.compare, leeway(model)], compute, Reference)
        profile, shapes = given_shapes(model, self._sources)
        found = found.replace(profile=profile, shapes=shapes)
        return found if is_plain else found.replace(not_compared=dict.fromkeys(names, _PACKED))

    def overflow(self) -> Overflow:
        def compute() -> Overflow:
            from .._onnx.overflow import find_overflow

            return find_overflow(self._sources.cache, self._model, *self._files)

        found = self._once("overflow-2", [], compute, Overflow)
        if any(each.fp32_on_overflow for each in self._model.variants()):
            if found.error:
                raise FleetError(
                    f"layer_precisions: auto needs onnxruntime to run the model, and it cannot: {found.error}. "
                    "Name the layers instead.",
                    Cause.DECLARATION,
                )
            require_short_layers(found.layers)
        return found

    def conversion(self, reference: Reference, layers: Mapping[str, str]) -> Converted:
        def compute() -> Converted:
            from .._onnx.conversion import convert

            return convert(self._sources.cache, self._model.replace(reference=reference), *self._files, layers)

        inputs = [layers, reference.to_json(), self._model.check.max_relative_error]
        return self._once("fp16-3", inputs, compute, Converted)
