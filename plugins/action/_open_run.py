# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import RolloutAction, now
from ..plugin_utils._declaration.values import Mistakes, nearest, option_names
from ..plugin_utils._declaration.variables import plain, read_variables
from ..plugin_utils._plan.records import HostRecord, Operation, Policy, Run, Status


class ActionModule(RolloutAction):
    def _model_names(self, wanted: set[str]) -> set[str]:
        names: set[str] = set()
        for host in self.play_hosts():
            models = plain(self.task_vars["hostvars"][host].get("trt_engines_models"))
            names |= {str(option_names(each).get("name")) for each in models or [] if isinstance(each, dict)}
            if wanted <= names:
                break
        return names

    def _policy(self, operation: Operation, mistakes: Mistakes) -> Policy:
        """What is declared once for the whole run. It is read from the first host."""
        variables, groups = read_variables(self.variables(self.host), mistakes), self.task_vars["groups"]
        for name in variables["rollout_canaries"]:
            if name not in groups and name not in groups["all"]:
                mistakes.add("rollout_canaries", f"there is no host or group {name!r}. {nearest(name, groups['all'])}")
        only = set(variables["trt_engines_only"])
        names = self._model_names(only) if only else set()
        for name in sorted(only - names) if names else []:
            mistakes.add("trt_engines_only", f"there is no model {name!r}. {nearest(name, names)}")
        policy = Policy(**{name: variables[key] for name in vars(Policy()) if (key := f"rollout_{name}") in variables})
        # Going back is urgent, and what it goes back to has run before.
        urgent = policy.replace(needs_canaries=False, max_failures="100%")
        return urgent if operation == Operation.ROLLBACK else policy

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check the first host's, which most share. Only if they are wrong, gather every host's mistakes at once."""
        if self.ledger.goes_on():
            self.ledger.transfers.begin()
            return {"mistakes": False}
        run, first = Run(Operation(arguments["operation"]), self.check_mode, started=now()), Mistakes()
        if run.operation == Operation.UNINSTALL and not self.task_vars.get("ansible_limit"):
            raise FleetError("uninstall removes the live engines, so it needs -l with the hosts to take.", Cause.USAGE)
        with first.at():
            run = run.replace(policy=self._policy(run.operation, first))
            self.declaration(run.operation, self.host)
        self.ledger.begin()
        self.ledger.save_run(run.replace(has_mistakes=bool(first.found), in_rounds=self.ledger.outlasts_the_playbook))
        for position, host in enumerate(self.play_hosts() if first.found else []):
            own = first if host == self.host else Mistakes()
            with own.at():
                self.declaration(run.operation, host)
            if own.found:
                failure = FleetError("\n".join(dict.fromkeys(own.found)), Cause.DECLARATION)
                self.ledger.save(HostRecord(host, position, Status.FAILED, failure=failure))
        return {"mistakes": bool(first.found)}
