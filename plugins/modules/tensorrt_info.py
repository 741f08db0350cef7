#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: tensorrt_info
short_description: Find the installed TensorRT, and check its version
version_added: 0.1.0
description:
  - Finds trtexec, which is not on C(PATH) and moves between releases, or TensorRT-RTX.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes.info
  - edgefleet.jetson.variables.builder
options:
  version:
    description: Fail unless TensorRT is installed and matches this prefix, version or range. Put it in quotes.
    type: raw
  load:
    description: Also prove that TensorRT loads its libraries and opens the GPU. An installed package does not.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Require TensorRT 10, from 10.3 on
  edgefleet.jetson.tensorrt_info:
    version: ">=10.3,<11"
"""

RETURN = r"""
installed:
  description: Whether there is a TensorRT to build with.
  returned: success
  type: bool
builder:
  description: V(trtexec) or V(rtx); null if there is none.
  returned: success
  type: str
version:
  description: Its version, as fully as it can be told.
  returned: success
  type: str
  sample: 10.3.0.30
foreign_library:
  description: The path of the libnvinfer that loads, if it is not the one that dpkg installed.
  returned: success
  type: str
  version_added: 0.2.0
trtexec:
  description: The path of trtexec, or the last word of the command that runs it.
  returned: success
  type: str
command:
  description: The command that runs the builder.
  returned: success
  type: list
  elements: str
"""

from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._board.detection import read_board
from ..module_utils._builders.choice import builder_of
from ..module_utils._contract.order import Options
from ..module_utils._module import BUILDER_OPTIONS, answer
from ..module_utils._system.dpkg import installed_packages
from ..module_utils._tensorrt.installation import find_installation, not_installed
from ..module_utils._tensorrt.versions import VersionSpec


def describe(params: dict[str, Any], warn: Callable[[str], None]) -> dict[str, Any]:
    is_jetson = read_board() is not None
    options = Options(**{name: params[name] for name in BUILDER_OPTIONS})
    spec = VersionSpec(params["version"])
    installation = find_installation(options, installed_packages(), is_jetson)
    if not installation:
        if spec.text or params["load"]:
            raise not_installed(options, is_jetson)
        return {
            "installed": False,
            "builder": None,
            "version": None,
            "trtexec": None,
            "command": [],
            "foreign_library": None,
        }
    builder = builder_of(installation)
    if params["load"]:
        builder.require_working()
    spec.require(installation)
    for warning in installation.warnings:
        warn(warning)
    return {
        "installed": True,
        "trtexec": builder.trtexec,
        "builder": installation.builder,
        "version": installation.version,
        "command": installation.command,
        "foreign_library": installation.foreign_library,
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={**BUILDER_OPTIONS, "version": {"type": "raw"}, "load": {"type": "bool", "default": False}},
        supports_check_mode=True,
    )
    answer(module, lambda: describe(module.params, module.warn))


if __name__ == "__main__":
    main()
