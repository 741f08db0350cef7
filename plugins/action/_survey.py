# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._ansible.executor import Executor, Turn, plan_turn
from ..plugin_utils._declaration.host import Declaration
from ..plugin_utils._facts.recalling import reach_in
from ..plugin_utils._facts.store import blank_facts
from ..plugin_utils._plan.changes import reach_of, standing_of
from ..plugin_utils._plan.fleet import amended
from ..plugin_utils._plan.host import Step, device_class
from ..plugin_utils._plan.records import ABSENT, FAILED, HostRecord, Operation, Reach, Run, Status

_NO_SOURCE = (
    "The inventory has no build_facts source, so no facts were kept. Add one: plugin: edgefleet.jetson.build_facts"
)


class ActionModule(RolloutAction):
    def _turn(self, run: Run, record: HostRecord) -> Turn | None:
        def read() -> Declaration:
            declared = self.declaration(run.operation, self.host).with_job(run=run.started)
            record.reach = record.reach.replace(group=self.group(self.host, declared.rollout_group_by))
            return declared

        operation, declaration = run.operation, self.ledger.declared_once(self.host, read)
        if record.amendment:
            operation, declaration = amended(operation, declaration, record.amendment)
        is_audit, record.group_limit = operation == Operation.AUDIT, declaration.rollout_max_per_group
        record.reach = reach_of(declaration, None, record.reach)  # should it be offline
        survey = Executor(self, declaration).survey(
            operation,
            read_only=self.check_mode or is_audit,
            ask_busy=not is_audit,
            drop_partial=operation == Operation.REBUILD,
        )
        if not survey.board.is_jetson and not declaration.has_models:
            record.status, record.reach = Status.SKIPPED, Reach()
            return None
        turn = plan_turn(operation, declaration, survey)
        record.take_survey(survey, turn.plan.reasons)
        record.has_work, record.builds, record.warnings = bool(turn.plan.steps), turn.plan.builds, turn.plan.warnings
        record.device_class, record.standing = device_class(declaration, survey), standing_of(declaration, survey)
        record.reach = reach_of(declaration, survey, record.reach)
        record.named_canary = bool({self.host, *self.task_vars["group_names"]} & set(declaration.rollout_canaries))
        record.failed_before |= turn.plan.failed_before
        hooks = (declaration.rollout_before_tasks, declaration.rollout_after_tasks, declaration.rollout_jetpack_tasks)
        record.has_hooks = any(hooks) or bool(declaration.job.options.busy_command) or run.in_rounds
        record.bytes_to_send = turn.bytes_to_send()
        if turn.plan.failure:
            record.fail(turn.plan.failure)
        return turn

    def _survey(self, run: Run, record: HostRecord) -> Turn | None:
        facts, turn, known = self.ledger.facts(record), None, blank_facts()
        try:
            known = facts.previous(self.host)
            record.failed_before |= known["status"] in FAILED
            record.reach = reach_in(known)
            turn = self._turn(run, record)
        except (FleetError, OSError) as error:
            record.fail_to_answer(explain(error))
        # A rollback reads no models, so it has nothing to say of a host that it leaves alone.
        is_left_alone = run.operation == Operation.ROLLBACK and not (record.has_work or record.failure)
        if is_left_alone and known["status"] in (Status.CURRENT, Status.STALE, Status.STAGED, Status.WAITING):
            record.status, record.reasons = Status(known["status"]), known["reasons"]
        try:
            if record.cause == Cause.DECLARATION:
                self.ledger.save_run(run.replace(has_mistakes=True))
            elif not self.check_mode and record.status != Status.SKIPPED:
                judged = not is_left_alone or known["status"] in ABSENT
                facts.report(record, turn.survey if turn else None, judged=judged)
                record.warnings = record.warnings + ([] if record.facts_directory else [_NO_SOURCE])
        except (FleetError, OSError) as error:  # the facts cannot be kept
            record.fail(explain(error))
        self.ledger.save(record, turn if record.has_work else None)
        return turn

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """``again`` is after the plan of the fleet. Only a host whose job that has amended is then asked again."""
        again, run = arguments.get("again"), self.ledger.run()
        record = self.ledger.record(self.host) if again else self.new_record()
        if not again and self.ledger.has(self.host):  # from an earlier round
            record.position = self.ledger.record(self.host).position
        turn = self._survey(run, record) if record.amendment or not again else None
        result: dict[str, Any] = {
            "status": record.status.value,
            "needs_staging": bool(turn and turn.plan.needs_staging),
        }
        if turn:
            declared = turn.declaration
            result.update(before=declared.rollout_before_tasks, after=declared.rollout_after_tasks)
            result.update(jetpack=declared.rollout_jetpack_tasks if Step.JETPACK in turn.plan.steps else None)
            result.update(asks_busy=bool(declared.job.options.busy_command or run.in_rounds))
        if again and record.has_work and self.check_mode:
            planned = [*record.reasons, *(f"build {name}" for name in record.builds)]
            result.update(changed=True, diff={"prepared": "\n".join(f"{self.host}: {line}" for line in planned)})
        return result
