# GNU General Public License v3.0+ (see COPYING)
"""From a device's survey and its declaration: what there is to do, or what stands in the way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._board.modes import PowerMode, choose_mode
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.installation import Installation, not_installed
from .._declaration.host import Declaration
from .._declaration.preparation import require_buildable, require_dla

Survey = Mapping[str, Any]


def error_of(problem: Mapping[str, str]) -> FleetError:
    return FleetError(problem["message"], problem["cause"])


def engine_work(survey: Survey) -> list[str]:
    reasons = [f"{name}: {reason}" for name, entry in survey["actions"].items() for reason in entry["reasons"]]
    return reasons + list(survey["chores"])


def builds(survey: Survey) -> list[str]:
    return [name for name, entry in survey["actions"].items() if entry["action"] == "build"]


def engine_notes(survey: Survey) -> list[str]:
    """What is not as declared, and that this run will leave so."""
    left = {name: engine for name, engine in survey["engines"].items() if name not in survey["actions"]}
    notes = [f"{name}: {reason}" for name, engine in left.items() for reason in engine["stale_reasons"]]
    return notes + [rejection["message"] for rejection in survey["rejections"]]


def power_work(survey: Survey, declaration: Declaration) -> tuple[list[str], bool]:
    """The reasons, and whether the change of mode will change the GPU, and so every engine's key."""
    board, reasons, changes_gpu = survey["board"], [], False
    if not board["is_jetson"]:
        return [], False
    if declaration.power_mode:
        wanted = choose_mode([PowerMode(**mode) for mode in board["power_modes"]], declaration.power_mode)
        now = board["power_mode"] or {"id": None, "name": "not set"}
        if now["id"] != wanted.id:
            masks = {mode["id"]: mode["gpu_mask"] for mode in board["power_modes"]}
            changes_gpu = masks.get(now["id"], wanted.gpu_mask) != wanted.gpu_mask
            consequence = ", which has another GPU mask: expect a reboot and new engines" if changes_gpu else ""
            reasons.append(f"the power mode is {now['name']}, not {wanted.name}{consequence}")
    if declaration.lock_clocks is True and not (board["clocks_locked"] and board["clocks_locked_at_boot"]):
        reasons.append("the clocks are not locked" + (" at boot" if board["clocks_locked"] else ""))
    if declaration.lock_clocks is not True and board["clocks_locked_at_boot"]:
        reasons.append("the clocks are locked at boot, and should not be")
    return reasons, changes_gpu


def installation_of(survey: Survey, declaration: Declaration) -> Installation:
    if not survey["tensorrt"]:
        raise not_installed(declaration.job.options.builder, survey["board"]["is_jetson"])
    return Installation(**survey["tensorrt"])


def require_unblocked(survey: Survey, declaration: Declaration, *, installing: bool = False) -> list[str]:
    """Raises for what would stop the work, before anything is changed. Returns warnings.

    With ``installing``, the TensorRT that is there now is not the one that will build.
    """
    job, warnings = declaration.job, []
    require_dla(job, survey["board"])
    if not installing and job.action == "build" and (job.models or declaration.version.text):
        installation = installation_of(survey, declaration)
        declaration.version.require(installation.version)
        stale = [model for model in job.models if model.name in survey["actions"]]
        warnings = require_buildable(job.replace(models=stale), installation)
    for blocker in survey["blockers"]:
        raise error_of(blocker)
    for rejection in survey["rejections"]:
        if rejection["blocks"] and job.action == "build":
            raise FleetError(rejection["message"], "rejected")
    if survey["quarantine"] and (installing or any(each["action"] != "remove" for each in survey["actions"].values())):
        raise error_of(survey["quarantine"])
    return warnings


def standing_failure(survey: Survey) -> FleetError | None:
    """A release that failed its health check is a failure until it is dealt with. A rollback was a decision."""
    rejected = [each["message"] for each in survey["rejections"] if each["why"] == "health"]
    return FleetError(rejected[0], "rejected") if rejected else None
