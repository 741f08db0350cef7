# GNU General Public License v3.0+ (see COPYING)
"""The effective command of a build, whatever paths it runs with."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._system.digests import digest_value
from .._tensorrt.arguments import BuildCommand, BuildFiles
from .._tensorrt.installation import version_tuple
from .._tensorrt.rtx_options import rtx_warnings
from .._tensorrt.settings import BuildSettings, needs_fp16_model
from .job import Model


class EffectiveCommand(NamedTuple):
    content: Any
    warnings: list[str]

    @property
    def signature(self) -> str:
        return digest_value(self.content)


def is_converted(settings: BuildSettings, builder: str, version: str) -> bool:
    return needs_fp16_model(settings, builder, version_tuple(version))


def effective_command(model: Model, settings: BuildSettings, builder: str, version: str) -> EffectiveCommand:
    """Raises FleetError for what this TensorRT cannot do."""
    explicit = settings.replace(optimization_level=settings.level)
    arguments: Any
    if builder == "rtx":
        arguments = explicit.to_json()
        warnings = rtx_warnings(settings, calibration_cache=bool(model.calibration_cache))
    else:
        files = BuildFiles("", "", model.calibration_cache, [digest for _, digest in model.plugins])
        arguments = BuildCommand(explicit, version, files, model.traits).arguments
        warnings = BuildCommand(settings, version, files, model.traits).warnings
    conversion = [settings.layer_precisions] if is_converted(settings, builder, version) else []
    content = [builder, version, model.onnx, model.external_data, model.device_plugins, conversion, arguments]
    return EffectiveCommand(content, warnings)
