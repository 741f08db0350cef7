#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: jetson_clocks
short_description: Lock a Jetson's clocks, or restore them
version_added: 0.1.0
description:
  - Locks the CPU, GPU and memory clocks at the limits of the power mode, and checks the result in sysfs.
    If one does not lock, the others are restored.
  - Set the power mode first. The fan and its service are left alone.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes
options:
  state:
    description:
      - V(restored) goes back to the clocks that were saved when this collection locked them, and removes its unit.
        It fails if something else locked them, since jetson_clocks has no off switch.
      - V(released) is V(restored) where that unit is installed, and leaves every other device alone.
    type: str
    choices: [locked, restored, released]
    default: locked
  persist:
    description: With O(state=locked), whether a systemd unit locks them again at every boot.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Lock the clocks, now and at every boot
  edgefleet.jetson.jetson_clocks:
    state: locked
  become: true
"""

RETURN = r"""
locked:
  description: Whether the clocks are locked.
  returned: success
  type: bool
persistent:
  description: Whether they are locked at boot.
  returned: success
  type: bool
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._board import clocks
from ..module_utils._board.detection import require_jetson
from ..module_utils._module import answer


def set_clocks(module: AnsibleModule) -> dict[str, Any]:
    require_jetson("jetson_clocks")
    if module.params["state"] == "released" and not clocks.has_unit():
        return {"locked": clocks.are_locked(), "persistent": False}
    locked = module.params["state"] == "locked"
    wanted = clocks.ClockState(locked, persistent=locked and module.params["persist"])
    before = clocks.arrange(wanted, check_mode=module.check_mode)
    diff = {"before": before._asdict(), "after": wanted._asdict()}
    return {"changed": before != wanted, "diff": diff, **wanted._asdict()}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["locked", "restored", "released"], "default": "locked"},
            "persist": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    answer(module, lambda: set_clocks(module))


if __name__ == "__main__":
    main()
