#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: _rollout
short_description: One step of the collection's playbooks
version_added: 0.1.0
description:
  - Private. Its steps may change in any release; use the playbooks.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes
options:
  step:
    description: The step.
    type: str
    required: true
  given:
    description: Its arguments.
    type: dict
    default: {}
"""

EXAMPLES = r"""
# The collection's playbooks call this module. Yours do not.
"""

RETURN = r"""
status:
  description: The host's status, as in the build facts.
  returned: by the steps that decide it
  type: str
"""
