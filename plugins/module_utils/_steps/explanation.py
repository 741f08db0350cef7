# GNU General Public License v3.0+ (see COPYING)
"""Tell the operator why no engine came of a model."""

from __future__ import annotations

from typing import Sequence

from .._contract.order import Model
from .._engines.attempt import BuildAttempt
from .._errors import Cause, FleetError

_RESET_ADVICE = (
    "The build reset the board, and that command will not be tried here again unless you pass "
    "-e trt_engines_retry=true. collect_diagnostics gathers the evidence."
)


def _suggestion(model: Model, causes: Sequence[Cause]) -> str:
    has_fp32 = any(settings.precision == "fp32" for settings in (model.settings, *model.fallbacks))
    if has_fp32 or model.settings.precision == "model":
        return ""
    if Cause.HARD_RESET in causes:
        return "If FP32 will do, add fallbacks: [{precision: fp32, optimization_level: 0}] to the model."
    if {Cause.KTM_ASSERTION, Cause.CHECK_FAILED} & set(causes):
        return "If FP32 will do, add fallbacks: [{precision: fp32}] to the model."
    return ""


def explain_failure(model: Model, attempts: Sequence[BuildAttempt], causes: Sequence[Cause]) -> FleetError:
    last = next((attempt for attempt in reversed(attempts) if attempt.cause == causes[-1]), None)
    if Cause.HARD_RESET in causes:  # a reset is the news, even if the steps that followed it failed otherwise
        cause = Cause.HARD_RESET
        advice: str | None = _RESET_ADVICE
    else:
        cause = causes[-1]
        advice = last.advice if last else None

    steps = "; then ".join(attempt.tell() for attempt in attempts) or "its command has reset the board before"
    sentences = [f"{model.name}: {steps}.", advice, _suggestion(model, causes)]
    lines = [" ".join(filter(None, sentences))]
    if last:
        lines += last.errors
    return FleetError("\n".join(lines), cause)
