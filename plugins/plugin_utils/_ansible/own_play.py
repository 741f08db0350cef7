# GNU General Public License v3.0+ (see COPYING)
"""What the modules of an operator's own play share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import encode
from ...module_utils._contract.report import Outcome
from ...module_utils._errors import FleetError
from .._facts import FactsStore
from .._fleet.hosts import HostPlan, HostState
from .._fleet.verdicts import Status, by_itself, with_its_application
from .actions import DeviceAction


def _failure_of(outcome: Outcome) -> FleetError | None:
    if outcome.failure:
        return outcome.failure
    return outcome.survey.unresolved_failure if outcome.survey else None


def conclude(action: DeviceAction, outcome: Outcome, *, changed: bool, refusal: str | None = None) -> dict[str, Any]:
    """Write the facts, and give the task's result. ``outcome`` is a job's, or of a survey that found no work."""
    report = outcome.survey
    plan = HostPlan(report.reasons if report else [])
    verdict = by_itself(HostState(report, plan, warnings=outcome.warnings))
    if refusal:
        verdict = verdict.because(Status.STALE, refusal)
    verdict = with_its_application(verdict, report)
    if verdict.status in (Status.UNHEALTHY, Status.PROBATION):
        verdict = verdict.replace(warnings=[*verdict.warnings, f"{verdict.status}: {verdict.reasons[0]}"])
    failure = _failure_of(outcome)
    if failure:
        verdict = verdict.failing(failure)
    if action.facts_directory:
        FactsStore(Path(action.facts_directory)).report(action.host, verdict, report)
    result: dict[str, Any] = {
        "changed": changed and not outcome.failure,
        "built": outcome.built,
        "degraded": list(dict.fromkeys([*verdict.degraded, *outcome.degraded])),
        "warnings": verdict.warnings,
        "job": None,
        "engines": encode(report.engines) if report else {},
    }
    if failure:
        result.update(failed=True, msg=failure.message, cause=failure.cause.value)
    return result
