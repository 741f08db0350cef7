#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: trt_engines
short_description: Build TensorRT engines on the device that will run them
version_added: 0.1.0
description:
  - Checks the models on the controller, sends the files that the device lacks, and starts a detached job there.
  - The job builds each stale engine, proves it by real inferences, and switches all of them live together.
  - An engine is built again only if its key has changed, or its file is missing or damaged.
  - If the inventory has a P(edgefleet.jetson.build_facts#inventory) source, the host's facts are written.
  - It takes no C(async), since the job is detached already. Set O(wait=false) instead.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes
  - edgefleet.jetson.model
  - edgefleet.jetson.variables
options:
  wait:
    description:
      - Whether to follow the job to its end.
      - With V(false), follow it with M(edgefleet.jetson.trt_engines_wait). More hosts than forks then build at once.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Build XFeat
  edgefleet.jetson.trt_engines:
    models:
      - name: xfeat_backbone
        onnx: models/xfeat_backbone.onnx
        precision: fp16
        shapes:
          image: {min: 1x3x240x320, opt: 1x3x640x640, max: 1x3x1088x1920}
  become: true
"""

RETURN = r"""
reasons:
  description: Why there was work.
  returned: success
  type: list
  elements: str
  sample: ["xfeat_backbone: TensorRT changed from 10.3.0.30 to 10.7.0.23"]
job:
  description: The number of the job to wait for; null if there is none.
  returned: success
  type: int
built:
  description: The engines that were built, or in check mode would be.
  returned: unless O(edgefleet.jetson.trt_engines#module:wait=false) left a job running
  type: list
  elements: str
engines:
  description: Each engine by name, as in the build facts.
  returned: unless O(edgefleet.jetson.trt_engines#module:wait=false) left a job running
  type: dict
cause:
  description: The kind of failure.
  returned: failure
  type: str
  sample: unsupported_op
"""
