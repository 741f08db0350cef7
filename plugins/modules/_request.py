#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
module: _request
short_description: Serve the collection's actions on a device that cannot be piped to
extends_documentation_fragment: [edgefleet.jetson.attributes.private, edgefleet.jetson.attributes.request]
"""

import base64
import io
import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._agent.serving import serve
from ..module_utils._module import answer


class QuietModule(AnsibleModule):
    """The request has secrets and files. It is not no_log, since ansible-core 2.22 sends such a value back whole."""

    def log(self, msg: str, log_args: object = None) -> None:
        """Ansible would write the arguments to the device's journal."""


def main() -> None:
    module = QuietModule(argument_spec={"request": {"type": "str", "required": True}}, supports_check_mode=True)
    request = json.loads(module.params.pop("request"))  # what stays in the params is returned with the result
    body = io.BytesIO(base64.b64decode(request.pop("body")))
    answer(module, lambda: {"reply": json.dumps(serve(request, body))})


if __name__ == "__main__":
    main()
