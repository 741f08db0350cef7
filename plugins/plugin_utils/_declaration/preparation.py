# GNU General Public License v3.0+ (see COPYING)
"""Make a job ready for one TensorRT: refuse what it cannot do, convert, and compute the references."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._engines.command import effective_command, is_converted
from ...module_utils._engines.job import Job, Model, conversion_variant
from ...module_utils._errors import FleetError
from ...module_utils._gate.judgement import tell_wrong_answers
from ...module_utils._gate.reference import Reference
from ...module_utils._tensorrt.installation import Installation
from ...module_utils._tensorrt.settings import BuildSettings
from .computing import Computations
from .host import Declaration
from .sources import Sources
from .values import Mistakes


class Shipment(NamedTuple):
    job: Job
    files: dict[str, Path]

    def bytes_lacking(self, held: Mapping[str, int]) -> int:
        return sum(max(0, path.stat().st_size - held.get(digest, 0)) for digest, path in self.files.items())


def require_dla(job: Job, board: Mapping[str, Any]) -> None:
    mistakes, cores = Mistakes(), board["dla_cores"] if board["is_jetson"] else 0
    for model in job.models:
        for core in {settings.dla_core for settings in (model.settings, *model.fallbacks)} - {None}:
            if cores is not None and core is not None and core >= cores:
                mistakes.add(
                    model.name,
                    f"dla_core is {core}, but {board['module'] or 'this host'} has {cores or 'no'} DLA cores. "
                    "Set dla_core: false for such boards, in trt_engines_overrides.",
                )
    mistakes.raise_any()


def require_buildable(job: Job, installation: Installation) -> list[str]:
    """Returns warnings for the hints that this TensorRT lacks."""
    mistakes, warnings = Mistakes(), []
    rtx_verifies = installation.builder == "rtx" and job.options.verify
    if rtx_verifies and job.models and not installation.gpu:
        raise FleetError(
            "There is no GPU here to run an engine on, and none goes live unproven. "
            "To build all the same, set trt_engines_verify: false.",
            "gpu_unavailable",
        )
    for model in job.models:
        for settings in (model.settings, *model.fallbacks):
            with mistakes.at(model.name):
                found = effective_command(model, settings, installation.builder, installation.version).warnings
                warnings += [f"{model.name}: {warning}" for warning in found if settings is model.settings]
        if rtx_verifies and (model.check.compare or model.check.max_latency_ms):
            mistakes.add(
                model.name, "the rtx builder loads an engine but runs no check. Set check: false for this host."
            )
    if mistakes.found:
        raise FleetError("\n".join(dict.fromkeys(mistakes.found)), "bad_option")
    return warnings


def _conversion(
    model: Model, settings: BuildSettings, computations: Computations, *, is_proven: bool
) -> dict[str, Any]:
    """One that is known to be wrong travels only if the device will find that too, and has something else to build."""
    entry, warnings = computations.conversion(model.reference, settings.layer_precisions), []
    if entry["broken"] or entry["wrong"]:
        told = tell_wrong_answers([*entry["broken"], *entry["wrong"]], model.overflowing_in(settings))
        blocks = (model.check.finite and entry["broken"]) or (model.check.compare and entry["wrong"])
        if blocks and not (is_proven and model.fallbacks):
            raise FleetError(f"converted to FP16, the model {told}", "check_failed")
        warnings += [] if is_proven else [f"converted to FP16, the model {told}"]
    elif not model.reference.sizes and entry["onnx"] != model.onnx:
        warnings.append("its FP16 conversion was not run against the original, since onnxruntime cannot run that")
    return {"onnx": entry["onnx"], "external_data": entry["external_data"], "warnings": warnings}


def _prepare_model(model: Model, sources: Sources, installation: Installation, *, verify: bool) -> Model:
    computations, target = Computations(model, sources), (installation.builder, installation.version)
    is_proven = verify and installation.builder == "trtexec" and model.check.finite
    is_judged = is_proven or any(is_converted(each, *target) for each in model.variants())
    if is_judged:
        model = model.replace(reference=computations.reference())
    if any(each.fp32_on_overflow or (each.uses_fp16 and is_judged) for each in model.variants()):
        layers, renamed = computations.overflow()
        needs_names = any(each.fp32_on_overflow and not is_converted(each, *target) for each in model.variants())
        model = model.replace(overflowing=layers, renamed_onnx=renamed if needs_names else None)
    converted = {
        conversion_variant(each): _conversion(model, each, computations, is_proven=is_proven)
        for each in model.variants()
        if is_converted(each, *target)
    }
    return model.replace(converted=converted, reference=model.reference if is_proven else Reference())


def prepare(declaration: Declaration, job: Job, installation: Installation) -> Shipment:
    require_buildable(job, installation)
    sources, models = declaration.sources, []
    for model in job.models:
        try:
            models.append(_prepare_model(model, sources, installation, verify=job.options.verify))
        except FleetError as error:
            raise FleetError(f"{model.name}: {error.message}", error.cause) from None
    sent = {digest for model in models for digest in model.files() if not (model.url and digest == model.onnx)}
    return Shipment(job.replace(models=models), {digest: sources.path(digest) for digest in sorted(sent)})
