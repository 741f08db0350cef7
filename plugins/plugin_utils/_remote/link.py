# GNU General Public License v3.0+ (see COPYING)
"""The base of every action: calls to a device, over a link that may drop."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._errors import FleetError, explain
from .._variables import plain
from .progress import Progress

T = TypeVar("T")
_KEEPALIVES = "-o ServerAliveInterval=10 -o ServerAliveCountMax=3"
_MAX_PAUSE_SECONDS = 10
# A board that is going down kills modules before it drops the link. A module that keeps dying is broken.
_DEATHS_FORGIVEN = 3


class LinkLost(FleetError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "unreachable")


class ModuleDied(FleetError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "module")


class DeviceAction(ActionBase):
    """Subclasses write ``act``, and raise FleetError to fail."""

    TRANSFERS_FILES = False
    _supports_check_mode = True

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars: dict[str, Any] = task_vars or {}
        self.host = str(self.task_vars.get("inventory_hostname", ""))
        self.check_mode = bool(self._task.check_mode)
        self._discovered: dict[str, Any] = {}
        self._supply_connection_defaults()
        try:
            result = self.act(plain(self._task.args))
        except (FleetError, OSError) as error:
            failure = explain(error)
            # A rollout must record a lost host, and Ansible runs no rescue for one that is unreachable.
            unreachable = isinstance(error, LinkLost) and "_rollout_stage" not in self.task_vars
            result = {"unreachable" if unreachable else "failed": True, "msg": failure.message, "cause": failure.cause}
        finally:
            with contextlib.suppress(AnsibleError):
                self._remove_tmp_path(self._connection._shell.tmpdir)
        if self._discovered:
            result["ansible_facts"] = {**self._discovered, **result.get("ansible_facts", {})}
        return result

    def _supply_connection_defaults(self) -> None:
        """Installed, the collection has no ansible.cfg of its own. What the user has set stays."""
        connection = self._connection
        # Locally it saves nothing, and under PYTHONUNBUFFERED Python reads a piped module, model and all, byte by byte.
        if connection.has_option("pipelining") and connection.transport != "local":
            # By now Ansible has put its own default among the task's variables. `vars` is from before that.
            declared = self.task_vars.get("vars") or self.task_vars["hostvars"][self.host]
            _, origin = constants.config.get_config_value_and_origin(
                "pipelining", plugin_type="connection", plugin_name=connection._load_name, variables=declared
            )
            if origin == "default":
                connection.set_option("pipelining", True)
        if connection.has_option("ssh_extra_args"):  # ssh takes the first value that it meets, and these come last
            connection.set_option("ssh_extra_args", f"{connection.get_option('ssh_extra_args') or ''} {_KEEPALIVES}")

    def controller_python(self) -> str | None:
        """Where the device is the controller, TensorRT-RTX is likeliest to be in Ansible's own environment."""
        return self.task_vars.get("ansible_playbook_python") if self._connection.transport == "local" else None

    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None:
        wave = self.task_vars.get("_rollout_wave", {}).get("wave")
        self._display.display(Progress(self.host, wave, model, phase, int(seconds)).line())

    def module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        fqcn = name if "." in name else f"edgefleet.jetson.{name}"
        try:
            result = self._execute_module(fqcn, dict(arguments), task_vars=self.task_vars)
        except AnsibleConnectionFailure as error:
            raise LinkLost(" ".join(str(error).split())) from None
        except AnsibleError as error:
            raise ModuleDied(str(error)) from None
        facts = result.get("ansible_facts", {})
        self._discovered.update({key: value for key, value in facts.items() if key.startswith("discovered_")})
        if result.get("cause") == "unreachable":
            raise LinkLost(result["msg"])
        if result.get("failed") and "cause" in result:
            raise FleetError(result["msg"], result["cause"])
        if result.get("failed"):
            said = (result.get("module_stderr") or result.get("module_stdout") or "").strip()[-600:]
            raise ModuleDied(f"{result.get('msg')} {said}".strip())
        return dict(result)

    def call(self, module: str, **request: Any) -> dict[str, Any]:
        """Request and reply travel as one string each: Ansible walks every value of a structure, several times."""
        return dict(json.loads(self.module(module, {"request": json.dumps(request)})["reply"]))

    def reconnect(self) -> None:
        self._connection._shell.tmpdir = None
        with contextlib.suppress(AnsibleError):
            self._connection.reset()

    def patiently(self, call: Callable[[], T], seconds: float) -> T:
        """Ride out a dropped link or a reboot."""
        lost_at, pause, deaths = None, 0.5, 0
        while True:
            try:
                return call()
            except ModuleDied:
                deaths += 1
                if deaths > _DEATHS_FORGIVEN:
                    raise
            except LinkLost as error:
                if lost_at is None:
                    lost_at = time.monotonic()
                    self.progress(None, f"does not answer; waiting up to {seconds:g} s")
                if time.monotonic() - lost_at >= seconds:
                    raise LinkLost(
                        f"The device stopped answering, and was not back within {seconds:g} s. Check its power and "
                        f"link, then run again: a job that it had is picked up. {error.message}"
                    ) from None
            time.sleep(pause)
            pause = min(pause * 1.5, _MAX_PAUSE_SECONDS)
            self.reconnect()
