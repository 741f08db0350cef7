# GNU General Public License v3.0+ (see COPYING)
"""Which build settings TensorRT-RTX can follow."""

from __future__ import annotations

from .._errors import FleetError
from .arguments import conversion_covers
from .settings import BuildSettings

COMPUTE_CAPABILITIES = ("7.5", "8.0", "8.6", "8.9", "12.0", "12.1", "current")
_REFUSED = ("dla_core", "input_formats", "output_formats", "extra_args")
_HINTS = ("allow_fp16", "tactic_sources", "memory_pools_mib")


def rtx_warnings(settings: BuildSettings, *, calibration_cache: bool) -> list[str]:
    """The hints that are left out. What would change the engine's behaviour is refused."""
    declared = settings.to_json()
    refused = [option for option in _REFUSED if option in declared]
    if settings.layer_precisions and not (conversion_covers(settings) or settings.fp32_on_overflow):
        refused.append("layer_precisions")
    if calibration_cache and settings.precision == "int8":
        refused.append("calibration_cache")
    if settings.sparsity == "force":
        refused.append("sparsity: force")
    if refused:
        raise FleetError(
            f"TensorRT-RTX cannot follow {', '.join(refused)}. Take that out for this host with trt_engines_overrides.",
            "bad_option",
        )
    return [f"{option} is left out: the rtx builder does not have it" for option in _HINTS if option in declared]
