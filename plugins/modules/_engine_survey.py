#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: _engine_survey
short_description: Survey a device for the collection's actions
version_added: 0.1.0
description:
  - Private. Its request and reply may change in any release; use M(edgefleet.jetson.trt_engines).
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - edgefleet.jetson.attributes.info
options:
  request:
    description: The request, as JSON. In check mode the actions send only those that change nothing.
    type: str
    required: true
"""

EXAMPLES = r"""
# The collection's actions call this module. Playbooks do not.
"""

RETURN = r"""
reply:
  description: The reply, as JSON.
  returned: success
  type: str
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import REQUEST_OPTION, answer
from ..module_utils._store.survey import answer_survey


def main() -> None:
    module = AnsibleModule(argument_spec=REQUEST_OPTION, supports_check_mode=True)
    request = json.loads(module.params["request"])
    answer(module, lambda: {"reply": json.dumps(answer_survey(**request))})


if __name__ == "__main__":
    main()
