#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: _engine_survey
short_description: Survey a device for the collection's actions
extends_documentation_fragment: [edgefleet.jetson.attributes.private, edgefleet.jetson.attributes.request]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._agent.survey import answer_survey
from ..module_utils._module import REQUEST_OPTION, answer


def main() -> None:
    module = AnsibleModule(argument_spec=REQUEST_OPTION, supports_check_mode=True)
    request = json.loads(module.params["request"])
    answer(module, lambda: {"reply": json.dumps(answer_survey(**request).to_json())})


if __name__ == "__main__":
    main()
