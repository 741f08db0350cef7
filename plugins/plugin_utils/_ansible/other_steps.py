# GNU General Public License v3.0+ (see COPYING)
"""The steps of the playbooks that are no rollout: the doctor, compare, validate and uninstall."""

from __future__ import annotations

from typing import Any

from ...module_utils._contract.belief import Finding
from ...module_utils._errors import Cause, FleetError, explain
from .._compile.accuracy import planned_score, score_warnings
from .._compile.preparation import assess_all, prepare
from .._compile.validation import buildable_with
from .._declaration.variables import plain
from .._declaration.variants import model_to_compare, read_variants
from .._delivery.comparing import Comparer
from .._delivery.doctor import Doctor
from .._delivery.link import as_first_call_failure
from .._delivery.store import RemoteStore
from .._fleet.verdicts import Status, Verdict
from .steps import Steps


class OtherSteps(Steps):
    def doctor(self, dest: str) -> dict[str, Any]:
        action = self._action
        verdict = Verdict()
        try:
            doctor = Doctor(action, self._reader.read(self._host).declaration)
            report = doctor.survey()
            # A board whose device tree we cannot read is just what the doctor is for.
            if not (report.board.is_jetson or report.board.l4t):
                return self._conclude(Verdict(Status.SKIPPED))
            verdict = Verdict(beliefs=doctor.try_beliefs(report, check_mode=action.check_mode))
            if not action.check_mode:
                archive = action.keep_archive(str(dest), "-doctor", lambda: doctor.close(verdict.beliefs))
                verdict = verdict.replace(archive=archive)
            if broken := [belief.name for belief in verdict.beliefs if belief.finding == Finding.NOT_HELD]:
                raise FleetError(f"Not held: {', '.join(broken)}. Please report it, with the archive.", Cause.BELIEF)
        except (FleetError, OSError) as error:
            verdict = verdict.failing(as_first_call_failure(explain(error)))
        return self._conclude(verdict)

    def compare(self, model: Any, variants: Any) -> dict[str, Any]:
        action = self._action
        verdict = Verdict()
        try:
            declaration = self._reader.read(self._host).declaration
            project = action.render(action.task_vars.get("trt_engines_project_dir"))
            comparison = Comparer(action, declaration, plain(project)).compare(
                model_to_compare(declaration.order.models, str(model).strip()),
                read_variants(variants),
                check_mode=action.check_mode,
            )
            verdict = Verdict(comparison=comparison)
            if not (comparison.best or action.check_mode):
                raise FleetError("No variant passes.", Cause.CHECK_FAILED)
        except (FleetError, OSError) as error:
            verdict = verdict.failing(as_first_call_failure(explain(error)))
        return self._conclude(verdict)

    def validate(self) -> dict[str, Any]:
        if self._ledger.has_verdict(self._host):  # its mistakes are known
            return {"status": Status.FAILED.value}
        try:
            declaration = self._read(self._host).declaration
            installation, warnings = buildable_with(declaration)
            if installation and declaration.tensorrt_version:
                # A conversion or a reference that fails would fail the rollout.
                prepare(declaration, installation, self._action.progress)
            models = assess_all(declaration, self._action.progress)
        except (FleetError, OSError) as error:
            return self._note_mistake(explain(error).message)
        status = Status.VALID if declaration.has_models else Status.SKIPPED
        if not declaration.is_whole:
            status = Status.UNCHECKED
        warnings += [warning for model in models for warning in score_warnings(model)]
        scores = [score for model in models if (score := planned_score(model, None))]
        return self._conclude(Verdict(status, warnings=[*declaration.warnings, *warnings], scores=scores))

    def _uninstall(self) -> list[str]:
        action = self._action
        reading = self._reader.read(self._host)
        self._ledger.save_reading(reading, action.facts_directory)
        declared = reading.declaration
        facts = self._ledger.facts(self._host)
        facts.previous(self._host)  # a newer format must stop it before the device is changed
        steps = RemoteStore(action, declared.trt_engines_root, 0).ask_once(
            "uninstall",
            check_mode=action.check_mode,
            busy_command=declared.order.options.busy_command,
            lock_timeout=declared.tensorrt_apt_lock_timeout,
        )
        if not action.check_mode:
            facts.report_uninstalled(self._host)
        return list(steps)

    def uninstall(self) -> dict[str, Any]:
        try:
            steps = self._uninstall()
        except (FleetError, OSError) as error:
            return self._conclude(Verdict().failing(as_first_call_failure(explain(error))))
        verdict = Verdict(Status.UNINSTALLED, steps, changed=bool(steps) and not self._action.check_mode)
        diff = self._diff_of(steps) if steps else {}
        return {**self._conclude(verdict), "changed": bool(steps), "diff": diff}
