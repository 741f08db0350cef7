# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._facts.recalling import history_in
from ..plugin_utils._plan.fleet import place_in_ring, plan_changes, plan_rollback
from ..plugin_utils._plan.records import HostRecord, Operation, Run, Status


class ActionModule(RolloutAction):
    def _plan(self, run: Run, records: list[HostRecord], earlier: list[HostRecord]) -> None:
        if run.operation == Operation.ROLLBACK:
            offline = [each for each in records if not each.standing and each.cause != Cause.NEWER_FORMAT]
            plan_rollback(
                records, {each.name: history_in(self.ledger.facts(each).previous(each.name)) for each in offline}
            )
        elif any(each.standing and each.standing.needs for each in records):
            rolled_back, reaches = self.recall([each.name for each in records if each.standing])
            reaches.update({each.name: place_in_ring(each) for each in earlier})
            others = [reaches[host] for host in reaches.keys() - {each.name for each in records}]
            plan_changes(records, rolled_back, others, is_audit=run.operation == Operation.AUDIT)

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        run, known, this_round = self.ledger.run(), self.ledger.records(), set(self.play_hosts())
        records = [each for each in known if each.name in this_round]
        if run.has_mistakes:
            return {"has_work": False, "amended": []}
        before = [(record.status, record.amendment) for record in records]
        try:
            self._plan(run, records, [each for each in known if each.name not in this_round])
        except FleetError as error:
            self.ledger.save_run(run.replace(has_mistakes=True))
            for record in records:
                record.fail(FleetError(error.message, Cause.DECLARATION))
        for record, (status, amendment) in zip(records, before, strict=True):
            if (record.status, record.amendment) != (status, amendment) or record.cause == Cause.DECLARATION:
                self.ledger.save(record)
            if record.status == Status.WAITING != status and not run.check_mode:
                self.ledger.facts(record).report(record, None)
        return {
            "has_work": any(each.has_work for each in records),
            "amended": [each.name for each in records if each.amendment],
            "repairing": [each.name for each in records if each.amendment and each.amendment.repairs_only],
        }
