# GNU General Public License v3.0+ (see COPYING)
"""What the modules of an operator's own play share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import encode
from ...module_utils._contract.report import Outcome
from .._facts import FactsStore
from .._fleet.hosts import HostPlan, HostState
from .._fleet.verdicts import Status, by_itself, with_its_application
from .actions import DeviceAction


def conclude(action: DeviceAction, outcome: Outcome, *, changed: bool, refusal: str | None = None) -> dict[str, Any]:
    """Write the facts, and give the task's result. ``outcome`` is a job's, or of a survey that found no work."""
    report = outcome.survey
    verdict = by_itself(HostState(report, HostPlan(report.reasons if report else []), warnings=outcome.warnings))
    if refusal:
        verdict = verdict.because(Status.STALE, refusal)
    verdict = with_its_application(verdict, report)
    if verdict.status in (Status.UNHEALTHY, Status.PROBATION):
        verdict = verdict.replace(warnings=[*verdict.warnings, f"{verdict.status}: {verdict.reasons[0]}"])
    if failure := outcome.failure or (report.unresolved_failure if report else None):
        verdict = verdict.failing(failure)
    if action.facts_directory:
        FactsStore(Path(action.facts_directory)).report(action.host, verdict, report)
    result = {
        "changed": changed and not outcome.failure,
        "built": outcome.built,
        "degraded": list(dict.fromkeys([*verdict.degraded, *outcome.degraded])),
        "warnings": verdict.warnings,
        "job": None,
        "engines": encode(report.engines) if report else {},
    }
    return {**result, "failed": True, "msg": failure.message, "cause": failure.cause.value} if failure else result
