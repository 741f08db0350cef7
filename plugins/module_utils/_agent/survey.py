# GNU General Public License v3.0+ (see COPYING)
"""All that the controller needs to know of a device, in one answer."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from .._board.modes import choose_mode
from .._contract.health import Probation
from .._contract.history import RejectionCause
from .._contract.order import Action, Options, Order, Placement, Receipt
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
    names = device.order.options.build_power_mode
    board = device.board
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


def _require_publishable_paths(device: Inspection) -> None:
    for model in device.order.publishing or device.order.models:
        for claim in claims_of(model):
            require_publishable(Path(claim.path))
            owner_ids(claim.placement)  # fails if there is no such user or group
            is_changing = claim.model in device.verdicts and device.verdicts[claim.model].action
            if is_changing or claim not in device.state.claims:
                require_writable(Path(claim.path))
    if metrics_file := device.order.options.metrics_file:
        require_publishable(Path(metrics_file))
        require_writable(Path(metrics_file))


def _require_build_mode(device: Inspection, running_mode: list[str]) -> None:
    modes = device.board.power_modes
    running = choose_mode(modes, running_mode) if running_mode and modes else None
    build_mode(device, running)


def _require_systemd(options: Options) -> None:
    needs_systemd = options.self_repair or options.stop_services or options.restart_services
    if needs_systemd and not systemd.is_usable():
        raise FleetError("Services and self-repair need systemd, and root. Unset them for this host.", Cause.SERVICE)


def _blockers(device: Inspection, running_mode: list[str]) -> list[FleetError]:
    if device.order.action == Action.ROLLBACK:
        return failures_of(lambda: require_kept(device))
    return failures_of(
        lambda: require_kept(device),
        lambda: _require_publishable_paths(device),
        lambda: _require_build_mode(device, running_mode),
        lambda: _require_systemd(device.order.options),
        lambda: health.require_health_command(device),
    )


def busy_failure(options: Options) -> FleetError | None:
    """Why the device may not be disturbed now. None if it is idle."""
    failures = failures_of(lambda: require_idle(options.busy_command))
    return failures[0] if failures else None


def _describe_outdated_copy(claim: Claim) -> str:
    text = f"{claim.model}: the copy {claim.path} is missing or was overwritten"
    sets_owner_or_mode = claim.placement.replace(format=None, rect=True) != Placement()
    return f"{text}, or has another owner or mode" if sets_owner_or_mode else text


def _repairs(device: Inspection, interrupted: bool) -> list[str]:
    """What is wrong with the live release, other than with an engine."""
    publisher = Publisher(device.contents, device.digests)
    sound = [name for name, verdict in device.verdicts.items() if verdict.state != EngineState.INVALID]
    repairs = [f"{path} is damaged or missing, and must be restored" for path in device.contents.damaged()]
    repairs += [f"{name}: its file {file} is missing or was overwritten" for name, file in device.damaged_companions()]
    repairs += [_describe_outdated_copy(claim) for claim in publisher.outdated() if claim.model in sound]
    repairs += [f"the copy {path} must be removed" for path in publisher.unwanted() if is_writable(path)]
    if interrupted:
        repairs.append("an interrupted job must be finished")
    return repairs


def _probation_has_changed(device: Inspection) -> bool:
    terms = device.contents.open_probation
    wanted = device.order.options
    stored = device.contents.options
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
    kept: dict[str, list[str]] = {}
    for release in device.contents.kept:
        for name, version in release.versions.items():
            versions = kept.setdefault(name, [])
            if version not in versions:
                versions.append(version)
    return kept


def _failure_of(job: JobFiles, probation: Probation | None) -> FleetError | None:
    """A failed probation counts as a failure of the job that switched."""
    if failure := job.failure():
        return failure
    if probation and probation.job == job.number:
        return probation.failure
    return None


def _outcome_of(store: Store, receipt: Receipt | None, probation: Probation | None) -> Outcome | None:
    if not receipt:
        return None
    job = JobFiles(store, receipt.job)
    if job.is_finished():
        return Outcome(_failure_of(job, probation))
    if job.revocation.exists() and not store.worker_runs():  # it was interrupted, and nobody will resume it
        return Outcome(FleetError("It was rolled back before it had ended.", Cause.REPLACED))
    if not job.directory.exists():  # later repairs have pushed it out
        return Outcome()
    return None


def _last_failure(store: Store, probation: Probation | None) -> FleetError | None:
    last = next((job for job in reversed(all_jobs(store)) if job.is_finished()), None)
    return _failure_of(last, probation) if last else None


def _was_interrupted(device: Inspection) -> bool:
    """No worker may be running. The open attempts are closed on the way, in memory only."""
    closed = close_interrupted(device.store, device.journal)
    return bool(closed) or device.state.pending != Pending()


def survey(
    device: Inspection, *, running_mode: list[str] | None = None, inside_job: bool = False, asks_health: bool = True
) -> Report:
    """``running_mode`` is the power mode that the device is about to get."""
    store = device.store
    verdicts = device.verdicts
    running = not inside_job and store.worker_runs()
    interrupted = not running and _was_interrupted(device)
    board = device.board
    if device.state.pending.power_mode:  # the worker has borrowed another mode, and will give it back
        board = board.replace(power_mode=device.state.pending.power_mode)
    repairs = [] if running else _repairs(device, interrupted)
    receipt = last_receipt(store)
    probation = last_probation(store, device.contents)
    report = Report(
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
        needs_repair=bool(repairs) or any(verdict.state == EngineState.INVALID for verdict in verdicts.values()),
        kept=_kept_versions(device),
        rolled_back=[rejection for rejection in device.state.rejections if rejection.why == RejectionCause.ROLLBACK],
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
    is_rollback = device.order.action == Action.ROLLBACK
    if not (report.work or inside_job or is_rollback) and metrics.is_outdated(device, report):
        return report.replace(maintenance=["the metrics file must be written or removed"])
    return report


def survey_after(
    store: Store, order: Order, digests: DigestCache, contents: StoreContents, *, asks_health: bool
) -> Report | None:
    """Survey against an order whose job is over."""
    order = order.replace(options=order.options.without_one_run_options(), upgrade=None)
    if order.action == Action.ACTIVATE:
        order = order.replace(action=Action.BUILD)
    with contextlib.suppress(FleetError, OSError):
        return survey(Inspection(store, order, digests, contents), inside_job=True, asks_health=asks_health)
    return None


def _with_provisioning(report: Report, device: Inspection, base: dict[str, Any], hold: bool) -> Report:
    # Imported here, since a module's sources are compiled anew on every call and most surveys need neither.
    from .._system.base import pending_steps
    from .._tensorrt.packages import pending_changes

    packaged = report.tensorrt and report.tensorrt.packaged
    return report.replace(
        base_changes=[step.description for step in pending_steps(**base)],
        package_changes=pending_changes(device.packages, report.board.l4t, hold) if packaged else [],
    )


def look_after(device: Inspection, report: Report) -> None:
    """Do the small chores that need no job, after a survey."""
    device.digests.save()
    for job in all_jobs(device.store):
        if job.is_finished():  # a store of 0.1.0 may still have its credentials
            job.forget_credentials()
    if report.health and not report.work:
        metrics.refresh(device, report)
    if report.open_probation:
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
    store = Store(root).open()
    wanted = Order.from_json(order)
    digests = DigestCache(store.digests, trusted=not wanted.options.deep_check)
    device = Inspection(store, wanted, digests, StoreContents(store))
    report = survey(device, running_mode=power_mode, asks_health=ask_health)
    if provision and report.board.is_jetson:
        report = _with_provisioning(report, device, **provision)
    if with_removals and report.tensorrt and report.tensorrt.packaged:
        from .._tensorrt.packages import likely_removals

        report = report.replace(removals=likely_removals(dependencies()))
    if ask_busy and (report.board.is_jetson or wanted.models or report.release):
        report = report.replace(busy=busy_failure(wanted.options))
    if not read_only and store.private.is_dir():
        look_after(device, report)
        if drop_partial and not report.work:
            Blobs(store, device.digests).drop_partial()
    return report
