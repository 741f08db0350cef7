#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: tensorrt_packages
short_description: Install TensorRT and trtexec on a Jetson
version_added: 0.1.0
description:
  - Installs them from the device's apt sources and O(source), with libcudla and the DLA compiler where TensorRT needs
    those, and puts them on hold.
  - It refuses a release that NVIDIA does not support on the board. It refuses if apt would touch the kernel or the
    bootloader, or remove more than JetPack's metapackages. What those leave behind, such as CUDA, is marked as wanted.
  - It knows nothing of engines. On a device that serves, use the playbook C(upgrade_tensorrt).
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes
  - edgefleet.jetson.variables.source
  - edgefleet.jetson.variables.root
options:
  version:
    description:
      - A prefix, version or range, in quotes. If the installed one differs, the newest supported match is taken.
      - Unset, any that is installed stays, and a board that has none gets the release of its own JetPack.
    type: raw
  hold:
    description: Whether the packages are put on hold, so that C(apt upgrade) does not break the engines.
    type: bool
    default: true
  lock_timeout:
    description: Seconds to wait for another program to let go of apt's lock.
    type: int
    default: 600
notes:
  - Check mode does not refresh apt's lists, and does not open O(source). It then tells what is likely.
  - C(async) is refused with a O(source) that is a file on the controller.
"""

EXAMPLES = r"""
- name: Install TensorRT 10.3
  edgefleet.jetson.tensorrt_packages:
    version: "10.3"
  become: true

- name: Install TensorRT 10.7 from NVIDIA's local repository
  edgefleet.jetson.tensorrt_packages:
    version: "10.7"
    source:
      deb: files/nv-tensorrt-local-tegra-repo-ubuntu2204-10.7.0-cuda-12.6_1.0-1_arm64.deb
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

from ..module_utils._agent.packaging import Packaging
from ..module_utils._board.detection import read_board
from ..module_utils._contract.order import PackageSource
from ..module_utils._errors import Cause, FleetError
from ..module_utils._module import answer, changes_result
from ..module_utils._store.layout import Store
from ..module_utils._tensorrt.versions import VersionSpec


def install(params: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    spec = VersionSpec(params["version"])
    if not read_board():
        raise FleetError("This host is no Jetson. Install its TensorRT by NVIDIA's guide.", Cause.NOT_A_JETSON)
    # The action has put the digest in place of the path of deb, and the content in place of that of key.
    source = PackageSource.from_json(params["source"]) if params["source"] else None
    packaging = Packaging(Store(params["root"]), source, params["lock_timeout"])
    return changes_result(packaging.install(spec, hold=params["hold"], check_mode=check_mode))


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "version": {"type": "raw"},
            "source": {"type": "dict", "no_log": True},
            "root": {"type": "str", "default": "/var/lib/trt-engines"},
            "hold": {"type": "bool", "default": True},
            "lock_timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    answer(module, lambda: install(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
