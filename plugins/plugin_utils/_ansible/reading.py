# GNU General Public License v3.0+ (see COPYING)
"""From Ansible's variables to any host's declaration, and to what `assign` is told of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ansible.errors import AnsibleError

from ...module_utils._contract.codec import digest_value
from ...module_utils._contract.order import Action
from ...module_utils._errors import Cause, FleetError
from .._compile.recipes import Recipes
from .._compile.releases import compile_release
from .._declaration import pulling
from .._declaration.fetching import Downloads
from .._declaration.host import Declaration, read_declaration
from .._declaration.values import Mistakes, mapping_or_text, nearest, option_names
from .._declaration.variables import VARIABLES, misspellings, named_overrides, plain, read_variables
from .._fleet.hosts import INSTALLING, Declared, Host, Operation, Policy
from .actions import DeviceAction


class _Upgrade(NamedTuple):
    playbook: str
    needed_variables: tuple[str, ...]


_UPGRADES = {
    Operation.UPGRADE: _Upgrade("upgrade_tensorrt", ("tensorrt_version",)),
    Operation.JETPACK: _Upgrade("upgrade_jetpack", ("rollout_jetpack_tasks", "rollout_jetpack_l4t")),
}
# A rollback must work even when the models are what is broken.
_WITHOUT_MODELS = (Operation.ROLLBACK, Operation.DOCTOR, Operation.UNINSTALL, Operation.ENROLL, Operation.PRUNE)
_DOWNLOADS = {Operation.VALIDATE: Downloads.AND_CHECK, Operation.ROLLBACK: Downloads.NEVER}
# These use SSH even for a host that pulls.
_OVER_SSH = (Operation.PROVISION, Operation.DOCTOR, Operation.COMPARE, Operation.UNINSTALL)


class ReadHost(NamedTuple):
    host: Host
    declaration: Declaration


class Reader:
    """Most hosts are declared alike, so each declaration is read once.

    ``read_before`` looks one up among the ``declarations`` of an earlier task.
    """

    def __init__(
        self,
        action: DeviceAction,
        operation: Operation,
        read_before: Callable[[str], Declaration | None] = lambda variables_digest: None,
    ) -> None:
        self._action = action
        self._operation = operation
        self._read_before = read_before
        self.declarations: dict[str, Declaration] = {}  # by the digest of their variables
        self._last_host: str | None = None
        self._last_source: Mapping[str, Any] = {}

    def _source(self, host: str) -> Mapping[str, Any]:
        """Ansible merges a host's variables anew each time that they are asked for."""
        variables = self._action.task_vars
        if host != self._last_host:
            self._last_source = variables if host == self._action.host else variables["hostvars"][host]
            self._last_host = host
        return self._last_source

    def text(self, host: str, variable: str) -> str | None:
        return self._variables(host, self._source(host), [variable]).get(variable) or None

    def pulls(self, host: str) -> bool:
        """Reads only edgefleet_pull. A mistake in it counts as pulling, and shows when the whole host is read."""
        with contextlib.suppress(FleetError):
            value = self._variables(host, self._source(host), ["edgefleet_pull"]).get("edgefleet_pull")
            return value not in (None, "") and pulling.read_access(value) is not None
        return True

    def _variables(self, host: str, source: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
        needs_rendering = host == self._action.host  # hostvars render those of other hosts

        def value_of(name: str) -> Any:
            return plain(self._action.render(source[name]) if needs_rendering else source[name])

        try:
            return {name: value_of(name) for name in names if name in source}
        except AnsibleError as error:
            raise FleetError(" ".join(str(error).split()), Cause.DECLARATION) from None

    def _group(self, host: str, source: Mapping[str, Any], variable: str | None) -> str | None:
        if not variable:
            return None
        value = self._variables(host, source, [variable]).get(variable)
        if value in (None, "") or isinstance(value, list | dict):
            message = f"rollout_group_by names {variable}, and this host has no single value for that. Give it one."
            raise FleetError(message, Cause.DECLARATION)
        return str(value).strip().lower()

    def _given(self, host: str, source: Mapping[str, Any], mistakes: Mistakes) -> dict[str, Any]:
        """The host's variables as they were typed, with what the operation adds or takes away."""
        given = self._variables(host, source, VARIABLES)
        if upgrade := _UPGRADES.get(self._operation):
            has_all_needed = all(given.get(name) for name in upgrade.needed_variables)
            if not has_all_needed or given.get("trt_engines_only"):
                needed = " and ".join(upgrade.needed_variables)
                mistakes.add("", f"{upgrade.playbook} needs {needed}, and all models: unset trt_engines_only.")
        if self._operation != Operation.JETPACK:
            given.pop("rollout_jetpack_tasks", None)
        if self._operation == Operation.AUDIT:
            given["trt_engines_deep_check"] = True
        given["trt_engines_rtx_python"] = self._action.rtx_python(given.get("trt_engines_rtx_python"))
        named = mapping_or_text(given.get("trt_engines_named_overrides") or {})
        given["trt_engines_named_overrides"] = named | self._variables(host, source, named_overrides(source))
        return given

    def _declaration(self, given: Mapping[str, Any], *, with_models: bool) -> Declaration:
        variables_digest = digest_value([repr(given), with_models])
        if variables_digest not in self.declarations:
            self.declarations[variables_digest] = self._read_before(variables_digest) or read_declaration(
                given,
                with_models=with_models,
                with_source=self._operation in INSTALLING,
                tries_source=self._operation == Operation.VALIDATE,
                downloads=_DOWNLOADS.get(self._operation, Downloads.IF_NEEDED),
                recall=Recipes(self._action.log_directories).recall,
                tell=self._action.progress,
            )
        return self.declarations[variables_digest]

    def _in_full(self, given: Mapping[str, Any]) -> Declaration | None:
        """The declaration with every model. None if one of them cannot be read."""
        with contextlib.suppress(FleetError):
            declaration = self._declaration({**given, "trt_engines_only": []}, with_models=True)
            return declaration if declaration.is_whole else None
        return None

    def _check_for_the_operation(self, declaration: Declaration, mistakes: Mistakes) -> None:
        if self._operation in _UPGRADES and declaration.order.action == Action.STAGE:
            mistakes.add("", "an upgrade cannot be staged: the live engines would not load. Unset trt_engines_stage.")
        if declaration.edgefleet_pull and self._operation not in _OVER_SSH:
            for refusal in pulling.refusals(declaration.order, vars(declaration)):
                mistakes.add("", refusal)

    def read(self, host: str) -> ReadHost:
        """Raises FleetError with every mistake that it finds."""
        source = self._source(host)
        mistakes = Mistakes()
        mistakes.found += misspellings(source)
        with mistakes.at():
            given = self._given(host, source, mistakes)
            declaration = self._declaration(given, with_models=self._operation not in _WITHOUT_MODELS)
            self._check_for_the_operation(declaration, mistakes)
            group = self._group(host, source, declaration.rollout_group_by)
        mistakes.raise_any()

        declared: Declared | None = compile_release(declaration)
        only = None
        if self._operation == Operation.ROLLBACK or given.get("trt_engines_only"):
            whole = self._in_full(given)
            if self._operation == Operation.ROLLBACK:
                declaration = whole or declaration
            else:
                only = declared
            declared = compile_release(whole) if whole else None
        if self._operation == Operation.ACTIVATE:
            declaration = declaration.with_order(action=Action.ACTIVATE)
        options = declaration.order.options
        host_and_groups = {host, *plain(source["group_names"])}
        described = Host(
            host,
            declared,
            only,
            rollback_to=declaration.trt_engines_rollback_to,
            stages=declaration.order.action == Action.STAGE and self._operation != Operation.ROLLBACK,
            retries=options.retry,
            forces=options.force,
            ring=declaration.rollout_stop_after,
            group=group,
            group_limit=declaration.rollout_max_per_group,
            is_named_canary=not host_and_groups.isdisjoint(declaration.rollout_canaries),
            has_tasks_after=declaration.rollout_after_tasks is not None,
            has_tasks_before=declaration.rollout_before_tasks is not None,
            window=declaration.rollout_window,
        )
        return ReadHost(described, declaration)

    def _model_names(self, hosts: Iterable[str], wanted: set[str]) -> set[str]:
        """The names of the hosts' models. It stops at the host with which it has all the ``wanted`` ones."""
        names: set[str] = set()
        for host in hosts:
            models = plain(self._action.task_vars["hostvars"][host].get("trt_engines_models"))
            names |= {str(option_names(model).get("name")) for model in models or [] if isinstance(model, dict)}
            if wanted <= names:
                break
        return names

    def policy(self, hosts: Iterable[str], mistakes: Mistakes) -> Policy:
        """What is declared once for the whole run. It is read from the first host."""
        first_host = self._action.host
        groups = self._action.task_vars["groups"]
        variables = read_variables(self._variables(first_host, self._source(first_host), VARIABLES), mistakes)
        for name in variables["rollout_canaries"]:
            if name not in groups and name not in groups["all"]:
                mistakes.add("rollout_canaries", f"there is no host or group {name!r}. {nearest(name, groups['all'])}")
        only = set(variables["trt_engines_only"])
        names = self._model_names(hosts, only) if only else set()
        if names:
            for name in sorted(only - names):
                mistakes.add("trt_engines_only", f"there is no model {name!r}. {nearest(name, names)}")
        variable_of = {name: f"rollout_{name}" for name in vars(Policy())}
        return Policy(**{name: variables[variable] for name, variable in variable_of.items() if variable in variables})
