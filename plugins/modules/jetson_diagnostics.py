#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: jetson_diagnostics
short_description: Fetch the evidence of a failed build, as one archive
version_added: 0.1.0
description:
  - Brings versions, packages, the power mode, exact commands, build logs, the black box, dmesg, pstore and the
    previous boot's journal to the controller, as C(<dest>/<host>.tar.gz). Each file is cut to its last 2 MiB.
  - It has no engine, no weights and none of the models' secrets. System logs may name hosts and users.
  - Like a fact, the archive is a reading of the device, so writing it anew does not count as a change.
  - It takes no C(async), since it writes on the controller.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.info
  - edgefleet.jetson.variables.root
options:
  dest:
    description: The directory on the controller. In check mode nothing is written.
    type: str
    default: diagnostics
"""

EXAMPLES = r"""
- name: Fetch the evidence
  edgefleet.jetson.jetson_diagnostics:
  become: true
"""

RETURN = r"""
path:
  description: The archive.
  returned: success
  type: str
"""
