# GNU General Public License v3.0+ (see COPYING)
"""Build one model in several ways on one board, in a scratch store."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._board.energy import TIMED_SECONDS
from ...module_utils._contract.comparison import Comparison, Variant
from ...module_utils._contract.order import Model
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from .._declaration.host import Declaration
from .._declaration.sources import Sources
from .._declaration.variants import Trial, VariantTrials
from .._fleet.hosts import Operation
from .link import Link
from .scratch import Scratch, require_free

_JETSONS_CPU = "aarch64"
_ENDS_THE_COMPARISON = (Cause.BUSY, Cause.TOO_HOT, Cause.NO_TENSORRT, Cause.SOURCE_CHANGED)


class _Rank(NamedTuple):
    """The lowest is the best."""

    faster: float
    smaller: int | None


def _best(variants: Sequence[Variant]) -> str | None:
    passed = [variant for variant in variants if not variant.failure]
    if not passed:
        return None
    return min(passed, key=lambda variant: _Rank(faster=variant.latency_ms or 0, smaller=variant.size)).name


def _measured(trial: Trial, engine: Mapping[str, Any], job_warnings: Sequence[str]) -> Variant:
    warnings = [warning.removeprefix(f"{trial.model.name}: ") for warning in job_warnings]
    variant = Variant(trial.name, trial.changes, size=engine["size"], warnings=warnings)
    if engine["degraded"]:
        cause = engine["attempts"][0]["cause"]
        return variant.replace(failure=f"it was built only with other settings, after {cause}")
    latency = engine["latency"] or {}
    check = engine["check"] or {}
    return variant.replace(score=check.get("score"), latency_ms=latency.get("mean_ms"), energy_mj=engine["energy_mj"])


def _doubt(engines: Sequence[Mapping[str, Any]], survey: Report, cpu: str) -> str | None:
    """Why the timings mean nothing, if that is so."""
    if survey.board.is_jetson and cpu != _JETSONS_CPU:
        return f"this is no real Jetson, since its CPU is {cpu}"
    if any((engine["timed_seconds"] or TIMED_SECONDS) < TIMED_SECONDS for engine in engines):
        return f"this is no real trtexec, since it ended before the {TIMED_SECONDS} s that it times an engine for"
    return None


class Comparer:
    def __init__(self, link: Link, declaration: Declaration, project: str | None) -> None:
        self._link = link
        self._declaration = declaration
        self._sources = Sources(declaration.pins, project)
        self._scratch = Scratch(link, declaration, Operation.COMPARE)
        self._engines: list[Mapping[str, Any]] = []
        self._has_reset = False

    def _try(self, trial: Trial) -> Variant:
        if trial.obstacle:
            return Variant(trial.name, trial.changes, failure=trial.obstacle)
        if self._has_reset:
            return Variant(trial.name, trial.changes, failure="not tried, since a build has reset the board")
        self._link.progress(trial.model.name, f"trying {trial.name}")
        declaration = self._scratch.declare().with_order(models=[trial.model])
        outcome = self._scratch.build(declaration.replace(pins=self._declaration.pins, has_models=True))
        self._has_reset = bool(outcome.survey and outcome.survey.resets)
        if outcome.failure and outcome.failure.cause in _ENDS_THE_COMPARISON:
            raise outcome.failure
        if outcome.failure or not outcome.survey:
            message = str(outcome.failure or "the job left no result").removeprefix(f"{trial.model.name}: ")
            return Variant(trial.name, trial.changes, failure=" ".join(message.split()))
        engine = outcome.survey.engines[trial.model.name].to_json()
        self._engines.append(engine)
        return _measured(trial, engine, outcome.warnings)

    def compare(self, model: Model, listed: Sequence[Mapping[str, Any]], *, check_mode: bool) -> Comparison:
        survey = self._scratch.survey()
        require_free(survey)
        if survey.quarantine:
            raise survey.quarantine
        trials = VariantTrials(model, self._sources).of(listed, has_dla=bool(survey.board.dla_cores))
        if check_mode:
            return Comparison(model.name, [Variant(trial.name, trial.changes, trial.obstacle) for trial in trials])

        cpu = self._scratch.store.ask("discard_scratch")
        try:
            variants = [self._try(trial) for trial in trials]
        finally:
            with contextlib.suppress(FleetError):  # the next comparison discards it too
                self._scratch.store.ask_once("discard_scratch")
        check: Mapping[str, Any] = next((engine["check"] for engine in self._engines if engine["check"]), {})
        return Comparison(
            model.name,
            variants,
            metric=check.get("metric"),
            samples=check.get("samples"),
            doubt=_doubt(self._engines, survey, cpu),
            best=_best(variants),
        )
