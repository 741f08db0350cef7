# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: _hosts
short_description: The hosts of one play of the collection's playbooks
version_added: 0.1.0
description: Private. It hands a run's hosts to C(hosts), which cannot read a host's variables.
author: The edgefleet.jetson maintainers
options:
  _terms:
    description: V(inventory), V(fleet), V(surveyed) or V(bad).
    required: true
"""

import re
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.internals import limit_matches_nothing, matching_hosts, renderer_of
from ..plugin_utils._ansible.ledger import RunLedger
from ..plugin_utils._declaration.variables import plain

_FLEET = "edgefleet_hosts"


def _pattern(name: str) -> str:
    """Ansible reads a colon, a comma or a bracket in a name as part of a pattern."""
    if re.fullmatch(r"[\w.-]+", name):
        return name
    escaped = re.sub(r"[^\w-]", lambda match: f"\\U{ord(match[0]):08x}", name)
    return f"~{escaped}$"


def _declared(variables: Any, render: Callable[[Any], Any]) -> Any:
    """A play's hosts cannot read the inventory's variables, so one host of each group is asked."""
    if _FLEET in variables or "hostvars" not in variables:
        return plain(render(variables.get(_FLEET)))
    asked = {hosts[0] for hosts in variables["groups"].values() if hosts}
    answers = [plain(variables["hostvars"][host].get(_FLEET)) for host in sorted(asked)]
    distinct = {str(answer): answer for answer in answers if answer}
    if len(distinct) > 1:
        raise AnsibleLookupError(f"{_FLEET} is {' and '.join(distinct)} for different hosts. Set it once, for all.")
    return next(iter(distinct.values()), None)


def _patterns(hosts: list[str]) -> list[str]:
    return [_pattern(host) for host in hosts] or ["!all"]


def _bad_hosts(ledger: RunLedger) -> list[str]:
    """The hosts that the last play fails. One will do where the whole run was refused."""
    run = ledger.run()
    run_state = ledger.run_state()
    bad = [host for host, verdict in run_state.verdicts.items() if verdict.is_bad(run)]
    return bad[:1] if run.has_mistakes or run_state.refusal else bad


class LookupModule(LookupBase):
    def _fleet(self, variables: Any) -> list[str]:
        declared = _declared(variables, renderer_of(self))
        if declared is None:
            return ["all"]
        patterns = list(map(str, declared if isinstance(declared, list) else [declared]))
        if not any(map(str.strip, patterns)) or not matching_hosts(patterns, variables):
            raise AnsibleLookupError(f"No host matched {_FLEET}, which is {declared!r}. Name a group of the inventory.")
        return patterns

    def _surveyed(self, ledger: RunLedger, variables: Any) -> list[str]:
        run = ledger.run()
        pulling = set(ledger.pulling())
        if not (run.round or run.has_mistakes or pulling):
            return self._fleet(variables)
        in_round = [] if run.has_mistakes else ledger.note("round").get("hosts", run.hosts)
        over_ssh = [host for host in in_round if host not in pulling]
        return _patterns(over_ssh or in_round[:1])  # a play needs a host

    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        if terms == ["inventory"]:
            # With an empty inventory, or only its implicit localhost, Ansible would do nothing and call it a success.
            if limit_matches_nothing(variables["groups"]["all"]):
                raise AnsibleLookupError("No host matched. Add your devices to the inventory, or name it with -i.")
            return [{"hosts": ["all"]}]
        if terms == ["fleet"]:
            return [{"hosts": self._fleet(variables)}]
        if terms == ["surveyed"]:
            return [{"hosts": self._surveyed(RunLedger(), variables)}]
        return [{"hosts": _patterns(_bad_hosts(RunLedger()))}]
