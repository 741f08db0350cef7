#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: trt_engine_info
short_description: Describe TensorRT engines on a device
version_added: 0.1.0
description:
  - For an engine of this collection, or a copy of one, tells its tensors, types, profiles and origin.
  - For any other file, tells what its header says, and tries whether this device's TensorRT loads it.
  - With neither O(name) nor O(path), it describes all live engines.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.async
  - edgefleet.jetson.attributes.info
  - edgefleet.jetson.variables.builder
  - edgefleet.jetson.variables.root
options:
  name:
    description: The name of a live engine.
    type: str
  path:
    description: Any engine file on the device.
    type: path
"""

EXAMPLES = r"""
- name: Ask whether the application's own engine still loads
  edgefleet.jetson.trt_engine_info:
    path: /opt/app/detector.engine
  become: true
  register: found
  failed_when: not found.engines[0].loadable
"""

RETURN = r"""
engines:
  description: One entry for each engine. Those of this collection also have the fields of the build facts.
  returned: success
  type: list
  elements: dict
  contains:
    path: {description: The file., type: str}
    sha256: {description: Its digest., type: str}
    size: {description: Its size in bytes., type: int}
    header:
      description: C(builder), C(version) (null before 8.6) and C(metadata_bytes); null if it is no engine.
      type: dict
    metadata:
      description: The JSON in front of the engine, as Ultralytics writes it; null if there is none.
      type: dict
      version_added: 0.2.0
    managed: {description: Whether this collection built it., type: bool}
    loadable: {description: Whether this device can load it; null if that cannot be told., type: bool}
    reasons: {description: Why not., type: list, elements: str}
    name: {description: The model's name., type: str, returned: if managed}
    tensors: {description: C(inputs) and C(outputs) with type and shape., type: dict, returned: if managed}
    shapes: {description: The optimization profiles., type: list, elements: dict, returned: if managed}
    origin: {description: "The TensorRT, GPU, ONNX and release.", type: dict, returned: if managed}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._agent.engine_info import engine_info
from ..module_utils._contract.order import Options, Order
from ..module_utils._module import BUILDER_OPTIONS, answer
from ..module_utils._store.layout import Store


def describe(params: dict[str, Any]) -> dict[str, Any]:
    order = Order(Options(**{name: params[name] for name in BUILDER_OPTIONS}), partial=True)
    return {"engines": engine_info(Store(params["root"]), order, name=params["name"], path=params["path"])}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **BUILDER_OPTIONS,
            "root": {"type": "str", "default": "/var/lib/trt-engines"},
            "name": {"type": "str"},
            "path": {"type": "path"},
        },
        mutually_exclusive=[("name", "path")],
        supports_check_mode=True,
    )
    answer(module, lambda: describe(module.params))


if __name__ == "__main__":
    main()
