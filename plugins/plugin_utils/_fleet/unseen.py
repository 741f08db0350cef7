# GNU General Public License v3.0+ (see COPYING)
"""What a run may do about rollouts that its operator has not seen: a colleague's, or those of a log that was lost."""

from __future__ import annotations

from ...module_utils._contract.release import Release
from .entries import Began, TookOver
from .fleet import Fleet
from .log import HostRelease, Log
from .wording import name_rollout


def began_meanwhile(log: Log, fleet: Fleet, began: Began | None) -> bool:
    """In this project's own log, since the run began."""
    if began is None or began.id in log.learned:
        return False
    return began.stamp.height > fleet.run.log_height and began.stamp.run != fleet.run.id


def is_unseen(log: Log, fleet: Fleet, host: str, step: HostRelease) -> bool:
    if step.began is None:
        return step.has_run and (host in log.learned_pasts or not log.pasts[host].is_declared)
    return step.rollout in log.learned or not step.began.is_declared or began_meanwhile(log, fleet, step.began)


def should_run_unseen(log: Log, fleet: Fleet, host: str) -> bool:
    """A release that changes only a part of such a one has not been seen either."""
    step = fleet.should_run(log, host)
    return step is not None and is_unseen(log, fleet, host, step)


def is_unfinished(log: Log, fleet: Fleet, began: Began) -> bool:
    """A host that was absent does not make it so."""
    if any(each.job_runs and each.receipt and each.receipt.rollout == began.id for each in fleet.reports.values()):
        return True
    progress = log.progress(began.id)
    if progress.missed is not None or any(failed.rollout == began.id for failed in log.failures):
        return False
    if not log.stable_entries(began.id):
        return True
    return not all(fleet.runs_whole(name, release) for name, release in began.releases.items() if name in fleet.reports)


def _heard_of_too_late(log: Log, host: str) -> HostRelease | None:
    """What the host runs from before the log, if its newest rollout began with no host known to run that."""
    if host not in log.pasts or not log.recent(host):
        return None
    newest, running = log.recent(host)[0], log.recent(host)[-1]
    if newest.began is None or not running.has_run:
        return None
    for entry in log.all(TookOver):
        lasts = (past.releases[-1].rollout for past in entry.pasts)
        if entry.stamp.height < newest.began.stamp.height and running.rollout in lasts:
            return None
    return running


def takes_back(log: Log, fleet: Fleet, host: str, wanted: Release) -> str | None:
    """What that release would bring back, of all that an unseen rollout has replaced on this host."""
    step = _heard_of_too_late(log, host) or fleet.should_run(log, host)
    if step is None or not is_unseen(log, fleet, host, step):
        return None
    now = step.release
    others = (each for each in log.timeline(host) if each.rollout != step.rollout)
    earlier = [each.release for each in others if step.began or not each.began]
    report = fleet.reports.get(host)
    replaced = {
        (name, change.before.identity)
        for switch in (report.history if report else ())
        for name, change in switch.changes.items()
        if change.before
    }
    replaced |= {(name, model.identity) for release in earlier for name, model in release.models.items()}
    # With other settings or files, an earlier ONNX is a step back all the same.
    replaced_onnx = {(name, model.onnx) for release in earlier for name, model in release.models.items()}

    for name, model in wanted.models.items():
        live = now.models.get(name)
        is_earlier_onnx = (name, model.onnx) in replaced_onnx and (live is None or live.onnx != model.onnx)
        if live != model and ((name, model.identity) in replaced or is_earlier_onnx):
            return f"{name} back from {live.version if live else 'none'} to {model.version}"
    if step.began is None:  # a past tells nothing sure of the rest
        return None
    if wanted.tensorrt != now.tensorrt and any(release.tensorrt == wanted.tensorrt for release in earlier):
        return f"TensorRT back from {now.tensorrt or 'any'} to {wanted.tensorrt or 'any'}"
    if wanted.power_mode != now.power_mode and any(release.power_mode == wanted.power_mode for release in earlier):
        return "the power mode back to an earlier one"
    return None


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
    if what := takes_back(log, fleet, host, wanted):
        return f"The fleet has moved on without this project's log, and this run would take {what}"
    return None
