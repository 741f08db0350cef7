# GNU General Public License v3.0+ (see COPYING)
"""Make a job ready for one TensorRT: refuse what it cannot do, convert, and compute the references."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._engines.command import effective_command, is_converted
from ...module_utils._engines.job import Job, Model, conversion_variant
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.installation import Installation
from .._onnx.fp16 import convert_to_fp16
from .._onnx.reference import compute_reference
from .fitting import given_shapes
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


def _conversions(model: Model, installation: Installation, sources: Sources) -> dict[str, dict[str, Any]]:
    def convert(layers: Mapping[str, str]) -> dict[str, Any]:
        external_bytes = sum(sources.path(digest).stat().st_size for digest in model.external_data.values())
        entry = sources.cache.once(
            "fp16-1",
            [model.onnx, model.external_data, layers],
            lambda: convert_to_fp16(sources.cache, sources.loadable(model), external_bytes, layers),
        )
        return {"onnx": entry["onnx"], "external_data": entry["external_data"]}

    return {
        conversion_variant(settings): convert(settings.layer_precisions)
        for settings in (model.settings, *model.fallbacks)
        if is_converted(settings, installation.builder, installation.version)
    }


def _reference(model: Model, sources: Sources) -> dict[str, Any]:
    check = model.check
    if not check.finite:
        return {}
    given = sources.path(check.inputs) if check.inputs else None
    optimum = [{name: ends["opt"] for name, ends in profile.items()} for profile in model.settings.profiles[:1]]
    entry = sources.cache.once(
        "reference-1",
        [model.onnx, model.external_data, optimum, check.inputs, check.seed, check.outputs],
        lambda: compute_reference(sources.cache, model, sources.loadable(model), given),
    )
    return {**{name: value for name, value in entry.items() if name != "files"}, **given_shapes(model, sources)}


def prepare(declaration: Declaration, job: Job, installation: Installation) -> Shipment:
    require_buildable(job, installation)
    sources, models = declaration.sources, []
    runs = job.options.verify and installation.builder == "trtexec"
    for model in job.models:
        try:
            converted = _conversions(model, installation, sources)
            models.append(model.replace(converted=converted, reference=_reference(model, sources) if runs else {}))
        except FleetError as error:
            raise FleetError(f"{model.name}: {error.message}", error.cause) from None
    sent = {digest for model in models for digest in model.files() if not (model.url and digest == model.onnx)}
    return Shipment(job.replace(models=models), {digest: sources.path(digest) for digest in sorted(sent)})
