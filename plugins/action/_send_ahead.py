# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None:
        self.ledger.transfers.note(self.host, phase)

    def _send(self) -> None:
        with self.ledger.transfers.alone_with(self.host, lambda line: None):
            record, turn, executor = self.resume()
            if record.wave is None:
                executor.send_ahead(turn)

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Whatever does not arrive is sent in the host's own turn, which also tells what is wrong."""
        self.host = str(arguments["host"])
        if self.can_stream:
            self.in_background(self._send, self.ledger.transfers.are_wanted)
        return {}
