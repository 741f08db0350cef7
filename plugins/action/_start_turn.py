# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        record, turn, executor = self.resume()
        with self.ledger.transfers.alone_with(self.host, self.tell):
            turn = executor.prepare_device(turn)
            if self.ledger.run().policy.max_transfers:
                executor.download(turn)
            record.job = executor.start_job(turn) if turn.plan.steps else None
        self.ledger.save(record, turn)
        return {"changed": True}
