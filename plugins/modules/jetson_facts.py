#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: jetson_facts
short_description: Gather facts about an NVIDIA Jetson
version_added: 0.1.0
description:
  - Tells the module, the software releases, the power mode, the clocks, memory, disk and temperatures.
  - It needs no root. On a host that is no Jetson, C(is_jetson) is false and what cannot be known is null.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes.info
"""

EXAMPLES = r"""
- name: Gather the facts
  edgefleet.jetson.jetson_facts:

- name: Show the module
  ansible.builtin.debug:
    msg: "{{ ansible_facts.jetson.module }} on JetPack {{ ansible_facts.jetson.jetpack }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    jetson:
      description: What is known of the board.
      type: dict
      contains:
        is_jetson: {description: Whether the device tree names a Tegra., type: bool}
        module: {description: "The module's name, or its part number if it is new.", type: str, sample: orin-nano-8gb}
        part_number: {description: From the device tree's C(compatible)., type: str, sample: p3767-0005}
        model: {description: The device tree's own wording., type: str}
        soc: {description: The system on the chip., type: str, sample: tegra234}
        super_config: {description: Whether it was flashed with the Super configuration., type: bool}
        compute_capability: {description: Of the GPU., type: str, sample: "8.7"}
        dla_cores: {description: How many the module has., type: int}
        l4t: {description: The Jetson Linux release., type: str, sample: 36.4.3}
        jetpack: {description: The JetPack that ships this L4T., type: str, sample: "6.2"}
        cuda: {description: The newest CUDA runtime that is installed., type: str, sample: "12.6"}
        tensorrt: {description: C(version) and the path of C(trtexec)., type: dict}
        power_mode: {description: C(id) and C(name)., type: dict}
        power_modes: {description: "Each with C(id), C(name) and C(gpu_mask).", type: list, elements: dict}
        gpu_mask: {description: The GPU's power-gating mask now., type: str}
        clocks: {description: C(min_mhz) and C(max_mhz) of each online CPU and of the GPU., type: dict}
        clocks_locked: {description: Whether all those are pinned., type: bool}
        clocks_locked_at_boot: {description: Whether the collection's unit locks them at boot., type: bool}
        memory: {description: "C(total_mib), C(available_mib) and C(swap_mib).", type: dict}
        disk: {description: C(path) and C(free_mib) of the root file system., type: dict}
        temperatures: {description: Degrees Celsius by thermal zone., type: dict}
        boot_id: {description: Changes with every boot., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._board.facts import gather
from ..module_utils._module import answer
from ..module_utils._system.dpkg import installed_packages


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    answer(module, lambda: {"ansible_facts": {"jetson": gather(installed_packages())}})


if __name__ == "__main__":
    main()
