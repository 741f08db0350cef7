# GNU General Public License v3.0+ (see COPYING)
"""What a rollback enters in the log. Hosts then go back because their release is rejected."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._contract.release import PinnedModel, Release
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from .changes import describe, new_versions, parts, release_part
from .entries import Began, Forced, Lifted, PastRelease, Purpose, Rejected, Stable
from .fleet import Fleet
from .hosts import Host, Operation, has_tensorrt
from .log import Draft, HostRelease, Log
from .takeover import shares_of
from .unseen import began_meanwhile, should_run_unseen
from .wording import name_rollout, some_hosts

_OTHER_WAYS = "Name a target with --to MODEL=VERSION (trt_engines_rollback_to)"
_SHORTEST_DIGEST = 6  # characters of an ONNX file's digest that may name its version


class _Recency(NamedTuple):
    """The highest is the newest change."""

    began: str
    is_undone: bool


class _Move(NamedTuple):
    """What one rollout changed on one host."""

    step: HostRelease
    before: HostRelease | None  # the newest earlier release that differs, and is not rejected


def _newest_rollout(log: Log, hosts: Sequence[str]) -> Began | None:
    for began in log.rollouts():
        if any(log.release_in(began, host) for host in hosts):
            return began
    return None


def _newest_logged(log: Log, hosts: Sequence[str]) -> Began | Forced | None:
    entries: list[Began | Forced] = []
    if began := _newest_rollout(log, hosts):
        entries.append(began)
    entries += [forced for forced in log.all(Forced) if not set(forced.hosts).isdisjoint(hosts)]
    return max(entries, key=lambda entry: entry.name, default=None)


def _newest_past(log: Log, hosts: Sequence[str]) -> PastRelease | None:
    """The change that began last, however long it took to spread."""
    began: dict[str, str] = {}  # by rollout, when it reached its first host
    for past in log.pasts.values():
        for change in past.releases:
            began[change.rollout] = min(change.since, began.get(change.rollout, change.since))
    last_changes = [log.pasts[host].releases[-1] for host in hosts if host in log.pasts]
    if not last_changes:
        return None

    newest = max(last_changes, key=lambda change: _Recency(began[change.rollout], change.is_undone))
    hosts_differ = len({(change.rollout, change.is_undone) for change in last_changes}) > 1
    if hosts_differ and not began[newest.rollout]:
        raise FleetError(
            "These hosts last got different changes, and version 0.1.0 recorded no times, so it cannot be told which "
            f"is the newest. {_OTHER_WAYS}, or limit the run to the hosts that got it. `edgefleet history` shows the "
            "versions.",
            Cause.USAGE,
        )
    return newest


def _move(log: Log, host: str, rollout: str) -> _Move | None:
    timeline = log.timeline(host)
    step = next((step for step in timeline if step.rollout == rollout), None)
    if step is None:
        return None
    for earlier in timeline:  # the iterator goes on after `step`
        if earlier.release != step.release and not log.is_rejected(host, earlier):
            return _Move(step, before=earlier)
    return _Move(step, before=None)


def _moves(log: Log, rollout: str) -> dict[str, _Move]:
    return {host: move for host in sorted(log.hosts()) if (move := _move(log, host, rollout))}


def _require_seen(log: Log, fleet: Fleet, began: Began | None, releases: Mapping[str, Release]) -> None:
    """Refuse if the operator may mean an earlier rollout, or if a silent host may know of a later one."""
    if began_meanwhile(log, fleet, began):
        raise FleetError(
            "Another run has begun a rollout since this rollback was started, so nothing was undone. "
            "Look at `edgefleet log`, then run it again if you still want it.",
            Cause.CHANGED_MEANWHILE,
        )
    is_declared = any(
        host.declared.over(releases[host.name]).models == releases[host.name].models
        for host in fleet.in_run()
        if host.declared and host.name in releases
    )
    if is_declared or fleet.run.policy.take_over:
        return
    if began and began.id in log.learned:
        raise FleetError(
            f"The newest rollout is {name_rollout(began)}, which this project's log lacks and its inventory does not "
            "declare. Pull the project with its release log, and run again. Or use `rollback --to`, or add "
            "-e rollout_take_over=true.",
            Cause.LOG_BEHIND,
        )
    silent = [host.name for host in fleet.in_run() if host.name not in fleet.reports and host.name not in log.pasts]
    if began is None and silent:
        raise FleetError(
            f"The release log knows nothing of {some_hosts(silent)}, which did not answer, so it cannot be told which "
            f"change is the newest. {_OTHER_WAYS}, or run again when they answer.",
            Cause.LOG_BEHIND,
        )


def _earlier_tensorrt(report: Report | None, before: Release) -> str:
    if before.tensorrt:
        return before.tensorrt
    if report:
        for kept in report.releases:
            if not has_tensorrt(report, kept):
                return kept.tensorrt
    return "the earlier one"


def _require_same_packages(log: Log, fleet: Fleet, host: str, step: HostRelease, before: Release) -> None:
    report = fleet.reports.get(host)
    was_upgraded = host in log.progress(step.rollout).upgraded
    has_lost_its_tensorrt = report and log.has_reached(host, step) and not has_tensorrt(report, before)
    changes_tensorrt = step.release.tensorrt != before.tensorrt
    if was_upgraded or (changes_tensorrt and has_lost_its_tensorrt):
        changes = "; ".join(describe(before, step.release))
        earlier = _earlier_tensorrt(report, before)
        raise FleetError(
            f"The newest change was of TensorRT or JetPack ({changes}), and a "
            f"rollback changes no package. To go back, set tensorrt_version to {earlier} and run upgrade_tensorrt.",
            Cause.INVALID_RELEASE,
        )


def _had_it_stable(log: Log, host: str, part: str, rollout: str, began: Began | None) -> bool:
    """Whether that part was in the host's stable release when the rollout began. ``began`` is None before the log."""
    below = began.stamp.height if began else float("inf")
    for step in log.timeline(host):
        if step.rollout == rollout or log.is_rejected(host, step):
            continue
        ran_before_the_log = began is None and step.has_run
        if ran_before_the_log or log.is_stable(host, step, below=below):
            return part in parts(step.release)
    return False


def _reject(draft: Draft, rejection: Rejected, exempt: Mapping[str, list[str]]) -> None:
    """The exempt hosts are entered first: if this is cut short, nothing is rejected yet."""
    for part, hosts in exempt.items():
        if hosts:
            draft.add(Lifted, entry=rejection.id, why="it was not new to them", hosts=hosts, parts=[part])
    draft.put(rejection)


def _rollout_to_undo(log: Log, hosts: Sequence[str], began: Began | None) -> str | None:
    """None if the newest change is a rollback, or has been undone already."""
    if began:
        return None if began.purpose == Purpose.ROLLBACK else began.id
    past = _newest_past(log, hosts)
    if past is None or past.is_undone:
        return None
    return past.rollout


def _parts_to_reject(log: Log, fleet: Fleet, moves: Mapping[str, _Move]) -> dict[str, str]:
    """The model versions that were new on some host. Where none was, the release as a whole."""
    if not any(move.before for move in moves.values()):
        raise FleetError(
            "The newest rollout is the first of its hosts, so there is no earlier release to go back to. "
            "To undo an earlier rollout, limit the run to its hosts.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    rejected: dict[str, str] = {}
    for host, (step, before) in moves.items():
        if before is None:
            continue
        _require_same_packages(log, fleet, host, step, before.release)
        if versions := new_versions(before.release, step.release):
            rejected.update(versions)
        else:
            rejected[release_part(step.release)] = "; ".join(describe(before.release, step.release))
    return rejected


def _reject_newest(draft: Draft, fleet: Fleet) -> None:
    log = draft.log
    hosts = [host.name for host in fleet.in_run()]
    began = _newest_logged(log, hosts)
    if isinstance(began, Forced):
        if began.id not in log.rejected_rollouts:
            draft.add(Rejected, author=fleet.run.author, rollout=began.id, parts={}, hosts=began.hosts)
        return
    rollout = _rollout_to_undo(log, hosts, began)
    if rollout is None:
        return
    moves = _moves(log, rollout)
    is_rejected_already = all(log.is_rejected(host, move.step) for host, move in moves.items() if host in fleet.states)
    if is_rejected_already:
        return

    _require_seen(log, fleet, began, {host: move.step.release for host, move in moves.items()})
    rejected = _parts_to_reject(log, fleet, moves)
    all_hosts = sorted(log.hosts())
    exempt = {}
    for part in rejected:
        exempt[part] = [host for host in all_hosts if _had_it_stable(log, host, part, rollout, began)]
    rejection = draft.make(Rejected, author=fleet.run.author, rollout=rollout, parts=rejected, hosts=list(moves))
    _reject(draft, rejection, exempt)


def _known_releases(log: Log, fleet: Fleet, host: str) -> Iterator[Release]:
    if report := fleet.reports.get(host):
        yield from report.releases
    for step in log.timeline(host):
        if log.has_passed(host, step) or log.is_stable(host, step):  # a rollback is no way round a ring
            yield step.release


def _goes_by(model: PinnedModel, version: str) -> bool:
    """The operator may name a version by its label, or by the start of its ONNX file's digest."""
    if model.version == version:
        return True
    return len(version) >= _SHORTEST_DIGEST and model.onnx.startswith(version[: len(model.onnx)])


def _named_model(log: Log, fleet: Fleet, host: str, name: str, version: str) -> PinnedModel | None:
    """That version of the model, as the host knows it. None if the host has never had the model."""
    versions: dict[str, None] = {}  # an ordered set
    for release in _known_releases(log, fleet, host):
        if model := release.models.get(name):
            if _goes_by(model, version):
                return model
            versions[model.version] = None
    if versions and host in fleet.reports:
        raise FleetError(
            f"{name} {version} is not kept on {host}, and was never meant for it (it knows {', '.join(versions)}). "
            "Choose another with --to, or leave that host out with -l.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    return None


def _named_models(log: Log, fleet: Fleet, host: Host) -> dict[str, PinnedModel]:
    models = {}
    for name, version in host.rollback_to.items():
        if model := _named_model(log, fleet, host.name, name, version):
            models[name] = model
    return models


def _require_known_models(log: Log, fleet: Fleet) -> None:
    named = {name for host in fleet.in_run() for name in host.rollback_to}
    known: set[str] = set()
    for host in fleet.in_run():
        if not named <= known:
            known.update(name for release in _known_releases(log, fleet, host.name) for name in release.models)
    if unknown := sorted(named - known):
        raise FleetError(
            f"trt_engines_rollback_to: no host has a model {unknown[0]!r}. There are: {', '.join(sorted(known))}.",
            Cause.USAGE,
        )


def _lift_for_named(draft: Draft, releases: Mapping[str, Release]) -> None:
    """What the operator has named is no longer rejected on those hosts."""
    lifts = collections.defaultdict(list)
    for name, release in releases.items():
        for rejection, part in draft.log.objections(name, release):
            lifts[rejection.id, part].append(name)
    for (entry_id, part), hosts in lifts.items():
        draft.add(Lifted, entry=entry_id, why="rollback --to", hosts=hosts, parts=[part])


def _staying_on(log: Log, fleet: Fleet, left: Iterable[str], releases: Mapping[str, Release]) -> dict[str, list[str]]:
    """For each part that is left, the hosts that should still run it once ``releases`` have gone out."""
    afterwards = {}
    for name in sorted(log.hosts()):
        if step := fleet.should_run(log, name):
            afterwards[name] = step.release
    afterwards.update(releases)
    return {part: [name for name, release in afterwards.items() if part in parts(release)] for part in left}


def _go_to_named(draft: Draft, fleet: Fleet) -> None:
    """Begin a rollout of the named versions. It rejects those that it leaves, but for the hosts that stay on them."""
    log = draft.log
    _require_known_models(log, fleet)
    releases = {}
    left = {}
    for host in fleet.in_run():
        step = fleet.should_run(log, host.name)
        target = log.target(host.name)
        if step is None or target is None:
            continue
        named = _named_models(log, fleet, host)
        for leaving in (step.release, target.release):
            changed = leaving.replace(models={**leaving.models, **named})
            left.update(new_versions(changed, leaving))
            if changed != leaving:
                releases[host.name] = step.release.replace(models={**step.release.models, **named})
    if not releases:
        return

    _lift_for_named(draft, releases)
    if left:
        rejection = draft.make(Rejected, author=fleet.run.author, rollout=None, parts=left, hosts=list(releases))
        _reject(draft, rejection, exempt=_staying_on(log, fleet, left, releases))
    began = draft.add(
        Began,
        parents=fleet.obeyed_rollouts,
        purpose=Purpose.ROLLBACK,
        author=fleet.run.author,
        shares=shares_of(releases),
        is_declared=not any(should_run_unseen(log, fleet, name) for name in releases),
    )
    draft.add(Stable, rollout=began.id)


def roll_back(draft: Draft, fleet: Fleet) -> None:
    """Raises FleetError if it cannot tell what to undo, or cannot undo it."""
    if any(host.rollback_to for host in fleet.in_run()):
        _go_to_named(draft, fleet)
    else:
        _reject_newest(draft, fleet)


def engines_before_force(log: Log, fleet: Fleet, host: str) -> dict[str, str]:
    """The engines that a forced build replaced, if that build was rolled back and is still live."""
    history = fleet.reports[host].history
    if not history or not log.names_of(Forced):
        return {}
    kept = fleet.reports[host].releases
    would_load = len(kept) > 1 and kept[1] == kept[0]
    if not would_load and fleet.run.operation != Operation.ROLLBACK:  # the rollback has said so
        return {}
    undone_runs = {entry.stamp.run for entry in log.all(Forced) if entry.id in log.rejected_rollouts}
    if history[-1].run not in undone_runs:
        return {}
    return {name: str(change.before.engine) for name, change in history[-1].changes.items() if change.before}
