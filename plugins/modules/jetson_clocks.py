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
from ..module_utils._board.identity import require_jetson
from ..module_utils._module import answer
from ..module_utils._system import systemd


def set_clocks(module: AnsibleModule) -> dict[str, Any]:
    require_jetson("jetson_clocks")
    if module.params["state"] == "released" and not clocks.has_unit():
        return {"locked": clocks.are_locked(), "persistent": False}
    locked = module.params["state"] == "locked"
    persistent = locked and module.params["persist"]
    has_unit = systemd.is_installed(clocks.UNIT, clocks.UNIT_TEXT) if persistent else clocks.has_unit()
    # Saved clocks mean that some may be locked, though not all are.
    before = {"locked": clocks.are_locked() or (clocks.can_restore() and not locked), "persistent": has_unit}
    after = {"locked": locked, "persistent": persistent}
    if not module.check_mode:
        if not persistent:
            systemd.uninstall(clocks.UNIT)
        if before["locked"] != locked:
            (clocks.lock if locked else clocks.restore)()
        if persistent:
            systemd.install(clocks.UNIT, clocks.UNIT_TEXT)
    return {"changed": before != after, "diff": {"before": before, "after": after}, **after}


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
