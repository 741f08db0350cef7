# GNU General Public License v3.0+ (see COPYING)
"""What takes onnxruntime to know of a model, computed once. The libraries are imported only when the cache lacks it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import R
from ...module_utils._contract.order import Check, Model
from ...module_utils._contract.reference import Reference
from ...module_utils._errors import Cause, FleetError
from .._declaration.fitting import is_comparable, require_short_layers, shapes_of_check_inputs
from .._declaration.sources import Sources
from .._onnx.findings import Converted, ErrorLimits, Overflow, Probe
from .._waiting import telling

# The trials' relative noise: 16 times the most that FP16 rounds off, since TensorRT also sums in FP16.
_AMPLITUDE = 2.0**-7
_BF16_FACTOR = 8  # it has three bits fewer
_INT8_FACTOR = 16
_MAX_AMPLITUDE = 0.25
# In FP16, a sigmoid or a softmax may give 0 for anything below the inverse of its largest value.
_FP16_FLOOR = 2e-5
_FP32_FLOOR = 1e-7
_PACKED = "it is in a packed or quantized format, or an input is"

Note = Callable[[str], None]


def error_limits(model: Model) -> ErrorLimits:
    """Limits that are wide enough for the coarsest precision that may be built."""
    # What the controller quantizes has a reference of its own.
    precisions = {
        settings.precision for settings in model.variants() if model.quantized or not model.takes_int8(settings)
    }
    limit = model.check.max_relative_error
    amplitude = _AMPLITUDE * max(1, limit / Check.max_relative_error)
    if "int8" in precisions or model.quantized:
        amplitude *= _INT8_FACTOR
    elif "bf16" in (*precisions, *model.rare_types):
        amplitude *= _BF16_FACTOR
    floor = _FP32_FLOOR if precisions == {"fp32"} else _FP16_FLOOR
    return ErrorLimits(limit, min(amplitude, _MAX_AMPLITUDE), floor)


class Computations:
    def __init__(self, model: Model, sources: Sources) -> None:
        self._model = model
        self._sources = sources
        self._names = [tensor.name for tensor in model.outputs]
        self._is_plain = is_comparable(model.settings, model.inputs)

    @property
    def _compared(self) -> list[str]:
        if not self._is_plain:
            return []
        check = self._model.check
        return check.outputs if check.is_declared else self._names

    def _files(self, inputs: str | None) -> tuple[Path, Path | None]:
        """The paths of the ONNX and of the inputs. Raises if they are no longer what the run has pinned."""
        return self._sources.loadable(self._model), self._sources.path(inputs) if inputs else None

    def _once(self, kind: str, phase: str, inputs: Any, compute: Callable[[Note], R], result: type[R]) -> R:
        model = self._model

        def while_pinned() -> R:
            with telling(self._sources.tell, model.name, f"on the controller, {phase}") as note:
                computed = compute(note)
            # What was computed from another file must not be kept under this digest.
            self._sources.require_unchanged(model.onnx, *model.external_data.values())
            return computed

        optimum = []
        if model.settings.profiles:
            optimum.append({name: ends["opt"] for name, ends in model.settings.profiles[0].items()})
        run = [model.onnx, model.external_data, optimum, model.check.inputs, model.check.seed]
        return self._sources.cache.once(kind, [run, inputs], while_pinned, result.from_json)

    @functools.cached_property
    def _probe(self) -> Probe:
        model = self._model
        floor = error_limits(model).floor

        def compute(note: Note) -> Probe:
            from .._onnx.probing import probe

            return probe(self._sources.cache, model, *self._files(model.check.inputs), self._compared, floor)

        if not self._compared:
            return Probe(None, {})
        return self._once("probe-2", "trying inputs", [self._compared, floor], compute, Probe)

    @property
    def _inputs(self) -> str | None:
        """The digest of the .npz on which all is computed. None stands for seeded noise."""
        return self._model.check.inputs or self._probe.inputs

    def _doubts(self) -> dict[str, str]:
        """By output, why its reference proves nothing."""
        if self._model.check.inputs:
            cure = "on check.inputs. Give others, on which the model says something"
        else:
            cure = "on every input that was tried. Give check.inputs, on which the model says something"
        return {name: f"{why} {cure}" for name, why in self._probe.silent.items()}

    def require_telling_reference(self) -> None:
        """Raises if a declared check would prove nothing. On check.inputs, one output that says something is enough."""
        check = self._model.check
        doubts = self._doubts()
        if not (check.compare and doubts):
            return
        if check.inputs and doubts.keys() != set(check.outputs):
            return
        name, why = next(iter(doubts.items()))
        raise FleetError(
            f"output {name} cannot be checked: {why}. Or leave it out of check.outputs.", Cause.DECLARATION
        )

    def reference(self) -> Reference:
        model = self._model
        doubts = self._doubts()

        def compute(note: Note) -> Reference:
            from .._onnx.reference import compute_reference

            files = self._files(self._inputs)
            return compute_reference(self._sources.cache, model, *files, self._compared, error_limits(model), note)

        inputs = [self._inputs, self._compared, model.check.compare, error_limits(model)]
        reference = self._once("reference-5", "computing the reference", inputs, compute, Reference)
        profile, shapes = shapes_of_check_inputs(model, self._sources)
        outputs = {
            name: expected.replace(doubt=doubts.get(name, expected.doubt))
            for name, expected in reference.outputs.items()
        }
        reference = reference.replace(profile=profile, shapes=shapes, outputs=outputs)
        if self._is_plain:
            return reference
        return reference.replace(not_compared=dict.fromkeys(self._names, _PACKED))

    def overflow(self) -> Overflow:
        def compute(note: Note) -> Overflow:
            from .._onnx.overflow import find_overflow

            return find_overflow(self._sources.cache, self._model, *self._files(self._inputs))

        phase = "looking for layers that FP16 cannot represent"
        overflow = self._once("overflow-3", phase, [self._inputs], compute, Overflow)
        if any(settings.fp32_on_overflow for settings in self._model.variants()):
            if overflow.error:
                raise FleetError(
                    f"layer_precisions: auto needs onnxruntime to run the model, and it cannot: {overflow.error}. "
                    "Name the layers instead.",
                    Cause.DECLARATION,
                )
            require_short_layers(overflow.layers)
        return overflow

    def conversion(self, reference: Reference, layers: Mapping[str, str]) -> Converted:
        def compute(note: Note) -> Converted:
            from .._onnx.conversion import convert

            model = self._model.replace(reference=reference)
            return convert(self._sources.cache, model, *self._files(self._inputs), layers)

        inputs = [layers, reference.to_json(), self._model.check.max_relative_error]
        return self._once("fp16-3", "converting to FP16", inputs, compute, Converted)
