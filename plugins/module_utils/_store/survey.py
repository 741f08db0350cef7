# GNU General Public License v3.0+ (see COPYING)
"""All that the controller needs to know of a device, in one answer."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from .._board.modes import PowerMode, choose_mode
from .._engines.attempt import story
from .._engines.job import Job
from .._engines.staleness import Verdict
from .._errors import FleetError
from .._system import systemd
from .._system.busy import require_idle
from .._system.digests import DigestCache
from . import boot_unit
from .blobs import Blobs
from .inspection import Inspection
from .jobs import all_jobs
from .layout import Store
from .publish import require_publishable
from .releases import public_record


def build_mode(seen: Inspection, running: PowerMode | None = None) -> PowerMode | None:
    """The mode to build in, if it is another than the one that the engines will run in."""
    wish, board = seen.job.options.build_power_mode, seen.board
    if not wish or not board["power_mode"]:
        return None
    modes = [PowerMode(**mode) for mode in board["power_modes"]]
    building = choose_mode(modes, wish, "trt_engines_build_power_mode")
    running = running or choose_mode(modes, board["power_mode"]["id"])
    if building.gpu_mask != running.gpu_mask:
        raise FleetError(
            f"An engine built in {building.name} would not fit the GPU of {running.name}: the power-gating mask is "
            f"{building.gpu_mask} there and {running.gpu_mask} here. Choose a trt_engines_build_power_mode "
            "with the same mask, or unset it.",
            "power_mode",
        )
    return None if building.id == running.id else building


def _engine_facts(seen: Inspection, verdict: Verdict) -> dict[str, Any]:
    record = seen.live.engines.get(verdict.name)
    shown = public_record(record or {})
    if record:
        shown["path"] = str(seen.store.current / f"{verdict.name}.engine")
    if verdict.action:
        tried = story(seen.journal.attempts, verdict.name, verdict.key)
        if any(attempt.job > (record["job"] if record else 0) for attempt in tried):
            shown["attempts"] = [attempt.to_facts() for attempt in tried]
    stale = verdict.state != "current"
    return {"attempts": [], **shown, "state": verdict.state, "stale_reasons": verdict.reasons if stale else []}


def _caught(*checks: Callable[[], object]) -> list[dict[str, str]]:
    problems = []
    for check in checks:
        try:
            check()
        except FleetError as error:
            problems.append(error.to_json())
    return problems


def _blockers(seen: Inspection, running_mode: list[str]) -> list[dict[str, str]]:
    def publishable() -> None:
        for path in (path for model in seen.job.models for path in model.publish):
            require_publishable(Path(path))

    def buildable_mode() -> None:
        modes = [PowerMode(**mode) for mode in seen.board["power_modes"]]
        build_mode(seen, choose_mode(modes, running_mode) if running_mode and modes else None)

    def has_systemd() -> None:
        options = seen.job.options
        if (options.self_repair or options.stop_services or options.restart_services) and not systemd.is_usable():
            raise FleetError("Services and self-repair need systemd, and root. Unset them for this host.", "service")

    if seen.job.action == "rollback":
        return _caught(seen.rollback_target)
    return _caught(publishable, buildable_mode, has_systemd)


def _chores(seen: Inspection, interrupted: bool) -> list[str]:
    if seen.job.action == "rollback":
        target = None if _caught(seen.rollback_target) else seen.rollback_target()
        return [f"go back to release {target.name}"] if target else []
    chores = seen.unpublished()
    if interrupted:
        chores.append("an interrupted job must be finished")
    if seen.verdicts and boot_unit.is_outdated(seen.store, seen.job.options):
        chores.append("self-repair must be set up or turned off")
    if seen.job.options.retry and (seen.resets() or seen.state.rejections):
        chores.append("trt_engines_retry is set")
    return chores


def survey(seen: Inspection, *, running_mode: list[str] | None = None, inside_job: bool = False) -> dict[str, Any]:
    """``running_mode`` is the power mode that the device is about to get."""
    store = seen.store
    running = not inside_job and store.worker_runs()
    interrupted = not running and bool(seen.journal.close_interrupted() or seen.state.pending)
    outcomes = (job.outcome() for job in reversed(all_jobs(store)))
    quarantine = None if seen.job.options.retry else seen.quarantine()
    board = dict(seen.board)
    if "power_mode" in seen.state.pending:  # the worker has borrowed another mode, and will give it back
        board["power_mode"] = seen.state.pending["power_mode"]
    return {
        "board": board,
        "tensorrt": seen.installation._asdict() if seen.installation else None,
        "release": seen.live.name,
        "engines": {name: _engine_facts(seen, verdict) for name, verdict in seen.verdicts.items()},
        "actions": {
            name: {"action": verdict.action, "reasons": verdict.reasons}
            for name, verdict in seen.verdicts.items()
            if verdict.action
        },
        "chores": ["a job is running"] if running else _chores(seen, interrupted),
        "blockers": _blockers(seen, running_mode or []),
        "rejections": seen.rejection_notes(),
        "resets": seen.resets(),
        "quarantine": quarantine.to_json() if quarantine else None,
        "last_job": next(filter(None, outcomes), None),
        "files": Blobs(store, seen.digests).held(),
    }


def _provisioning(seen: Inspection, base: dict[str, Any], hold: bool) -> dict[str, list[str]]:
    # Imported here, since a module's sources are compiled anew on every call and most surveys need neither.
    from .._system.base import pending_steps
    from .._tensorrt.packages import pending_changes

    if not seen.board["is_jetson"]:
        return {}
    packaged = seen.installation is not None and seen.installation.packaged
    return {
        "base": [step.description for step in pending_steps(**base)],
        "packages": pending_changes(seen.packages, seen.board["l4t"], hold) if packaged else [],
    }


def answer_survey(
    *,
    root: str,
    job: dict[str, Any],
    read_only: bool,
    deep: bool = False,
    drop_partial: bool = False,
    ask_busy: bool = False,
    power_mode: list[str] | None = None,
    provision: dict[str, Any] | None = None,
) -> dict[str, Any]:
    store, wanted = Store(root).open(), Job.from_json(job)
    digests = DigestCache(store.digests, trusted=not (deep or wanted.options.deep_check))
    seen = Inspection(store, wanted, digests)
    answer = survey(seen, running_mode=power_mode)
    if provision:
        answer["provision"] = _provisioning(seen, **provision)
    ours = seen.board["is_jetson"] or wanted.models or seen.live.name
    busy = _caught(lambda: require_idle(wanted.options.busy_command)) if ask_busy and ours else []
    if not read_only and store.private.is_dir():
        digests.save()
        if drop_partial and not (answer["actions"] or answer["chores"]):
            Blobs(store, digests).drop_partial()
    return {**answer, "busy": next(iter(busy), None)}
