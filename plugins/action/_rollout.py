# GNU General Public License v3.0+ (see COPYING)
"""The one task of the collection's playbooks. `step` names what it does."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._ansible.host_steps import HostSteps
from ..plugin_utils._ansible.other_steps import OtherSteps
from ..plugin_utils._ansible.pull_steps import PullSteps
from ..plugin_utils._ansible.run_steps import RunSteps
from ..plugin_utils._delivery.progress import HostStatus


class ActionModule(DeviceAction):
    lost_as = "failed"  # a lost host must be recorded, and Ansible runs no rescue for one that is unreachable

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        step = arguments.pop("step")
        steps_class = next(kind for kind in (RunSteps, HostSteps, PullSteps, OtherSteps) if hasattr(kind, step))
        run_step = getattr(steps_class(self), step)
        result = dict(run_step(**arguments))
        if "status" in result:
            self.hand_over(HostStatus(self.host, result["status"]))
        return result
