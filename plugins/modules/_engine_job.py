#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: _engine_job
short_description: Serve the collection's actions on a device
extends_documentation_fragment: [edgefleet.jetson.attributes.private, edgefleet.jetson.attributes.request]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._agent.requests import Requests
from ..module_utils._contract.codec import encode
from ..module_utils._module import REQUEST_OPTION, answer


def main() -> None:
    module = AnsibleModule(argument_spec=REQUEST_OPTION, supports_check_mode=True)
    request = json.loads(module.params["request"])
    root, now, operation = map(request.pop, ("root", "now", "operation"))
    answer(module, lambda: {"reply": json.dumps(encode(getattr(Requests(root, now), operation)(**request)))})


if __name__ == "__main__":
    main()
