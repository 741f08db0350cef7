# GNU General Public License v3.0+ (see COPYING)
"""What takes onnxruntime to know of a model, computed once. The libraries are imported only when the cache lacks it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.job import Check, Model
from ...module_utils._contract.reference import Reference
from ...module_utils._errors import Cause, FleetError
from .._libraries import require
from .fitting import given_shapes, is_comparable, require_short_layers
from .sources import Sources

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

    def _once(self, kind: str, inputs: Any, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        def with_libraries() -> dict[str, Any]:
            for library in ("numpy", "onnx", "onnxruntime"):
                require(library)
            entry = compute()
            self._sources.loadable(model)  # what was computed from another file must not be kept under this digest
            return entry

        model = self._model
        optimum = [{name: ends["opt"] for name, ends in profile.items()} for profile in model.settings.profiles[:1]]
        run = [model.onnx, model.external_data, optimum, model.check.inputs, model.check.seed]
        return self._sources.cache.once(kind, [run, inputs], with_libraries)

    def reference(self) -> Reference:
        """Without a check, every output is compared, and a difference is only told."""
        model, check = self._model, self._model.check
        names = [each.name for each in model.outputs]
        is_plain = is_comparable(model.settings, model.inputs)
        compared = (check.outputs if check.is_declared else names) if is_plain else []

        def compute() -> dict[str, Any]:
            from .._onnx.reference import compute_reference

            found = compute_reference(self._sources.cache, model, *self._files, compared, leeway(model))
            return {"reference": found.to_json(), "files": sorted(found.files())}

        entry = self._once("reference-2", [compared, check.compare, leeway(model)], compute)
        found = Reference.from_json({**entry["reference"], **given_shapes(model, self._sources)})
        return found if is_plain else found.replace(not_compared=dict.fromkeys(names, _PACKED))

    def overflow(self) -> tuple[list[str], str | None]:
        """The layers that overflow FP16 and, if trtexec needs it for layer_precisions: auto, the renamed ONNX."""

        def compute() -> dict[str, Any]:
            from .._onnx.overflow import find_overflow

            return find_overflow(self._sources.cache, self._model, *self._files)

        entry = self._once("overflow-1", [], compute)
        if not any(each.fp32_on_overflow for each in self._model.variants()):
            return entry["layers"], None
        if "error" in entry:
            raise FleetError(
                f"layer_precisions: auto needs onnxruntime to run the model, and it cannot: {entry['error']}. "
                "Name the layers instead.",
                Cause.DECLARATION,
            )
        require_short_layers(entry["layers"])
        return entry["layers"], next(iter(entry["files"]), None)

    def conversion(self, reference: Reference, layers: Mapping[str, str]) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            from .._onnx.conversion import convert

            return convert(self._sources.cache, self._model.replace(reference=reference), *self._files, layers)

        return self._once("fp16-2", [layers, reference.to_json(), self._model.check.max_relative_error], compute)
