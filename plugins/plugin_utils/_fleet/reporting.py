# GNU General Public License v3.0+ (see COPYING)
"""Keep a host's record and its facts in step."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from . import assessment
from .facts import FactsStore, facts_from_survey
from .ledger import HostRecord, Ledger


def facts_store(record: HostRecord) -> FactsStore:
    """With no build_facts source, facts last for the run only, and leave it as artifacts."""
    return FactsStore(Path(record.facts_directory or Ledger().directory / "facts"))


def write_facts(record: HostRecord, survey: Mapping[str, Any] | None) -> None:
    """Without a survey, the old facts stay, with their date."""
    store = facts_store(record)
    facts = facts_from_survey(survey) if survey else store.previous(record.name)
    verdict = {name: getattr(record, name) for name in ("status", "reasons", "failure", "warnings")}
    store.write(record.name, {**facts, **verdict})


def degraded_engines(survey: Mapping[str, Any]) -> list[str]:
    return [name for name, engine in survey["engines"].items() if engine.get("degraded")]


def apply_result(record: HostRecord, result: Mapping[str, Any]) -> None:
    """Take in the result of a job, or of a survey that found no need for one."""
    survey = result.get("survey")
    record.built = result.get("built", [])
    record.warnings = list(dict.fromkeys([*record.warnings, *result.get("warnings", [])]))
    failure: FleetError | None = assessment.error_of(result["failure"]) if result.get("failure") else None
    if survey:
        record.reasons = assessment.engine_work(survey) + assessment.engine_notes(survey)
        record.degraded = degraded_engines(survey)
        record.status, record.failure = "stale" if record.reasons else "current", None
        failure = failure or assessment.standing_failure(survey)
    if failure:
        record.fail(failure)
    write_facts(record, survey)
