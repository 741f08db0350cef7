# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode, and tell what would change without changing it.
    support: full
  diff_mode:
    description: In diff mode, tells what has changed or would change.
    support: full
  idempotent:
    description: A second run with the same arguments changes nothing.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: It changes nothing on the device.
  diff_mode:
    description: In diff mode, tells what has changed or would change.
    support: N/A
    details: It changes nothing on the device.
  idempotent:
    description: A second run with the same arguments changes nothing.
    support: full
"""

    ASYNC = r"""
options: {}
attributes:
  async:
    description: Can run in the background, with the C(async) keyword.
    support: full
"""

    PRIVATE = r"""
options: {}
description: Private to the collection's playbooks and actions. It may change in any version.
version_added: 0.1.0
author: The edgefleet.jetson maintainers
"""

    REQUEST = r"""
options:
  request:
    description: The request, as JSON. In check mode the actions send only those that change nothing.
    type: str
    required: true
"""
