#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvpmodel
short_description: Set a Jetson's power mode
version_added: 0.1.0
description:
  - Sets the mode by name, which is looked up on each device, since the ids differ from module to module.
  - Clocks that were locked are locked again at the new mode's limits.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes
  - edgefleet.jetson.variables.busy
options:
  mode:
    description:
      - A name or an id, or a list of which the first that the board has is taken.
      - Letter case and the prefix C(MODE_) do not matter.
    type: raw
    required: true
  allow_reboot:
    description:
      - Whether to reboot if nvpmodel asks for it. The task then waits for the device and confirms the mode.
      - Otherwise such a change fails, and nothing is changed.
    type: bool
    default: false
  reboot_timeout:
    description: Seconds to wait for the device to come back.
    type: int
    default: 600
notes:
  - C(async) does not outlive a reboot, so it is refused with O(allow_reboot=true).
  - Only nvpmodel knows whether a change needs a reboot, so check mode cannot tell for sure.
"""

EXAMPLES = r"""
- name: Use the fastest mode that the board has
  edgefleet.jetson.nvpmodel:
    mode: [MAXN_SUPER, MAXN]
    allow_reboot: true
  become: true
"""

RETURN = r"""
mode:
  description: C(id) and C(name) of the mode that is set.
  returned: success
  type: dict
previous_mode:
  description: The same of the mode before, or null if none was set.
  returned: success
  type: dict
rebooted:
  description: Whether the device was rebooted.
  returned: success
  type: bool
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._board import power
from ..module_utils._board.detection import require_jetson
from ..module_utils._board.modes import choose_mode
from ..module_utils._contract.report import PowerMode
from ..module_utils._module import answer
from ..module_utils._system.busy import require_idle


def _id_and_name(mode: PowerMode) -> dict[str, Any]:
    return {"id": mode.id, "name": mode.name}


def set_mode(module: AnsibleModule) -> dict[str, Any]:
    require_jetson("power modes")
    wanted = choose_mode(power.read_modes(), module.params["mode"])
    current = power.read_mode()
    changed = current is None or current.id != wanted.id
    if changed and not module.check_mode:
        # The action allows the reboot only in a second call, once the first has shown that it is needed.
        if module.params["allow_reboot"]:
            require_idle(module.params["busy_command"] or [])
            power.reboot_into(wanted)
        else:
            power.switch_mode(wanted)
    before = _id_and_name(current) if current else None
    after = _id_and_name(wanted)
    diff = {"before": before or {}, "after": after}
    return {"changed": changed, "mode": after, "previous_mode": before, "rebooted": False, "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "mode": {"type": "raw", "required": True},
            "allow_reboot": {"type": "bool", "default": False},
            "reboot_timeout": {"type": "int", "default": 600},
            "busy_command": {"type": "raw"},
        },
        supports_check_mode=True,
    )
    answer(module, lambda: set_mode(module))


if __name__ == "__main__":
    main()
