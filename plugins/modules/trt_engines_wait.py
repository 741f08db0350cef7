#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: trt_engines_wait
short_description: Follow a build job to its end
version_added: 0.1.0
description:
  - Shows the progress of a job that M(edgefleet.jetson.trt_engines) started, and resumes it after a reset.
  - It takes no C(async), which would not outlive that reset.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes
  - edgefleet.jetson.variables.root
  - edgefleet.jetson.variables.reconnect
options:
  job:
    description: The number of the job. With none, and in check mode, there is nothing to do.
    type: int
  return_engines:
    description: With V(false) the result lacks RV(engines), all of which Ansible would print with a failure.
    type: bool
    version_added: 0.2.0
    default: true
"""

EXAMPLES = r"""
- name: Start the builds on all hosts
  edgefleet.jetson.trt_engines:
    models: "{{ my_models }}"
    wait: false
  become: true
  register: started

- name: Wait for them
  edgefleet.jetson.trt_engines_wait:
    job: "{{ started.job }}"
  become: true
"""

RETURN = r"""
built:
  description: The engines that were built.
  returned: if there was a job
  type: list
  elements: str
degraded:
  description: The live engines that were built with other settings than declared.
  returned: if there was a job
  type: list
  elements: str
engines:
  description: Each engine by name, as in the build facts.
  returned: if there was a job, and O(return_engines=true)
  type: dict
cause:
  description: The kind of failure.
  returned: failure
  type: str
"""
