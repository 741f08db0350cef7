# GNU General Public License v3.0+ (see COPYING)
"""All that the controller needs to know of a device, in one answer."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from .._board.modes import choose_mode
from .._contract.health import Probation
from .._contract.history import RejectionCause
from .._contract.order import Action, Order, Placement, Receipt
from .._contract.report import EngineState, Outcome, PowerMode, Report
from .._engines.claims import Claim, claims_of
from .._engines.kept_engines import require_kept
from .._errors import Cause, FleetError, failures_of
from .._store.blobs import Blobs
from .._store.contents import StoreContents
from .._store.foreign_paths import is_writable, owner_ids, require_publishable, require_writable
from .._store.jobs import JobFiles, all_jobs
from .._store.layout import Store
from .._store.link_rate import link_rate
from .._store.orders import last_receipt, log_entries
from .._store.probation import last_probation
from .._store.publish import Publisher
from .._store.state import Pending
from .._system import systemd
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.dpkg import dependencies
from . import boot_unit, health, metrics, watcher
from .black_box import close_interrupted
from .inspection import Inspection


def build_mode(device: Inspection, running: PowerMode | None = None) -> PowerMode | None:
    """The mode to build in, if it is another than the one that the engines will run in."""
    names, board = device.order.options.build_power_mode, device.board
    if not names or not board.power_mode:
        return None
    building = choose_mode(board.power_modes, names, "trt_engines_build_power_mode")
    running = running or choose_mode(board.power_modes, board.power_mode.id)
    if building.gpu_mask != running.gpu_mask:
        raise FleetError(
            f"An engine built in {building.name} would not fit the GPU of {running.name}: the power-gating mask is "
            f"{building.gpu_mask} there and {running.gpu_mask} here. Choose a trt_engines_build_power_mode "
            "with the same mask, or unset it.",
            Cause.POWER_MODE,
        )
    return None if building.id == running.id else building


def _blockers(device: Inspection, running_mode: list[str]) -> list[FleetError]:
    def publishable() -> None:
        for claim in (claim for model in device.order.publishing or device.order.models for claim in claims_of(model)):
            require_publishable(Path(claim.path))
            owner_ids(claim.placement)
            is_changing = claim.model in device.verdicts and device.verdicts[claim.model].action
            if is_changing or claim not in device.state.claims:
                require_writable(Path(claim.path))
        if metrics_file := device.order.options.metrics_file:
            require_publishable(Path(metrics_file))
            require_writable(Path(metrics_file))

    def buildable_mode() -> None:
        modes = device.board.power_modes
        build_mode(device, choose_mode(modes, running_mode) if running_mode and modes else None)

    def has_systemd() -> None:
        options = device.order.options
        if (options.self_repair or options.stop_services or options.restart_services) and not systemd.is_usable():
            raise FleetError(
                "Services and self-repair need systemd, and root. Unset them for this host.", Cause.SERVICE
            )

    if device.order.action == Action.ROLLBACK:
        return failures_of(lambda: require_kept(device))
    return failures_of(
        lambda: require_kept(device),
        publishable,
        buildable_mode,
        has_systemd,
        lambda: health.require_health_command(device),
    )


def _or_misowned(claim: Claim) -> str:
    is_plain = claim.placement.replace(format=None, rect=True) == Placement()
    return "" if is_plain else ", or has another owner or mode"


def _repairs(device: Inspection, interrupted: bool) -> list[str]:
    """What is wrong with the live release, other than with an engine."""
    publisher = Publisher(device.contents, device.digests)
    sound = [name for name, verdict in device.verdicts.items() if verdict.state != EngineState.INVALID]
    return [
        *(f"{path} is damaged or missing, and must be restored" for path in device.contents.damaged()),
        *(f"{name}: its file {file} is missing or was overwritten" for name, file in device.damaged_companions()),
        *(
            f"{each.model}: the copy {each.path} is missing or was overwritten{_or_misowned(each)}"
            for each in publisher.outdated()
            if each.model in sound
        ),
        *(f"the copy {path} must be removed" for path in publisher.unwanted() if is_writable(path)),
        *["an interrupted job must be finished"] * interrupted,
    ]


def _probation_has_changed(device: Inspection) -> bool:
    terms, wanted, stored = device.contents.open_probation, device.order.options, device.contents.options
    if terms is None:
        return False
    if wanted.health_command != stored.health_command or wanted.health_timeout != stored.health_timeout:
        return True
    return wanted.probation not in (None, terms.probation.seconds)


def _maintenance(device: Inspection, repairs: list[str]) -> list[str]:
    if device.order.action == Action.ROLLBACK:
        return ["an interrupted switch must be finished"] if device.state.pending.switch else []

    work = [*repairs, *device.publishing_work()]
    if device.verdicts and boot_unit.is_outdated(device.store, device.contents.options, device.order.options):
        work.append("self-repair must be set up or turned off")
    if device.order.options.retry and (device.resets() or device.failed_health):
        work.append("trt_engines_retry is set")
    if _probation_has_changed(device):
        work.append("the terms of its probation have changed")
    return work


def _kept_versions(device: Inspection) -> dict[str, list[str]]:
    pairs = dict.fromkeys(pair for release in device.contents.kept for pair in release.versions.items())
    return {name: [version for model, version in pairs if model == name] for name, _ in pairs}


def _failure_of(job: JobFiles, probation: Probation | None) -> FleetError | None:
    """The probation of its switch belongs to it."""
    return job.failure() or (probation.failure if probation and probation.job == job.number else None)


def _outcome_of(store: Store, receipt: Receipt | None, probation: Probation | None) -> Outcome | None:
    if not receipt:
        return None
    job = JobFiles(store, receipt.job)
    if job.is_finished():
        return Outcome(_failure_of(job, probation))
    if job.revocation.exists() and not store.worker_runs():  # it was interrupted, and nobody will resume it
        return Outcome(FleetError("It was rolled back before it had ended.", Cause.REPLACED))
    return None if job.directory.exists() else Outcome()  # later repairs have pushed it out


def _last_failure(store: Store, probation: Probation | None) -> FleetError | None:
    last = next((job for job in reversed(all_jobs(store)) if job.is_finished()), None)
    return _failure_of(last, probation) if last else None


def survey(
    device: Inspection, *, running_mode: list[str] | None = None, inside_job: bool = False, asks_health: bool = True
) -> Report:
    """``running_mode`` is the power mode that the device is about to get."""
    store, board, verdicts = device.store, device.board, device.verdicts
    running, is_rollback = not inside_job and store.worker_runs(), device.order.action == Action.ROLLBACK
    interrupted = not running and bool(close_interrupted(store, device.journal) or device.state.pending != Pending())
    if device.state.pending.power_mode:  # the worker has borrowed another mode, and will give it back
        board = board.replace(power_mode=device.state.pending.power_mode)
    repairs = [] if running else _repairs(device, interrupted)
    receipt = last_receipt(store)
    probation = last_probation(store, device.contents)
    found = Report(
        board=board,
        tensorrt=device.installation,
        release=device.live.name,
        engines=device.engine_statuses(device.journal.attempts, str(store.current)),
        actions=device.actions(),
        maintenance=["a job is running"] if running else _maintenance(device, repairs),
        blockers=_blockers(device, running_mode or []),
        rejected=device.rejections,
        resets=device.resets(),
        quarantine=None if device.order.options.retry else device.quarantine(),
        last_failure=_last_failure(store, probation),
        files=Blobs(store, device.digests).received_bytes(),
        staged=device.is_staged(),
        needs_repair=bool(repairs) or any(each.state == EngineState.INVALID for each in verdicts.values()),
        kept=_kept_versions(device),
        rolled_back=[each for each in device.state.rejections if each.why == RejectionCause.ROLLBACK],
        history=device.state.history,
        job_runs=running,
        is_switching=device.state.pending.switch is not None,
        jetpack_unfinished=store.jetpack.exists(),
        releases=[release.pinned() for release in device.contents.kept],
        lacking=device.lacking(),
        receipt=receipt,
        receipt_outcome=_outcome_of(store, receipt, probation),
        entries=sorted(log_entries(store)),
        in_turn=store.turn.exists(),
        health=health.surveyed(device) if asks_health and not (running or interrupted) else None,
        probation=probation,
        link_rate=link_rate(store),
        interfaces=device.broken_interfaces(),
    )
    if not (found.work or inside_job or is_rollback) and metrics.is_outdated(device, found):
        return found.replace(maintenance=["the metrics file must be written or removed"])
    return found


def survey_after(
    store: Store, order: Order, digests: DigestCache, contents: StoreContents, *, asks: bool
) -> Report | None:
    """Against an order whose job is over. It ``asks`` how the application is, or does not."""
    order = order.replace(options=order.options.lasting(), upgrade=None)
    if order.action == Action.ACTIVATE:
        order = order.replace(action=Action.BUILD)
    with contextlib.suppress(FleetError, OSError):
        return survey(Inspection(store, order, digests, contents), inside_job=True, asks_health=asks)
    return None


def _with_provisioning(found: Report, device: Inspection, base: dict[str, Any], hold: bool) -> Report:
    # Imported here, since a module's sources are compiled anew on every call and most surveys need neither.
    from .._system.base import pending_steps
    from .._tensorrt.packages import pending_changes

    packaged = found.tensorrt and found.tensorrt.packaged
    return found.replace(
        base_changes=[step.description for step in pending_steps(**base)],
        package_changes=pending_changes(device.packages, found.board.l4t, hold) if packaged else [],
    )


def look_after(device: Inspection, found: Report) -> None:
    """What a survey puts right in passing, with no job."""
    device.digests.save()
    for job in all_jobs(device.store):
        if job.is_finished():  # earlier releases kept them
            job.forget_credentials()
    if found.health and not found.work:
        metrics.refresh(device, found)
    if found.open_probation:
        watcher.keep_going(device.store)


def answer_survey(
    *,
    root: str,
    order: dict[str, Any],
    read_only: bool,
    drop_partial: bool = False,
    ask_busy: bool = False,
    ask_health: bool = True,
    power_mode: list[str] | None = None,
    provision: dict[str, Any] | None = None,
    with_removals: bool = False,
) -> Report:
    store, wanted = Store(root).open(), Order.from_json(order)
    device = Inspection(
        store, wanted, DigestCache(store.digests, trusted=not wanted.options.deep_check), StoreContents(store)
    )
    found = survey(device, running_mode=power_mode, asks_health=ask_health)
    if provision and found.board.is_jetson:
        found = _with_provisioning(found, device, **provision)
    if with_removals and found.tensorrt and found.tensorrt.packaged:
        from .._tensorrt.packages import likely_removals

        found = found.replace(removals=likely_removals(dependencies()))
    if ask_busy and (found.board.is_jetson or wanted.models or found.release):
        found = found.replace(busy=next(iter(failures_of(lambda: require_idle(wanted.options.busy_command))), None))
    if not read_only and store.private.is_dir():
        look_after(device, found)
        if drop_partial and not found.work:
            Blobs(store, device.digests).drop_partial()
    return found
