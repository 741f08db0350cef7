# GNU General Public License v3.0+ (see COPYING)
"""Bring one host's engines to what is declared: what the trt_engines actions and the playbooks share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._system.dpkg import upstream_version
from ...module_utils._tensorrt.installation import Installation
from .._declaration.host import Declaration
from .._declaration.preparation import Shipment, prepare
from .._remote.link import DeviceAction
from .._remote.store import RemoteStore
from . import assessment, reporting
from .ledger import HostRecord, Ledger


def _conclude(action: DeviceAction, result: Mapping[str, Any], *, changed: bool) -> dict[str, Any]:
    """Write the facts, and give the task's result."""
    in_rollout = "_rollout_stage" in action.task_vars
    directory = action.task_vars.get("trt_build_facts_directory")
    record = Ledger().record(action.host) if in_rollout else HostRecord(action.host, facts_directory=directory)
    reporting.apply_result(record, result)
    changed = changed and not result.get("failure")
    record.changed |= changed
    if in_rollout:
        Ledger().save(record)
    failure = (
        {"failed": True, "msg": record.failure["message"], "cause": record.failure["cause"]} if record.failure else {}
    )
    return {
        **failure,
        "changed": changed,
        "job": None,
        "built": record.built,
        "degraded": record.degraded,
        "engines": (result.get("survey") or {}).get("engines", {}),
        **({} if in_rollout else {"warnings": record.warnings}),  # a rollout's summary groups them
    }


def follow(action: DeviceAction, root: str, job: int, patience: float) -> dict[str, Any]:
    return _conclude(action, RemoteStore(action, root, patience).follow(job), changed=True)


class HostEngines:
    def __init__(self, action: DeviceAction, declaration: Declaration) -> None:
        self._action, self._declaration = action, declaration
        self._patience = declaration.variables["trt_engines_reconnect_timeout"]
        self._store = RemoteStore(action, declaration.root, self._patience)

    def survey(self) -> dict[str, Any]:
        action, job = self._action, self._declaration.job
        patience = self._patience if "_rollout_stage" in action.task_vars else 0
        return action.patiently(lambda: self._store.survey(job, read_only=action.check_mode), patience)

    def _shipment(self, survey: Mapping[str, Any]) -> Shipment:
        declaration, job = self._declaration, self._declaration.job
        assessment.require_unblocked(survey, declaration, installing=bool(job.upgrade))
        if not job.models:
            return Shipment(job, {})
        installation = assessment.installation_of(survey, declaration)
        if job.upgrade:
            installation = Installation(installation.builder, upstream_version(job.upgrade["version"]), [])
        return prepare(declaration, job, installation)

    def start(self) -> dict[str, Any]:
        """A task's result, with the number of the job if there was work for one."""
        action, declaration, survey = self._action, self._declaration, self.survey()
        reasons = assessment.engine_work(survey)
        if not reasons and not declaration.job.upgrade:
            assessment.require_unblocked(survey, declaration)
            if action.check_mode or not (survey["board"]["is_jetson"] or declaration.job.models):
                return {"changed": False, "job": None, "built": [], "reasons": [], "engines": survey["engines"]}
            return {**_conclude(action, {"survey": survey}, changed=False), "reasons": []}
        shipment = self._shipment(survey)
        result = {"changed": True, "reasons": reasons, "diff": {"prepared": "\n".join(reasons)}}
        if action.check_mode:
            return {**result, "job": None, "built": assessment.builds(survey), "engines": survey["engines"]}
        for reason in reasons[:10]:
            action.progress(None, reason)
        return {**result, "job": self._store.start(shipment, survey["files"], declaration.sources.cache)}

    def stage_upgrade(self) -> str:
        """All that can be found out and fetched while the device is still in service. Returns the version."""
        variables = self._declaration.variables
        offer = self._store.ask("offers", update=True, lock_timeout=variables["tensorrt_apt_lock_timeout"])
        version = self._declaration.version.newest(offer["versions"], offer["problem"])
        self._declaration = upgrading(self._declaration, version)
        survey = self.survey()
        shipment = self._shipment(survey)
        undeclared = sorted(
            set(survey["engines"]) - {model.name for model in shipment.job.models} - set(shipment.job.absent)
        )
        if undeclared:
            raise FleetError(
                f"{', '.join(undeclared)} is live but not declared, so it cannot be checked against the new TensorRT. "
                "Declare it, or give it state: absent.",
                "undeclared",
            )
        allowed = variables["tensorrt_allow_no_way_back"]
        self._store.ask("stage", upgrade=shipment.job.upgrade, allow_no_way_back=allowed)
        self._store.send(shipment, survey["files"])
        return version


def upgrading(declaration: Declaration, version: str) -> Declaration:
    variables = declaration.variables
    wish = {
        "version": version,
        "hold": variables["tensorrt_hold"],
        "lock_timeout": variables["tensorrt_apt_lock_timeout"],
    }
    return declaration.with_job(upgrade=wish)
