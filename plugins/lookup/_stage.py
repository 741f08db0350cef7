# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: _stage
short_description: The hosts of one play of the collection's playbooks
version_added: 0.1.0
description:
  - Private. It hands the rollout's plan to C(hosts) and C(serial), which cannot read a host's variables.
author: The edgefleet.jetson maintainers
options:
  _terms:
    description: V(fleet), V(staging), V(canaries), V(waves) or V(bad).
    required: true
"""

RETURN = r"""
_raw:
  description: A mapping of C(hosts) and C(serial).
  type: list
  elements: dict
"""

from typing import Any

from ansible import context
from ansible.constants import LOCALHOST
from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._fleet.ledger import Ledger
from ..plugin_utils._fleet.rollout import Stage, stage_of


def _whole_fleet(hosts: list[str]) -> Stage:
    """With an empty inventory, or limited to its implicit localhost, Ansible would do nothing and call it a success."""
    limit = context.CLIARGS.get("subset")
    if not context.CLIARGS.get("syntax") and (not hosts or (limit in LOCALHOST and limit not in hosts)):
        raise AnsibleLookupError("No host matched. Add your devices to the inventory, or name it with -i.")
    return Stage(["all"], [0])


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        ledger = Ledger()
        stages = [
            _whole_fleet(variables["groups"]["all"])
            if term == "fleet"
            else stage_of(term, ledger.records(), ledger.run())
            for term in terms
        ]
        return [{"hosts": stage.hosts or ["!all"], "serial": stage.sizes} for stage in stages]
