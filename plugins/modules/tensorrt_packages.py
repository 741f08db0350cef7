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
