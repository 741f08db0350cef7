# GNU General Public License v3.0+ (see COPYING)
"""The first play: check the declarations, then look at every device once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._errors import FleetError, explain
from ...module_utils._system.digests import digest_value
from .._declaration.host import Declaration, read_declaration
from .._declaration.preparation import prepare
from .._declaration.values import Mistakes, nearest, option_names
from .._remote.link import DeviceAction, LinkLost
from .._remote.store import RemoteStore
from .._variables import SPECS, misspellings, plain, read_variables
from . import assessment, reporting
from .ledger import HostRecord, Ledger
from .rollout import FAILED, Policy, read_policy

_NO_SOURCE = (
    "The inventory has no build_facts source, so no facts were kept. Add one: plugin: edgefleet.jetson.build_facts"
)


def _variables(source: Mapping[str, Any], render: Callable[[Any], Any]) -> dict[str, Any]:
    try:
        return read_variables(source, render)
    except AnsibleError as error:
        raise FleetError(" ".join(str(error).split()), "declaration") from None


def declaration_of(action: DeviceAction, operation: str, variables: Mapping[str, Any] | None = None) -> Declaration:
    variables = variables or _variables(action.task_vars, action._templar.template)
    if operation == "upgrade" and (variables["tensorrt_version"] is None or variables["trt_engines_only"]):
        raise FleetError(
            "upgrade_tensorrt needs tensorrt_version, and all models: unset trt_engines_only.", "declaration"
        )
    if operation == "rollback":  # it must work even when the models are what is broken
        return read_declaration(variables, with_models=False).with_job(action="rollback")
    return read_declaration(variables)


def _declared_names(hostvars: Mapping[str, Any], hosts: list[str], wanted: set[str]) -> set[str]:
    names: set[str] = set()
    for host in hosts:
        models = plain(hostvars[host].get("trt_engines_models"))
        names |= {str(option_names(each).get("name")) for each in models or [] if isinstance(each, dict)}
        if wanted <= names:
            break
    return names


def _fleet_policy(action: DeviceAction, variables: Mapping[str, Any], operation: str) -> Policy:
    """What is declared once for the whole run. It is read from the first host."""
    mistakes, policy, groups = Mistakes(), Policy(), action.task_vars["groups"]
    with mistakes.at():
        policy = read_policy(variables)
    for name in variables["rollout_canaries"]:
        if name not in groups and name not in groups["all"]:
            mistakes.add("rollout_canaries", f"there is no host or group {name!r}. {nearest(name, groups['all'])}")
    only = set(variables["trt_engines_only"])
    if only:
        names = _declared_names(action.task_vars["hostvars"], list(action.task_vars["ansible_play_hosts_all"]), only)
        for name in sorted(only - names) if names else []:
            mistakes.add("trt_engines_only", f"there is no model {name!r}. {nearest(name, names)}")
    mistakes.raise_any()
    # Going back is urgent, and what it goes back to has run before.
    return policy._replace(canaries=False, waves=["100%"], max_failures="100%") if operation == "rollback" else policy


def check_declarations(action: DeviceAction, operation: str) -> dict[str, Any]:
    """Check the first host's, which most share. Only if they are wrong, gather every host's mistakes at once."""
    ledger, first = Ledger(), Mistakes()
    ledger.begin({"operation": operation, "check_mode": action.check_mode, "policy": Policy(), "waves": 0})
    for misspelling in misspellings(action.task_vars):
        first.add("", misspelling)
    with first.at():
        variables = _variables(action.task_vars, action._templar.template)
        with first.at():
            ledger.update({"policy": _fleet_policy(action, variables, operation)})
        declaration_of(action, operation, variables)
    if not first.found:
        return {"mistakes": False}
    known: dict[str, list[str]] = {}
    for position, host in enumerate(action.task_vars["ansible_play_hosts_all"]):
        own = first if host == action.host else Mistakes()
        with own.at():
            if own is not first:
                variables = _variables(action.task_vars["hostvars"][host], lambda value: value)
                key = digest_value(repr(variables))
                if key in known:
                    own.found = known[key]
                else:
                    known[key] = own.found
                    declaration_of(action, operation, variables)
        if own.found:
            failure = FleetError("\n".join(dict.fromkeys(own.found)), "declaration").to_json()
            ledger.save(HostRecord(host, position, "failed", failure=failure))
    return {"mistakes": True}


class HostSurvey:
    def __init__(self, action: DeviceAction, operation: str) -> None:
        self._action, self._operation = action, operation
        directory = action.task_vars.get("trt_build_facts_directory")
        position = list(action.task_vars["ansible_play_hosts_all"]).index(action.host)
        self._record = HostRecord(action.host, position, facts_directory=directory and str(directory))
        self._turn: dict[str, Any] = {}  # what the rollout role is to do

    def _ask(self, declaration: Declaration) -> dict[str, Any]:
        operation, variables, job = self._operation, declaration.variables, declaration.job
        base = {name.removeprefix("jetson_base_"): variables[name] for name in SPECS["jetson_base"]}
        return RemoteStore(self._action, declaration.root, 0).survey(
            job,
            read_only=self._action.check_mode or operation == "audit",
            deep=operation == "audit",
            drop_partial=operation == "rebuild",
            power_mode=declaration.power_mode,
            ask_busy=operation != "audit",
            provision={"base": base, "hold": variables["tensorrt_hold"]} if operation == "provision" else None,
        )

    def _installation_work(self, survey: Mapping[str, Any], declaration: Declaration) -> list[str]:
        """Why this operation will install another TensorRT, if it will."""
        found, wish, options = survey["tensorrt"], declaration.version, declaration.job.options
        if self._operation not in ("provision", "upgrade") or (found and wish.matches(found["version"])):
            return []
        if options.trtexec or options.builder == "rtx" or not survey["board"]["is_jetson"]:
            raise FleetError(
                "Only the TensorRT in a Jetson's own packages can be installed or upgraded. "
                "Change this one yourself, then run rebuild_engines.",
                "tensorrt_version",
            )
        if self._operation == "provision" and not (found and survey["release"]):
            return [f"TensorRT {wish.text}".strip() + " is not installed"]
        if self._operation == "upgrade" and found:
            return [f"TensorRT is {found['version']}, not {wish.text}"]
        return []  # the version check then names the right playbook

    def _assess(self, survey: Mapping[str, Any], declaration: Declaration) -> None:
        record, job, going_back = self._record, declaration.job, self._operation == "rollback"
        record.degraded = reporting.degraded_engines(survey)
        record.reasons = assessment.engine_work(survey) + assessment.engine_notes(survey)
        installing = self._installation_work(survey, declaration)
        power, changes_gpu = ([], False) if going_back else assessment.power_work(survey, declaration)
        base, packages = (survey.get("provision", {}).get(name, []) for name in ("base", "packages"))
        record.reasons = [*base, *installing, *packages, *power, *record.reasons]
        record.warnings += assessment.require_unblocked(survey, declaration, installing=bool(installing))
        engines = assessment.engine_work(survey)
        everything = [model.name for model in job.models]
        record.builds = everything if installing or changes_gpu else assessment.builds(survey)
        own_job = bool(engines) if going_back else self._operation == "upgrade" and bool(installing)
        needs = {
            "jetson_base": base,
            "tensorrt": self._operation == "provision" and (installing or packages),
            "jetson_power": power,
            "trt_engines": (engines or record.builds) and not own_job,
        }
        roles = [role for role, needed in needs.items() if needed]
        self._turn = {"roles": roles, "own_job": own_job, "tasks": declaration.user_tasks}
        record.needs_upgrade = own_job and not going_back
        record.status = "stale" if record.reasons else "current"
        record.has_work = bool(roles or own_job) and self._operation != "audit"
        if record.has_work and survey["busy"]:
            raise assessment.error_of(survey["busy"])
        if record.has_work and "trt_engines" in roles and job.models and not installing:
            shipment = prepare(declaration, job, assessment.installation_of(survey, declaration))
            record.bytes_to_send = shipment.bytes_lacking(survey["files"])
        last_failure = (survey["last_job"] or {}).get("failure")
        if last_failure and last_failure["cause"] != "busy" and record.builds:
            record.failed_before = True
            if self._operation == "audit":
                raise assessment.error_of(last_failure)
        if not record.has_work and (standing := assessment.standing_failure(survey)):
            raise standing

    def _survey(self) -> None:
        record, action, survey = self._record, self._action, None
        previous = reporting.facts_store(record).previous(record.name)
        record.failed_before = previous["status"] in FAILED
        try:
            declaration = declaration_of(action, self._operation)
            named = set(declaration.variables["rollout_canaries"])
            record.named_canary = bool(named & {record.name, *action.task_vars["group_names"]})
            survey = self._ask(declaration)
            models = sorted((model.name, model.onnx) for model in declaration.job.models)
            if not survey["board"]["is_jetson"] and not declaration.variables["trt_engines_models"]:
                record.status = "skipped"
                return
            record.kind = digest_value([survey["board"]["module"], (survey["tensorrt"] or {}).get("version"), models])
            self._assess(survey, declaration)
        except LinkLost as error:
            record.status, record.failure = "offline", error.to_json()
        except (FleetError, OSError) as error:
            record.fail(explain(error))
        if action.check_mode or (record.failure or {}).get("cause") == "declaration":
            return
        reporting.write_facts(record, survey)
        record.warnings += [] if record.facts_directory else [_NO_SOURCE]

    def run(self) -> dict[str, Any]:
        record = self._record
        try:
            self._survey()
        except (FleetError, OSError) as error:  # the facts cannot be kept
            record.fail(explain(error))
        Ledger().save(record)
        result: dict[str, Any] = {"status": record.status, **self._turn}
        if self._action.check_mode and record.has_work:
            planned = [*record.reasons, *(f"build {name}" for name in record.builds)]
            result.update(changed=True, diff={"prepared": "\n".join(f"{record.name}: {line}" for line in planned)})
        return result
