# GNU General Public License v3.0+ (see COPYING)
"""All use of Ansible's private API."""

from __future__ import annotations

import contextlib
import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ansible import constants, context
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils import basic
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from ...module_utils._errors import Cause, FleetError, explain
from ...module_utils._system.files import widen_pipe, write_file
from .._declaration.variables import plain
from .._delivery.link import Body, Link
from .._delivery.zipapp import worker_bytes
from .._fleet.hosts import LARGE_BYTES

_CALLBACKS_OF_LINES = ("default", "awx_display")
_KEEPALIVES = "-o ServerAliveInterval=10 -o ServerAliveCountMax=3"
_BECOME_REFUSED = re.compile(
    r"(Incorrect|Missing) \w+ password|Duplicate become password prompt"
    r"|a password is required|incorrect password attempt"
)
_PYTHON_TOO_OLD = r"requires Python (3\.\d+) or newer on the target"


def run_directory() -> Path:
    """A directory that is private to this run, shared by its forks, and removed at its end."""
    return Path(constants.DEFAULT_LOCAL_TMP) / "edgefleet"


def setting(name: str) -> Any:
    return constants.config.get_config_value(name)


def limit_matches_nothing(hosts: list[str]) -> bool:
    if context.CLIARGS.get("syntax"):
        return False
    limit = context.CLIARGS.get("subset")
    is_implicit_localhost = limit in constants.LOCALHOST and limit not in hosts
    return not hosts or is_implicit_localhost


def matching_hosts(patterns: list[str], variables: Mapping[str, Any]) -> list[str]:
    """The hosts of the whole inventory that match, whatever the limit."""
    return list(plain(lookup_loader.get("ansible.builtin.inventory_hostnames").run(patterns, variables)))


def renderer_of(lookup: LookupBase) -> Callable[[Any], Any]:
    return lookup._templar.template


class AnsibleAction(ActionBase, Link):
    """Subclasses write ``act``, and raise FleetError to fail."""

    TRANSFERS_FILES = False
    _supports_check_mode = _supports_async = True
    # Why the action takes no async, and what to do instead. None for an action that takes async.
    why_no_async: str | None = "It has work to do on the controller."
    lost_as = "unreachable"  # how the result marks a host that does not answer
    # A device that no module can reach must hear so at its survey, not in the middle of its turn.
    oldest_python = basic._PY_MIN

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars: dict[str, Any] = task_vars or {}
        self.host = str(self.task_vars.get("inventory_hostname", ""))
        self.name = str(self._task.action).rpartition(".")[2]  # on 2.18, resolved_action is not the module
        self.check_mode = bool(self._task.check_mode)
        self.is_async = bool(self._task.async_val)
        self.is_local = self._connection.transport == "local"
        self._discovered: dict[str, Any] = {}
        self._supply_connection_defaults()
        try:
            if self.is_async and self.why_no_async:
                raise FleetError(f"{self.name} takes no async. {self.why_no_async}", Cause.USAGE)
            result = self.act(plain(self._task.args))
        except (FleetError, OSError) as error:
            failure = explain(error)
            outcome = self.lost_as if failure.cause == Cause.UNREACHABLE else "failed"
            result = {outcome: True, "msg": failure.message, "cause": failure.cause.value}
        finally:
            with contextlib.suppress(AnsibleError):
                if not self.is_async:  # then the job on the device removes it
                    self._remove_tmp_path(self._connection._shell.tmpdir)
        if self._discovered:
            result["ansible_facts"] = {**self._discovered, **result.get("ansible_facts", {})}
        return result

    def _failure(self, message: str) -> FleetError:
        """Ansible calls a password missing whenever sudo gives up without asking again, though one was given."""
        become = self._connection.become
        if not (become and _BECOME_REFUSED.search(message)):
            return FleetError(message, Cause.MODULE)
        if become.get_option("become_pass"):
            return FleetError(f"{become.name} refuses the password: it is incorrect. Give the right one.", Cause.LOGIN)
        return FleetError(f"{become.name} needs a password. Add -K, or set ansible_become_password.", Cause.LOGIN)

    @contextlib.contextmanager
    def _as_fleet_errors(self) -> Iterator[None]:
        try:
            yield
        except AnsibleConnectionFailure as error:
            raise FleetError(" ".join(str(error).split()), Cause.UNREACHABLE) from None
        except AnsibleError as error:
            raise self._failure(str(error)) from None

    def _declared_variables(self) -> Mapping[str, Any]:
        """The variables as the user has set them. Ansible has by now put the connection's defaults among task_vars."""
        if self._task.delegate_to:
            return self.task_vars["hostvars"].get(self._task.delegate_to) or {}
        manager = self._task.get_variable_manager()
        host = manager._inventory.get_host(self.host)
        return manager.get_vars(play=self._task.get_play(), host=host, task=self._task, include_hostvars=False)

    def _supply_connection_defaults(self) -> None:
        """Installed, the collection has no ansible.cfg of its own. What the user has set stays."""
        connection = self._connection
        # Locally it saves nothing, and under PYTHONUNBUFFERED Python reads a piped module, model and all, byte by byte.
        if connection.has_option("pipelining") and not self.is_local:
            declared = self._declared_variables()
            _, origin = constants.config.get_config_value_and_origin(
                "pipelining", plugin_type="connection", plugin_name=connection._load_name, variables=declared
            )
            if origin == "default":
                connection.set_option("pipelining", True)
        if connection.has_option("ssh_extra_args"):  # ssh takes the first value that it meets, and these come last
            extra_args = connection.get_option("ssh_extra_args") or ""
            connection.set_option("ssh_extra_args", f"{extra_args} {_KEEPALIVES}")

    @property
    def hides_output(self) -> bool:
        return bool(self._task.no_log)

    def tell(self, text: str, *, colour: str | None = None) -> None:
        """Beside a callback that prints a document, such as JSON, the text goes to standard error."""
        if not self.hides_output:
            callback = str(constants.DEFAULT_STDOUT_CALLBACK).rpartition(".")[2]
            Display().display(text, color=colour, stderr=callback not in _CALLBACKS_OF_LINES)

    def warn(self, text: str) -> None:
        if not self.hides_output:
            Display().warning(text)

    def render(self, value: Any) -> Any:
        return self._templar.template(value)

    def worker(self) -> bytes:
        """The zipapp that runs on a device. It is packed once for each run."""
        path = Path(constants.DEFAULT_LOCAL_TMP) / "edgefleet-worker.pyz"
        if not path.exists():
            write_file(path, [worker_bytes()])
        return path.read_bytes()

    def _host_variables(self) -> Mapping[str, Any]:
        """The variables of the host that the connection leads to."""
        return self.task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to) or self.task_vars

    def _python(self) -> str | None:
        """The device's interpreter. Where that is left to discovery, None until a module has run."""
        variables = self._host_variables()
        configured = constants.config.get_config_value("INTERPRETER_PYTHON", variables=variables)
        python = str(self.render(configured) or "auto")
        if not python.startswith("auto"):
            return python
        facts = {**variables.get("ansible_facts", {}), **self._discovered}
        return facts.get("discovered_interpreter_python")

    @property
    def can_stream(self) -> bool:
        return hasattr(self._connection, "_send_initial_data") and self._is_pipelining_enabled("new")

    @contextlib.contextmanager
    def _streaming(self, body: Body) -> Iterator[None]:
        """The ssh plugin takes its input only as one string. It still does the rest, such as sudo's password."""
        connection = self._connection
        ssh_args = connection.get_option("ssh_args")

        def feed(pipe: BinaryIO, head: bytes, *_: Any) -> None:
            widen_pipe(pipe.fileno())
            with contextlib.suppress(BrokenPipeError), pipe:  # the answer, or ssh's exit status, tells why
                pipe.writelines(itertools.chain([head], body.blocks()))

        connection._send_initial_data = feed
        if body.size > LARGE_BYTES:  # weights do not compress, and a shared connection would try to
            rest = [word for word in shlex.split(ssh_args or "") if word != "-C"]
            connection.set_option("ssh_args", shlex.join(["-oControlPath=none", "-oCompression=no", *rest]))
        try:
            yield
        finally:
            del connection._send_initial_data
            connection.set_option("ssh_args", ssh_args)

    def pipe(self, program: str, head: bytes, body: Body | None) -> str | None:
        if self.is_async or not self._is_pipelining_enabled("new"):
            return None
        python = self._python()
        if not python:
            return None
        environment = self._compute_environment_string()
        command = shlex.join([*shlex.split(python), "-IS", "-c", program])
        streaming: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if body is not None and body.size > 0:
            if not self.can_stream:
                return None
            streaming = self._streaming(body)
        with self._as_fleet_errors(), streaming:
            done = self._low_level_execute_command(f"{environment} {command}".strip(), in_data=head)
        return f"{done['stdout']}\n{done['stderr']}"

    def _module_failure(self, result: Mapping[str, Any]) -> FleetError:
        if "cause" in result:
            return FleetError(result["msg"], str(result["cause"]))
        output = result.get("module_stderr") or result.get("module_stdout") or ""
        end_of_output = output.strip()[-600:]
        message = f"{result.get('msg')} {end_of_output}"
        if needed := re.search(_PYTHON_TOO_OLD, message):
            return FleetError(
                f"This ansible-core needs Python {needed[1]} on a device, and JetPack 5 has 3.8. "
                "For such hosts run from an environment with: pip install 'ansible-core<2.20'",
                Cause.ANSIBLE_VERSION,
            )
        return self._failure(message.strip())

    def module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        fqcn = f"edgefleet.jetson.{name}"
        wrap_async = self.is_async and not self._connection.has_native_async
        with self._as_fleet_errors():
            result = self._execute_module(fqcn, dict(arguments), task_vars=self.task_vars, wrap_async=wrap_async)
        facts = result.get("ansible_facts", {})
        self._discovered.update({key: value for key, value in facts.items() if key.startswith("discovered_")})
        if result.get("failed"):
            raise self._module_failure(result)
        return dict(result)

    def reconnect(self) -> None:
        self._connection._shell.tmpdir = None
        with contextlib.suppress(AnsibleError):
            self._connection.reset()
