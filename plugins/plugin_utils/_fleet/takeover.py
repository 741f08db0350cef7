# GNU General Public License v3.0+ (see COPYING)
"""Enter in the log what hosts run that no order of a rollout gave them."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._contract.codec import digest_value
from ...module_utils._contract.history import Reason, Rejection, Switch
from ...module_utils._contract.release import SHORT, PinnedModel, Release
from ...module_utils._contract.report import Report
from ...module_utils._tensorrt.versions import VersionSpec
from .changes import NOTHING, model_part, parts, release_part
from .entries import (
    ID_LENGTH,
    Author,
    Began,
    Lifted,
    Past,
    PastRelease,
    Purpose,
    Rejected,
    Result,
    Share,
    TookOver,
    WaveEnded,
)
from .fleet import Fleet
from .hosts import Host, has_models, has_power_mode
from .log import Draft, Log

_UNDOING = (Reason.ROLLBACK, Reason.HEALTH, Reason.INTERRUPTED)
_NO_CHANGE = (Reason.REPAIR, Reason.RELABEL)


def _as_declared(kept: Release, host: Host, report: Report) -> Release:
    """A device knows which TensorRT built its engines, and not how that or its power mode was asked for."""
    declared = host.declared.release if host.declared else NOTHING
    fits = VersionSpec(declared.tensorrt).matches(kept.tensorrt) if kept.tensorrt else True
    return Release(
        kept.models,
        declared.tensorrt if fits else kept.tensorrt,
        declared.power_mode if has_power_mode(report, declared) else [],
    )


def _change(switch: Switch) -> list[tuple[str, str]]:
    """What hosts of every class have in common that got the same change."""
    found = []
    for name, change in sorted(switch.changes.items()):
        if change.after is None:
            found.append((name, "absent"))
        elif change.before is None or change.before.version != change.after.version:
            found.append((name, change.after.version))
        else:
            found.append((name, f"{change.after.version} as {change.after.identity}"))
    versions = [(name, what) for name, what in found if " as " not in what]
    return versions or found


def _arrivals(history: Sequence[Switch]) -> Iterator[tuple[PastRelease, dict[str, str | None]]]:
    """Each change of a device, with the identities of all that was live after it."""
    live: dict[str, str | None] = {}
    times: collections.Counter[str] = collections.Counter()
    for switch in history:
        live = {name: identity for name, identity in live.items() if name not in switch.changes}
        live.update({name: change.after.identity for name, change in switch.changes.items() if change.after})
        if switch.changes and switch.reason not in (*_UNDOING, *_NO_CHANGE):
            change = digest_value(_change(switch))
            times[change] += 1
            yield PastRelease(digest_value([change, times[change]])[:ID_LENGTH], switch.run, None), live


def _past(host: Host, report: Report) -> list[PastRelease]:
    """Its live and kept releases, the oldest first, and a later change that was undone."""
    arrivals = list(_arrivals(report.history))
    placed: dict[int, PastRelease] = {}
    for rank, kept in enumerate(report.releases):
        identities = {name: model.identity for name, model in kept.models.items()}
        # A history that has lost its start does not tell of the models that never changed.
        matching = [
            position
            for position, (_, live) in enumerate(arrivals)
            if position not in placed and live and live.items() <= identities.items()
        ]
        exact = [position for position in matching if arrivals[position][1] == identities]
        release = _as_declared(kept, host, report)
        if matching:
            position = (exact or matching)[-1]
            placed[position] = arrivals[position][0].replace(release=release)
        else:
            position = len(arrivals) if rank == 0 else -rank
            placed[position] = PastRelease(release.digest[:ID_LENGTH], "", release)
        if rank == 0:
            live_position = position

    if arrivals and len(arrivals) - 1 > live_position:
        placed.setdefault(len(arrivals) - 1, arrivals[-1][0])
    return [placed[position].replace(is_undone=position > live_position) for position in sorted(placed)]


def _rejected_parts(rejection: Rejection, host: Host, report: Report) -> dict[str, str]:
    found = {
        model_part(name, mark[:SHORT]): f"{name} {rejection.versions.get(name, mark[:12])}"
        for name, mark in rejection.engines.items()
        if mark
    }
    if found:
        return found
    left = Release({name: PinnedModel(mark[:SHORT], "", "", "") for name, mark in rejection.release.items()})
    return {release_part(_as_declared(left, host, report)): f"the removal of {', '.join(rejection.engines)}"}


def _enter_rejections(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    """Those that devices kept before there was a log. They spared every host that ran the version, and still do."""
    known = {part for entry in draft.log.all(Rejected) for part in entry.parts}
    found: dict[str, str] = {}
    rolled_back = []
    for name in hosts:
        report = fleet.reports[name]
        for rejection in report.rolled_back:
            own = _rejected_parts(rejection, fleet.inventory[name], report)
            if own.keys() - known:
                found.update({part: words for part, words in own.items() if part not in known})
                rolled_back.append(name)
    if found:
        draft.add(Rejected, author=Author(), rollout=None, parts=found, hosts=sorted(set(rolled_back)))

    for entry in draft.log.all(Rejected):
        if entry.author != Author():
            continue
        for part in entry.parts:
            running = [
                name
                for name in fleet.reports
                if (name in hosts or entry in draft.entries)
                and part in parts(_as_declared(fleet.states[name].live, fleet.inventory[name], fleet.reports[name]))
            ]
            if running:
                draft.add(Lifted, entry=entry.id, why="they run it", hosts=running, parts=[part])


def _is_new_to(log: Log, host: str) -> bool:
    return not any(log.has_reached(host, step) for step in log.timeline(host)) and host not in log.pasts


def _is_declared(fleet: Fleet, host: str) -> bool:
    declared, live = fleet.inventory[host].declared, fleet.states[host].live
    return declared is not None and declared.over(live).models == live.models


def _enter_pasts(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    alike: dict[str, Past] = {}
    for name in hosts:
        past = Past([], _past(fleet.inventory[name], fleet.reports[name]), _is_declared(fleet, name))
        alike.setdefault(digest_value(past.to_json()), past).hosts.append(name)
    draft.add(TookOver, pasts=list(alike.values()))


def _is_explained(log: Log, fleet: Fleet, name: str) -> bool:
    """Whether the log tells how the host came by what is live on it."""
    host, state, receipt = fleet.inventory[name], fleet.states[name], fleet.reports[name].receipt
    by_own_play = receipt is not None and not receipt.rollout
    for step in log.timeline(name):
        if has_models(host, state, step.release):
            return True
        if by_own_play and log.has_passed(name, step) and not log.is_rejected(name, step):
            return False  # if it is an earlier release, the play has gone back to it
    return False


def shares_of(releases: Mapping[str, Release]) -> list[Share]:
    shares: dict[tuple[str, ...], Share] = {}
    for host, release in releases.items():
        shares.setdefault((release.digest, *release.versions.values()), Share(release, [])).hosts.append(host)
    return list(shares.values())


def _enter_own_plays(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    by_whether_declared: dict[bool, dict[str, Release]] = collections.defaultdict(dict)
    for name in hosts:
        release = _as_declared(fleet.states[name].live, fleet.inventory[name], fleet.reports[name])
        by_whether_declared[_is_declared(fleet, name)][name] = release
    for is_declared, releases in by_whether_declared.items():
        began = draft.add(
            Began, purpose=Purpose.OWN_PLAY, author=Author(), shares=shares_of(releases), is_declared=is_declared
        )
        draft.add(WaveEnded, rollout=began.id, results={Result.FOUND: list(releases)})


def take_over(draft: Draft, fleet: Fleet) -> None:
    new, changed = [], []
    for name, report in fleet.reports.items():
        models = fleet.states[name].live.models
        if not models or not all(model.onnx for model in models.values()):  # a record that is lost tells nothing
            continue
        if _is_new_to(draft.log, name):
            new.append(name)
        elif not (report.job_runs or report.is_switching or _is_explained(draft.log, fleet, name)):
            changed.append(name)

    if new:
        _enter_pasts(draft, fleet, new)
        _enter_rejections(draft, fleet, new)
    if changed:
        _enter_own_plays(draft, fleet, changed)
