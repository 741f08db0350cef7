# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..plugin_utils._fleet import surveying, turns
from ..plugin_utils._remote.link import DeviceAction

_STEPS: dict[str, Callable[..., dict[str, Any]]] = {
    "check": surveying.check_declarations,
    "survey": lambda action, operation: surveying.HostSurvey(action, operation).run(),
    "stage_upgrade": turns.stage_upgrade,
    "open_wave": turns.open_wave,
    "ask_busy": turns.ask_busy,
    "start_job": turns.start_job,
    "close_turn": turns.close_turn,
    "record_failure": turns.record_failure,
    "summarize": turns.summarize,
    "fail_host": turns.fail_host,
}


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return _STEPS[arguments["step"]](self, **arguments.get("given", {}))
