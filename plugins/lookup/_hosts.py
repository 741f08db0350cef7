# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: _hosts
short_description: The hosts of one play of the collection's playbooks
version_added: 0.1.0
description: Private. It hands the rollout's plan to C(hosts) and C(serial), which cannot read a host's variables.
author: The edgefleet.jetson maintainers
options:
  _terms:
    description: V(fleet), V(waiting), V(waves) or V(bad).
    required: true
"""

import re
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.internals import limit_matches_nothing
from ..plugin_utils._ansible.ledger import Ledger
from ..plugin_utils._plan import rollout


def _pattern(name: str) -> str:
    """Ansible reads a colon, a comma or a bracket in a name as part of a pattern."""
    escaped = re.sub(r"[^\w-]", lambda match: f"\\U{ord(match[0]):08x}", name)
    return name if re.fullmatch(r"[\w.-]+", name) else f"~{escaped}$"


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        if terms == ["fleet"]:
            # With an empty inventory, or only its implicit localhost, Ansible would do nothing and call it a success.
            if limit_matches_nothing(variables["groups"]["all"]):
                raise AnsibleLookupError("No host matched. Add your devices to the inventory, or name it with -i.")
            return [{"hosts": ["all"]}]
        run, records = Ledger().run(), Ledger().records()
        going = [] if run.check_mode or run.has_mistakes else records
        batches = rollout.waves(going, run.policy)
        waves, sizes = [record for batch in batches for record in batch], list(map(len, batches)) or [1]
        bad = [record for record in records if rollout.is_bad(record, run)][: 1 if run.has_mistakes else None]
        chosen = {"waiting": rollout.waiting(going), "waves": waves, "bad": bad}[terms[0]]
        return [{"hosts": [_pattern(each.name) for each in chosen] or ["!all"], "serial": sizes, "any": bool(chosen)}]
