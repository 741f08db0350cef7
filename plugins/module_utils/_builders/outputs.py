# GNU General Public License v3.0+ (see COPYING)
"""What the judgement of an engine's outputs means: a failure, a warning, or a line in the facts."""

from __future__ import annotations

from typing import Mapping

from .._contract.engine import CheckResult
from .._contract.order import Model
from .._contract.settings import BuildSettings
from .._errors import Cause
from .._proof.judgement import judge, tell_wrong_answers
from .._proof.tensors import Tensor
from .builder import BuildFailure
from .work_directory import WorkDirectory


def check_outputs(
    model: Model, settings: BuildSettings, outputs: Mapping[str, Tensor | None], work: WorkDirectory, hint: str
) -> CheckResult:
    """Raises BuildFailure with every output that is wrong."""
    check, names = model.check, [tensor.name for tensor in model.outputs]
    if not check.finite:
        return CheckResult(None, {}, dict.fromkeys(names, "check is false"))
    found = judge(names, outputs, model.reference, check.max_relative_error, work.stored)
    if found.broken or found.wrong:
        told = tell_wrong_answers([*found.broken, *found.wrong], model.overflowing_in(settings))
        raise BuildFailure(f"The engine {told}{hint}", Cause.CHECK_FAILED)
    warnings = [
        f"output {name} was not checked: {why}" for name, why in found.not_checked.items() if name in check.outputs
    ]
    return CheckResult(all(outputs.values()) or None, found.relative_errors, found.not_checked, warnings)
