# GNU General Public License v3.0+ (see COPYING)
"""All use of Ansible's private API."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._errors import Cause, FleetError, explain
from .._declaration.variables import plain
from .._transport.link import Link

_KEEPALIVES = "-o ServerAliveInterval=10 -o ServerAliveCountMax=3"
_PYTHON_TOO_OLD = r"requires Python (3\.\d+) or newer on the target"


def run_directory() -> Path:
    """Private to this run, shared by its forks, and removed at its end."""
    return Path(constants.DEFAULT_LOCAL_TMP) / "edgefleet"


def setting(name: str) -> Any:
    return constants.config.get_config_value(name)


def limit_matches_nothing(hosts: list[str]) -> bool:
    limit = context.CLIARGS.get("subset")
    return not context.CLIARGS.get("syntax") and (not hosts or (limit in constants.LOCALHOST and limit not in hosts))


class AnsibleAction(ActionBase, Link):
    """Subclasses write ``act``, and raise FleetError to fail."""

    TRANSFERS_FILES = False
    _supports_check_mode = _supports_async = True
    # Why it takes no async, and what to do instead. None if it does.
    without_async: str | None = "It has work to do on the controller."
    lost_as = "unreachable"

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars: dict[str, Any] = task_vars or {}
        self.host = str(self.task_vars.get("inventory_hostname", ""))
        self.name = str(self._task.action).rpartition(".")[2]  # on 2.18, resolved_action is not the module
        self.check_mode, self.is_async = bool(self._task.check_mode), bool(self._task.async_val)
        self.is_local = self._connection.transport == "local"
        self._discovered: dict[str, Any] = {}
        self._supply_connection_defaults()
        try:
            if self.is_async and self.without_async:
                raise FleetError(f"{self.name} takes no async. {self.without_async}", Cause.USAGE)
            result = self.act(plain(self._task.args))
        except (FleetError, OSError) as error:
            failure = explain(error)
            how = self.lost_as if failure.cause == Cause.UNREACHABLE else "failed"
            result = {how: True, "msg": failure.message, "cause": failure.cause.value}
        finally:
            with contextlib.suppress(AnsibleError):
                if not self.is_async:  # then the job on the device removes it
                    self._remove_tmp_path(self._connection._shell.tmpdir)
        if self._discovered:
            result["ansible_facts"] = {**self._discovered, **result.get("ansible_facts", {})}
        return result

    def _supply_connection_defaults(self) -> None:
        """Installed, the collection has no ansible.cfg of its own. What the user has set stays."""
        connection = self._connection
        # Locally it saves nothing, and under PYTHONUNBUFFERED Python reads a piped module, model and all, byte by byte.
        if connection.has_option("pipelining") and not self.is_local:
            # By now Ansible has put its own default among the task's variables. `vars` is from before that.
            declared = self.task_vars.get("vars") or self.task_vars["hostvars"][self.host]
            _, origin = constants.config.get_config_value_and_origin(
                "pipelining", plugin_type="connection", plugin_name=connection._load_name, variables=declared
            )
            if origin == "default":
                connection.set_option("pipelining", True)
        if connection.has_option("ssh_extra_args"):  # ssh takes the first value that it meets, and these come last
            connection.set_option("ssh_extra_args", f"{connection.get_option('ssh_extra_args') or ''} {_KEEPALIVES}")

    def render(self, value: Any) -> Any:
        return self._templar.template(value)

    def module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        fqcn, wrap = f"edgefleet.jetson.{name}", self.is_async and not self._connection.has_native_async
        try:
            result = self._execute_module(fqcn, dict(arguments), task_vars=self.task_vars, wrap_async=wrap)
        except AnsibleConnectionFailure as error:
            raise FleetError(" ".join(str(error).split()), Cause.UNREACHABLE) from None
        except AnsibleError as error:
            raise FleetError(str(error), Cause.MODULE) from None
        facts = result.get("ansible_facts", {})
        self._discovered.update({key: value for key, value in facts.items() if key.startswith("discovered_")})
        if not result.get("failed"):
            return dict(result)
        if "cause" in result:
            raise FleetError(result["msg"], str(result["cause"]))
        said = (
            f"{result.get('msg')} {(result.get('module_stderr') or result.get('module_stdout') or '').strip()[-600:]}"
        )
        if needed := re.search(_PYTHON_TOO_OLD, said):
            raise FleetError(
                f"This ansible-core needs Python {needed[1]} on a device, and JetPack 5 has 3.8. "
                "For such hosts run from an environment with: pip install 'ansible-core<2.20'",
                Cause.ANSIBLE_VERSION,
            )
        raise FleetError(said.strip(), Cause.MODULE)

    def reconnect(self) -> None:
        self._connection._shell.tmpdir = None
        with contextlib.suppress(AnsibleError):
            self._connection.reset()
