# GNU General Public License v3.0+ (see COPYING)
"""What a rollback enters in the log. Hosts then go back because their release is rejected."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._contract.release import PinnedModel, Release
from ...module_utils._errors import Cause, FleetError
from .changes import describe, new_versions, parts, release_part
from .entries import Began, Forced, Lifted, PastRelease, Purpose, Rejected, Stable
from .fleet import Fleet
from .hosts import Operation, has_tensorrt
from .log import Draft, HostRelease, Log
from .takeover import shares_of
from .unseen import began_meanwhile, should_run_unseen
from .wording import name_rollout, some_hosts

_OTHER_WAYS = "Name a target with --to MODEL=VERSION (trt_engines_rollback_to)"


def _newest_logged(log: Log, hosts: Sequence[str]) -> Began | Forced | None:
    began = next((each for each in log.rollouts() if any(log.release_in(each, host) for host in hosts)), None)
    forced = [each for each in log.all(Forced) if not set(each.hosts).isdisjoint(hosts)]
    entries: list[Began | Forced] = [began, *forced] if began else [*forced]
    return max(entries, key=lambda entry: entry.name, default=None)


def _newest_past(log: Log, hosts: Sequence[str]) -> PastRelease | None:
    """The change that began last, however long it took to spread."""
    began: dict[str, str] = {}
    for past in log.pasts.values():
        for each in past.releases:
            began[each.rollout] = min(each.since, began.get(each.rollout, each.since))
    lasts = [log.pasts[host].releases[-1] for host in hosts if host in log.pasts]
    newest = max(lasts, key=lambda each: (began[each.rollout], each.is_undone), default=None)
    if newest and not began[newest.rollout] and len({(each.rollout, each.is_undone) for each in lasts}) > 1:
        raise FleetError(
            "These hosts last got different changes, and release 0.1.0 recorded no times, so it cannot be told which "
            f"is the newest. {_OTHER_WAYS}, or limit the run to the hosts that got it. `edgefleet history` shows the "
            "versions.",
            Cause.USAGE,
        )
    return newest


def _steps_of(log: Log, rollout: str) -> dict[str, tuple[HostRelease, HostRelease | None]]:
    """By host: its release of that rollout, and the other one that stands before it."""
    found = {}
    for host in sorted(log.hosts()):
        timeline = log.timeline(host)
        step = next((each for each in timeline if each.rollout == rollout), None)
        if step:
            earlier = (each for each in timeline if each.release != step.release and not log.is_rejected(host, each))
            found[host] = (step, next(earlier, None))
    return found


def _require_seen(log: Log, fleet: Fleet, began: Began | None, releases: Mapping[str, Release]) -> None:
    """The operator may mean an earlier rollout, or a silent host may know of a later one."""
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


def _require_same_packages(log: Log, fleet: Fleet, host: str, step: HostRelease, before: Release) -> None:
    report = fleet.reports.get(host)
    has_moved = report and log.has_reached(host, step) and not has_tensorrt(report, before)
    if host in log.progress(step.rollout).upgraded or (has_moved and step.release.tensorrt != before.tensorrt):
        built_with = [kept.tensorrt for kept in report.releases if not has_tensorrt(report, kept)] if report else []
        earlier = before.tensorrt or next(iter(built_with), "the earlier one")
        raise FleetError(
            f"The newest change was of TensorRT or JetPack ({'; '.join(describe(before, step.release))}), and a "
            f"rollback changes no package. To go back, set tensorrt_version to {earlier} and run upgrade_tensorrt.",
            Cause.INVALID_RELEASE,
        )


def _had_it_stable(log: Log, host: str, part: str, rollout: str, below: float) -> bool:
    for step in log.timeline(host):
        if step.rollout == rollout or log.is_rejected(host, step):
            continue
        if log.is_stable(host, step, below=below) or (step.has_run and below == float("inf")):
            return part in parts(step.release)
    return False


def _reject(draft: Draft, rejection: Rejected, spared: Mapping[str, list[str]]) -> None:
    """Who is spared comes first: if this is cut short, nothing is rejected yet."""
    for part, hosts in spared.items():
        if hosts:
            draft.add(Lifted, entry=rejection.id, why="it was not new to them", hosts=hosts, parts=[part])
    draft.put(rejection)


def _reject_newest(draft: Draft, fleet: Fleet) -> None:
    log, hosts = draft.log, [host.name for host in fleet.in_run()]
    began = _newest_logged(log, hosts)
    if isinstance(began, Forced):
        if began.id not in log.rejected_rollouts:
            draft.add(Rejected, author=fleet.run.author, rollout=began.id, parts={}, hosts=began.hosts)
        return
    past = None if began else _newest_past(log, hosts)
    rollout = began.id if began else past.rollout if past and not past.is_undone else None
    if rollout is None or (began and began.purpose == Purpose.ROLLBACK):
        return
    steps = _steps_of(log, rollout)
    if all(log.is_rejected(host, step) for host, (step, _) in steps.items() if host in fleet.states):
        return

    _require_seen(log, fleet, began, {host: step.release for host, (step, _) in steps.items()})
    if not any(before for _, before in steps.values()):
        raise FleetError(
            "The newest rollout is the first of its hosts, so there is no earlier release to go back to. "
            "To undo an earlier rollout, limit the run to its hosts.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    rejected: dict[str, str] = {}
    for host, (step, before) in steps.items():
        if before:
            _require_same_packages(log, fleet, host, step, before.release)
            whole = {release_part(step.release): "; ".join(describe(before.release, step.release))}
            rejected.update(new_versions(before.release, step.release) or whole)

    below = began.stamp.height if began else float("inf")
    spared = {
        part: [host for host in sorted(log.hosts()) if _had_it_stable(log, host, part, rollout, below)]
        for part in rejected
    }
    rejection = draft.make(Rejected, author=fleet.run.author, rollout=rollout, parts=rejected, hosts=list(steps))
    _reject(draft, rejection, spared)


def _known_releases(log: Log, fleet: Fleet, host: str) -> Iterator[Release]:
    if report := fleet.reports.get(host):
        yield from report.releases
    for step in log.timeline(host):
        if log.has_passed(host, step) or log.is_stable(host, step):  # a rollback is no way round a ring
            yield step.release


def _named(log: Log, fleet: Fleet, host: str, name: str, version: str) -> PinnedModel | None:
    """None if the host has never had that model."""
    versions: dict[str, None] = {}
    for release in _known_releases(log, fleet, host):
        if model := release.models.get(name):
            if model.version == version or (len(version) > 5 and model.onnx.startswith(version[: len(model.onnx)])):
                return model
            versions[model.version] = None
    if versions and host in fleet.reports:
        raise FleetError(
            f"{name} {version} is not kept on {host}, and was never meant for it (it knows {', '.join(versions)}). "
            "Choose another with --to, or leave that host out with -l.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    return None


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


def _go_to_named(draft: Draft, fleet: Fleet) -> None:
    """A rollout of its own, which rejects the versions that it leaves, but for the hosts that stay on them."""
    log = draft.log
    _require_known_models(log, fleet)
    releases, left = {}, {}
    for host in fleet.in_run():
        step, target = fleet.should_run(log, host.name), log.target(host.name)
        if step is None or target is None:
            continue
        found = {name: _named(log, fleet, host.name, name, version) for name, version in host.rollback_to.items()}
        named = {name: model for name, model in found.items() if model}
        for leaving in (step.release, target.release):
            changed = leaving.replace(models={**leaving.models, **named})
            left.update(new_versions(changed, leaving))
            if changed != leaving:
                releases[host.name] = step.release.replace(models={**step.release.models, **named})
    if not releases:
        return

    lifts = collections.defaultdict(list)
    for name, release in releases.items():
        for rejection, part in log.objections(name, release):
            lifts[rejection.id, part].append(name)
    for (entry, part), hosts in lifts.items():
        draft.add(Lifted, entry=entry, why="rollback --to", hosts=hosts, parts=[part])

    staying = {name: step.release for name in sorted(log.hosts()) if (step := fleet.should_run(log, name))} | releases
    spared = {part: [name for name, release in staying.items() if part in parts(release)] for part in left}
    if left:
        _reject(
            draft, draft.make(Rejected, author=fleet.run.author, rollout=None, parts=left, hosts=[*releases]), spared
        )
    obeyed = {report.receipt.rollout for report in fleet.reports.values() if report.receipt} - {""}
    began = draft.add(
        Began,
        parents=obeyed,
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
    history, kept = fleet.reports[host].history, fleet.reports[host].releases
    if not history or not log.names_of(Forced):
        return {}
    would_load = len(kept) > 1 and kept[1] == kept[0]
    if not would_load and fleet.run.operation != Operation.ROLLBACK:  # the rollback has said so
        return {}
    undone = {entry.stamp.run for entry in log.all(Forced) if entry.id in log.rejected_rollouts}
    if history[-1].run not in undone:
        return {}
    return {name: str(change.before.engine) for name, change in history[-1].changes.items() if change.before}
