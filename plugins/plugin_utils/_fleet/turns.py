# GNU General Public License v3.0+ (see COPYING)
"""The steps of the playbooks after the survey: staging, a wave, a host's turn, and the end."""

from __future__ import annotations

import os
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...module_utils._errors import FleetError, explain
from .._declaration.values import command
from .._remote.link import DeviceAction
from . import reporting, rollout, summary
from .engines import HostEngines, upgrading
from .ledger import Ledger
from .surveying import declaration_of


def stage_upgrade(action: DeviceAction) -> dict[str, Any]:
    """A host that fails here was never out of service, so it holds nobody."""
    ledger = Ledger()
    record = ledger.record(action.host)
    try:
        record.upgrade = HostEngines(action, declaration_of(action, "upgrade")).stage_upgrade()
    except (FleetError, OSError) as error:
        record.fail(explain(error))
        reporting.write_facts(record, None)
    ledger.save(record)
    return {"changed": record.upgrade is not None, "version": record.upgrade}


def open_wave(action: DeviceAction) -> dict[str, Any]:
    ledger, stage = Ledger(), action._templar.template(action.task_vars["_rollout_stage"])
    run = ledger.run()
    if rollout.halt_reason(ledger.records(), rollout.Policy(*run["policy"])):
        return {"halted": True}
    ledger.update({"waves": run["waves"] + (stage == "waves")})
    for host in action.task_vars["ansible_play_batch"]:
        record = ledger.record(host)
        # A turn that ends in a way that no task can record is so a failure all the same.
        record.stage = stage
        record.fail(FleetError("Its turn did not finish. See the tasks above.", "unfinished"))
        ledger.save(record)
    return {"halted": False, "wave": f"wave {run['waves'] + 1}" if stage == "waves" else "canary"}


def ask_busy(action: DeviceAction, busy_command: Any) -> dict[str, Any]:
    action.call("_engine_job", operation="idle", command=command(busy_command))
    return {}


def start_job(action: DeviceAction) -> dict[str, Any]:
    """The jobs that the trt_engines module does not offer: an upgrade, and a rollback."""
    operation, version = Ledger().run()["operation"], Ledger().record(action.host).upgrade
    declaration = declaration_of(action, operation)
    if operation == "upgrade":
        declaration = upgrading(declaration, str(version))
    started = HostEngines(action, declaration).start()
    return {**started, "root": declaration.root, "patience": declaration.variables["trt_engines_reconnect_timeout"]}


def record_failure(action: DeviceAction, task: str, message: str, cause: str | None) -> dict[str, Any]:
    ledger = Ledger()
    record = ledger.record(action.host)
    if record.failure and record.failure["cause"] not in ("unfinished", cause):
        record.warnings.append(f"{task}: {message}")  # the first failure is the news
    else:
        record.fail(FleetError(message if cause else f"{task}: {message}", cause or "task"))
    reporting.write_facts(record, None)
    ledger.save(record)
    return {"status": record.status}


def close_turn(action: DeviceAction) -> dict[str, Any]:
    """A turn with no job has not written the facts yet."""
    ledger = Ledger()
    record = ledger.record(action.host)
    if record.failure and record.failure["cause"] == "unfinished":
        declaration = declaration_of(action, "rebuild")
        survey = HostEngines(action, declaration).survey()
        reporting.apply_result(record, {"survey": survey})
    record.changed = True
    ledger.save(record)
    return {"status": record.status}


def _artifacts_are_read() -> bool:
    """ansible-runner, and so AWX, sets this variable. Nobody else need pay for carrying every host's facts."""
    return "AWX_ISOLATED_DATA_DIR" in os.environ or bool(constants.config.get_config_value("SHOW_CUSTOM_STATS"))


def summarize(action: DeviceAction) -> dict[str, Any]:
    ledger = Ledger()
    run, records = ledger.run(), ledger.records()
    wrote_facts = not run["check_mode"] and not rollout.has_mistakes(records)
    held = rollout.held(records, rollout.Policy(*run["policy"])) if wrote_facts else {}
    for record in records:
        if record.name in held:
            record.status, record.reasons = "held", [held[record.name], *record.reasons]
            ledger.save(record)
        if record.name in held or (record.failure or {}).get("cause") == "unfinished":
            reporting.write_facts(record, None)
    result = summary.run_result(records, run)
    Display().display("\n".join(result["summary"]), color=constants.COLOR_OK if result["ok"] else constants.COLOR_ERROR)
    artifacts: dict[str, Any] = {"edgefleet_result": result}
    if wrote_facts and _artifacts_are_read():
        known = [
            each for each in records if each.status != "skipped" and (each.failure or {}).get("cause") != "newer_format"
        ]
        artifacts["edgefleet_facts"] = {each.name: reporting.facts_store(each).previous(each.name) for each in known}
    return {"ansible_stats": {"data": artifacts, "per_host": False, "aggregate": False}}


def fail_host(action: DeviceAction) -> dict[str, Any]:
    record = Ledger().record(action.host)
    cause = f" ({record.failure['cause']})" if record.failure else ""
    return {"failed": True, "msg": f"{record.status}{cause}: see the summary"}
