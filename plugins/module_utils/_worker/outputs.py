# GNU General Public License v3.0+ (see COPYING)
"""What the judgement of an engine's outputs means: a failure, a warning, or a line in the facts."""

from __future__ import annotations

from typing import Any, Mapping

from .._engines.job import Model
from .._gate.judgement import judge, tell_wrong_answers
from .._gate.tensors import Tensor
from .._tensorrt.settings import BuildSettings
from .builder import BuildFailure
from .workshop import Workshop


def check_outputs(
    model: Model, settings: BuildSettings, outputs: Mapping[str, Tensor | None], shop: Workshop, hint: str
) -> dict[str, Any]:
    """The facts' ``check``. Raises BuildFailure with every output that is wrong."""
    check, names = model.check, [tensor["name"] for tensor in model.outputs]
    if not check.finite:
        return {"finite": None, "relative_errors": {}, "not_checked": dict.fromkeys(names, "check is false")}
    found = judge(names, outputs, model.reference, check.max_relative_error, shop.stored)
    told = tell_wrong_answers([*found.broken, *found.wrong], model.overflowing_in(settings)) + hint
    if found.broken or (found.wrong and check.compare):
        raise BuildFailure(f"The engine {told}", "check_failed")
    warnings = [f"the engine {told} It went live because check is unset."] if found.wrong else []
    warnings += [
        f"output {name} was not checked: {why}" for name, why in found.not_checked.items() if name in check.outputs
    ]
    return {
        "finite": all(outputs.values()) or None,
        "relative_errors": found.relative_errors,
        "not_checked": found.not_checked,
        "warnings": warnings,
    }
