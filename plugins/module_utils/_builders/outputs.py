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
    check = model.check
    names = [tensor.name for tensor in model.outputs]
    if not check.finite:
        return CheckResult(None, {}, dict.fromkeys(names, "check is false"))
    judgement = judge(names, outputs, model.reference, check.max_relative_error, work.stored)
    if problems := judgement.broken + judgement.wrong:
        complaint = tell_wrong_answers(problems, model.overflowing_in(settings))
        raise BuildFailure(f"The engine {complaint}{hint}", Cause.CHECK_FAILED)
    warnings = [
        f"output {name} was not checked: {why}" for name, why in judgement.not_checked.items() if name in check.outputs
    ]
    # Of an output that trtexec did not export, it is not known whether it is finite.
    finite = True if all(outputs.values()) else None
    return CheckResult(finite, judgement.relative_errors, judgement.not_checked, warnings)
