# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._ansible.executor import Executor, Turn, plan_turn
from ..plugin_utils._plan.host import device_class
from ..plugin_utils._plan.records import FAILED, HostRecord, Operation, Status

_NO_SOURCE = (
    "The inventory has no build_facts source, so no facts were kept. Add one: plugin: edgefleet.jetson.build_facts"
)


class ActionModule(RolloutAction):
    def _plan(self, operation: Operation, record: HostRecord) -> Turn | None:
        declaration, is_audit = self.declaration(operation, self.host), operation == Operation.AUDIT
        survey = Executor(self, declaration).survey(
            operation,
            read_only=self.check_mode or is_audit,
            ask_busy=not is_audit,
            drop_partial=operation == Operation.REBUILD,
        )
        if not survey.board.is_jetson and not declaration.has_models:
            record.status = Status.SKIPPED
            return None
        turn = plan_turn(operation, declaration, survey)
        record.take_survey(survey, turn.plan.reasons)
        record.has_work, record.builds, record.warnings = bool(turn.plan.steps), turn.plan.builds, turn.plan.warnings
        record.device_class = device_class(declaration, survey)
        record.named_canary = bool({self.host, *self.task_vars["group_names"]} & set(declaration.rollout_canaries))
        record.failed_before |= turn.plan.failed_before
        record.bytes_to_send = turn.shipment.bytes_lacking(survey.files)
        if turn.plan.failure:
            record.fail(turn.plan.failure)
        return turn

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        run, record, turn = self.ledger.run(), self.new_record(), None
        facts = self.ledger.facts(record)
        try:
            record.failed_before = facts.previous(self.host)["status"] in FAILED
            turn = self._plan(run.operation, record)
        except (FleetError, OSError) as error:
            record.fail(explain(error))
            record.status = Status.OFFLINE if record.cause == Cause.UNREACHABLE else record.status
        try:
            if record.cause == Cause.DECLARATION:
                self.ledger.save_run(run.replace(has_mistakes=True))
            elif not self.check_mode and record.status != Status.SKIPPED:
                facts.report(record, turn.survey if turn else None)
                record.warnings = record.warnings + ([] if record.facts_directory else [_NO_SOURCE])
        except (FleetError, OSError) as error:  # the facts cannot be kept
            record.fail(explain(error))
        turn = turn if record.has_work else None
        self.ledger.save(record, turn)
        result: dict[str, Any] = {
            "status": record.status.value,
            "needs_staging": bool(turn and turn.plan.needs_staging),
        }
        if turn:
            declared = turn.declaration
            result.update(before=declared.rollout_before_tasks, after=declared.rollout_after_tasks)
            result.update(asks_busy=bool(declared.job.options.busy_command))
        if turn and self.check_mode:
            planned = [*record.reasons, *(f"build {name}" for name in record.builds)]
            result.update(changed=True, diff={"prepared": "\n".join(f"{self.host}: {line}" for line in planned)})
        return result
