#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: tensorrt_packages
short_description: Install TensorRT and trtexec on a Jetson
version_added: 0.1.0
description:
  - Installs them from the device's apt sources, with what JetPack 6 needs beside them, and holds them.
  - It refuses if apt would touch the kernel or the bootloader.
  - It knows nothing of engines. On a device that serves, use the playbook C(upgrade_tensorrt).
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes
options:
  version:
    description: A prefix, version or range, in quotes. If the installed one differs, the newest match is taken.
    type: raw
  hold:
    description: Whether the packages are held, so that C(apt upgrade) does not break the engines.
    type: bool
    default: true
  lock_timeout:
    description: Seconds to wait for another program to let go of apt's lock.
    type: int
    default: 600
notes:
  - Check mode does not refresh apt's lists.
"""

EXAMPLES = r"""
- name: Install TensorRT 10.3
  edgefleet.jetson.tensorrt_packages:
    version: "10.3"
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

from ..module_utils._board.facts import read_l4t
from ..module_utils._board.identity import read_board
from ..module_utils._errors import Cause, FleetError
from ..module_utils._module import answer, changes_result
from ..module_utils._system import apt
from ..module_utils._system.dpkg import installed_packages
from ..module_utils._tensorrt import packages
from ..module_utils._tensorrt.installation import packaged_version, trtexec_path
from ..module_utils._tensorrt.versions import VersionSpec


def _changes(*, version: Any, hold: bool, lock_timeout: int, check_mode: bool) -> list[str]:
    spec, tool, installed = VersionSpec(version), apt.Apt(lock_timeout), installed_packages()
    if not read_board():
        raise FleetError("This host is no Jetson. Install its TensorRT by NVIDIA's guide.", Cause.NOT_A_JETSON)
    found, newest, problem = packaged_version(installed), None, None
    matches = found is not None and spec.matches(found)
    if not (matches and trtexec_path()):
        spec = VersionSpec(found) if matches else spec  # if only trtexec is missing, the library stays as it is
        problem = None if check_mode else tool.update()
        if check_mode and not apt.offers(packages.TOOL):
            return [f"install TensorRT {spec.text}".strip()]
        newest = spec.newest(list(apt.offers(packages.TOOL)), problem)
    try:
        return packages.install(tool, newest, read_l4t(installed), hold=hold, check_mode=check_mode)
    except FleetError as error:
        raise (problem if problem and error.cause == Cause.APT else error) from None


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "version": {"type": "raw"},
            "hold": {"type": "bool", "default": True},
            "lock_timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    answer(module, lambda: changes_result(_changes(**module.params, check_mode=module.check_mode)))


if __name__ == "__main__":
    main()
