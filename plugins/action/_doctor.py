# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._contract.belief import Finding
from ..module_utils._errors import Cause, FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._ansible.doctor import Doctor
from ..plugin_utils._ansible.executor import Executor
from ..plugin_utils._plan.records import HostRecord, Operation, Status


class ActionModule(RolloutAction):
    def _examine(self, record: HostRecord, dest: str) -> None:
        declaration = self.declaration(Operation.DOCTOR, self.host)
        survey = Executor(self, declaration).survey(Operation.DOCTOR, read_only=True, ask_busy=True)
        # A board whose device tree we cannot read is just what the doctor is for.
        if not (survey.board.is_jetson or survey.board.l4t):
            record.status = Status.SKIPPED
            return
        doctor = Doctor(self, declaration)
        record.beliefs = doctor.try_beliefs(survey, check_mode=self.check_mode)
        if not self.check_mode:
            record.archive = self.keep_archive(dest, "-doctor", lambda: doctor.close(record.beliefs))
        if broken := [each.name for each in record.beliefs if each.finding == Finding.NOT_HELD]:
            raise FleetError(f"Not held: {', '.join(broken)}. Please report it, with the archive.", Cause.BELIEF)

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        record = self.new_record()
        try:
            self._examine(record, str(arguments["dest"]))
        except (FleetError, OSError) as error:
            record.fail_to_answer(explain(error))
        self.ledger.save(record)
        return {"status": record.status.value}
