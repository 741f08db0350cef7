# GNU General Public License v3.0+ (see COPYING)
"""What a run may do about rollouts that its operator has not seen: a colleague's, or those of a log that was lost."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._contract.release import Release
from ...module_utils._contract.report import Report
from .entries import Began, TookOver
from .fleet import Fleet
from .log import HostRelease, Log
from .wording import name_rollout


def began_meanwhile(log: Log, fleet: Fleet, began: Began | None) -> bool:
    """Whether another run has entered that rollout in this project's own log since this run began."""
    if began is None or began.id in log.learned:
        return False
    return began.stamp.height > fleet.run.log_height and began.stamp.run != fleet.run.id


def is_unseen(log: Log, fleet: Fleet, host: str, step: HostRelease) -> bool:
    if step.began is None:
        return step.has_run and (host in log.learned_pasts or not log.pasts[host].is_declared)
    return step.rollout in log.learned or not step.began.is_declared or began_meanwhile(log, fleet, step.began)


def should_run_unseen(log: Log, fleet: Fleet, host: str) -> bool:
    """Whether the release that the host should run is unseen. One that changes only a part of it is so too."""
    step = fleet.should_run(log, host)
    return step is not None and is_unseen(log, fleet, host, step)


def is_unfinished(log: Log, fleet: Fleet, began: Began) -> bool:
    """Whether that rollout is still under way. A host that was absent does not make it so."""
    running_orders = (report.receipt for report in fleet.reports.values() if report.job_runs)
    if any(receipt and receipt.rollout == began.id for receipt in running_orders):
        return True
    has_had_its_last_wave = log.progress(began.id).missed is not None
    has_failed = any(failed.rollout == began.id for failed in log.failures)
    if has_had_its_last_wave or has_failed:
        return False
    if not log.stable_entries(began.id):
        return True
    return not all(fleet.runs_whole(name, release) for name, release in began.releases.items() if name in fleet.reports)


def _heard_of_too_late(log: Log, host: str) -> HostRelease | None:
    """What the host runs from before the log, if its newest rollout began with no host known to run that."""
    if host not in log.pasts or not log.recent(host):
        return None
    newest = log.recent(host)[0]
    running = log.recent(host)[-1]
    if newest.began is None or not running.has_run:
        return None
    for entry in log.all(TookOver):
        last_rollouts = (past.releases[-1].rollout for past in entry.pasts)
        if entry.stamp.height < newest.began.stamp.height and running.rollout in last_rollouts:
            return None
    return running


def _replaced_identities(report: Report | None, earlier: Sequence[Release]) -> set[tuple[str, str | None]]:
    """The name and the identity of each model that the host has had before, by the log or by its own history."""
    replaced: set[tuple[str, str | None]] = set()
    for release in earlier:
        replaced.update((name, model.identity) for name, model in release.models.items())
    if report:
        for switch in report.history:
            replaced.update((name, change.before.identity) for name, change in switch.changes.items() if change.before)
    return replaced


def _model_taken_back(now: Release, wanted: Release, earlier: Sequence[Release], report: Report | None) -> str | None:
    replaced = _replaced_identities(report, earlier)
    replaced_onnx = {(name, model.onnx) for release in earlier for name, model in release.models.items()}
    for name, model in wanted.models.items():
        live = now.models.get(name)
        if live == model:
            continue
        changes_onnx = live is None or live.onnx != model.onnx
        # With other settings or files, an earlier ONNX is a step back all the same.
        is_earlier_onnx = changes_onnx and (name, model.onnx) in replaced_onnx
        if is_earlier_onnx or (name, model.identity) in replaced:
            live_version = live.version if live else "none"
            return f"{name} back from {live_version} to {model.version}"
    return None


def _setting_taken_back(now: Release, wanted: Release, earlier: Sequence[Release]) -> str | None:
    if wanted.tensorrt != now.tensorrt and any(release.tensorrt == wanted.tensorrt for release in earlier):
        version_now = now.tensorrt or "any"
        version_wanted = wanted.tensorrt or "any"
        return f"TensorRT back from {version_now} to {version_wanted}"
    if wanted.power_mode != now.power_mode and any(release.power_mode == wanted.power_mode for release in earlier):
        return "the power mode back to an earlier one"
    return None


def takes_back(log: Log, fleet: Fleet, host: str, wanted: Release) -> str | None:
    """What that release would bring back, of all that an unseen rollout has replaced on this host."""
    step = _heard_of_too_late(log, host) or fleet.should_run(log, host)
    if step is None or not is_unseen(log, fleet, host, step):
        return None
    is_from_before_the_log = step.began is None
    others = [other for other in log.timeline(host) if other.rollout != step.rollout]
    if is_from_before_the_log:
        others = [other for other in others if other.began is None]
    earlier = [other.release for other in others]

    if model := _model_taken_back(step.release, wanted, earlier, fleet.reports.get(host)):
        return model
    if is_from_before_the_log:  # a past tells nothing sure of the settings
        return None
    return _setting_taken_back(step.release, wanted, earlier)


def overwrites(log: Log, fleet: Fleet, host: str, target: HostRelease) -> Began | None:
    """The unseen rollout that the host last obeyed, if it and ``target`` began side by side, unknown to each other."""
    report = fleet.reports.get(host)
    obeyed = report.receipt.rollout if report and report.receipt else None
    if obeyed not in log.learned or obeyed == target.rollout:
        return None
    for step in log.timeline(host):
        if step.began and obeyed in step.began.stamp.parents:
            return None
        if step.rollout == obeyed:
            is_harmless = step.release == target.release or log.is_rejected(host, step)
            return None if is_harmless else step.began
    return None


def is_disputed(log: Log, fleet: Fleet, host: str, target: HostRelease) -> bool:
    """Whether that rollout began in ignorance of what the host runs, so that it must begin anew or not at all."""
    if _heard_of_too_late(log, host) and takes_back(log, fleet, host, target.release):
        return True
    return overwrites(log, fleet, host, target) is not None


def conflict(log: Log, fleet: Fleet, host: str, wanted: Release, unfinished: dict[str, bool]) -> str | None:
    """Why no rollout of that release may begin on this host. ``unfinished`` remembers answers, by rollout."""
    target = log.target(host)
    if target is None:
        return None
    began = target.began
    if began and began_meanwhile(log, fleet, began):
        return f"Another run has begun {name_rollout(began)} meanwhile, which ships something else"
    if other := overwrites(log, fleet, host, target):
        return f"This project's log lacks {name_rollout(other)}, which ships something else"
    if began and began.id in log.learned:
        if began.id not in unfinished:
            unfinished[began.id] = is_unfinished(log, fleet, began)
        if unfinished[began.id]:
            return f"This project's log lacks {name_rollout(began)}, which is unfinished and ships something else"
    if taken_back := takes_back(log, fleet, host, wanted):
        return f"The fleet has moved on without this project's log, and this run would take {taken_back}"
    return None
