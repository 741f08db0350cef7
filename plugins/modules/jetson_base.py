#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: jetson_base
short_description: Prepare a freshly flashed Jetson
version_added: 0.1.0
description:
  - Gives users access to the GPU, keeps the journal across boots, and adds a swap file. It takes nothing away.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes
  - edgefleet.jetson.variables.base
"""

EXAMPLES = r"""
- name: Prepare the board
  edgefleet.jetson.jetson_base:
    gpu_users: [robot]
    swap_mib: 4096
  become: true
"""

RETURN = r"""
changes:
  description: What was done, or would be.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._board.detection import require_jetson
from ..module_utils._module import answer, changes_result
from ..module_utils._system.base import pending_steps


def prepare(module: AnsibleModule) -> dict[str, Any]:
    require_jetson("GPU to prepare")
    steps = pending_steps(**module.params)
    if not module.check_mode:
        for step in steps:
            step.apply()
    return changes_result([step.description for step in steps])


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpu_users": {"type": "list", "elements": "str", "default": []},
            "journal_max_mib": {"type": "int", "default": 200},
            "swap_mib": {"type": "int", "default": 0},
            "swap_file": {"type": "str", "default": "/var/swapfile"},
        },
        supports_check_mode=True,
    )
    answer(module, lambda: prepare(module))


if __name__ == "__main__":
    main()
