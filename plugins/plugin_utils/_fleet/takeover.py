# GNU General Public License v3.0+ (see COPYING)
"""Enter in the log what hosts run that no order of a rollout gave them."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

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


def _shared_change(switch: Switch) -> list[tuple[str, str]]:
    """What hosts of every class have in common that got the same change."""
    changes = []
    for name, change in sorted(switch.changes.items()):
        if change.after is None:
            changes.append((name, "absent"))
        elif change.before is None or change.before.version != change.after.version:
            changes.append((name, change.after.version))
        else:
            changes.append((name, f"{change.after.version} as {change.after.identity}"))
    of_versions = [(name, outcome) for name, outcome in changes if " as " not in outcome]
    return of_versions or changes


class _Arrival(NamedTuple):
    change: PastRelease  # as yet without its release
    live: dict[str, str | None]  # the identity of each model that was live after it


def _arrivals(history: Sequence[Switch]) -> Iterator[_Arrival]:
    """The changes of a device, the oldest first. Repairs and ways back are none."""
    live: dict[str, str | None] = {}
    times_seen: collections.Counter[str] = collections.Counter()
    for switch in history:
        live = {name: identity for name, identity in live.items() if name not in switch.changes}
        live.update({name: change.after.identity for name, change in switch.changes.items() if change.after})
        if switch.changes and switch.reason not in (*_UNDOING, *_NO_CHANGE):
            change_digest = digest_value(_shared_change(switch))
            times_seen[change_digest] += 1
            rollout = digest_value([change_digest, times_seen[change_digest]])[:ID_LENGTH]
            yield _Arrival(PastRelease(rollout, since=switch.run, release=None), live)


def _position_of_arrival(kept: Release, arrivals: Sequence[_Arrival], taken: Collection[int]) -> int | None:
    """Which arrival brought that release: the newest that fits, and is not taken by another."""
    identities = {name: model.identity for name, model in kept.models.items()}
    # A history that has lost its start does not tell of the models that never changed.
    fitting = [
        position
        for position, arrival in enumerate(arrivals)
        if position not in taken and arrival.live and arrival.live.items() <= identities.items()
    ]
    exact = [position for position in fitting if arrivals[position].live == identities]
    return max(exact or fitting, default=None)


def _past(host: Host, report: Report) -> list[PastRelease]:
    """The host's live and kept releases, the oldest first, and a later change that was undone."""
    arrivals = list(_arrivals(report.history))
    placed: dict[int, PastRelease] = {}
    for age, kept in enumerate(report.releases):
        is_live = age == 0
        release = _as_declared(kept, host, report)
        position = _position_of_arrival(kept, arrivals, taken=placed)
        if position is not None:
            placed[position] = arrivals[position].change.replace(release=release)
        else:  # the history does not tell of it, so it goes after all that it does tell of, or before
            position = len(arrivals) if is_live else -age
            placed[position] = PastRelease(release.digest[:ID_LENGTH], since="", release=release)
        if is_live:
            live_position = position

    last_position = len(arrivals) - 1
    if arrivals and last_position > live_position:
        placed.setdefault(last_position, arrivals[-1].change)
    return [placed[position].replace(is_undone=position > live_position) for position in sorted(placed)]


def _live_as_declared(fleet: Fleet, host: str) -> Release:
    return _as_declared(fleet.states[host].live, fleet.inventory[host], fleet.reports[host])


def _rejected_parts(rejection: Rejection, host: Host, report: Report) -> dict[str, str]:
    """The parts that a device's own rejection names, each with what people call it."""
    model_parts = {}
    for name, digest in rejection.engines.items():
        if digest:
            version = rejection.versions.get(name, digest[:12])
            model_parts[model_part(name, digest[:SHORT])] = f"{name} {version}"
    if model_parts:
        return model_parts
    left = Release({name: PinnedModel(digest[:SHORT], "", "", "") for name, digest in rejection.release.items()})
    removed = ", ".join(rejection.engines)
    return {release_part(_as_declared(left, host, report)): f"the removal of {removed}"}


def _enter_rejections(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    """Enter the rejections that those devices kept before there was a log."""
    known = {part for entry in draft.log.all(Rejected) for part in entry.parts}
    rejected: dict[str, str] = {}
    rolled_back = set()
    for name in hosts:
        report = fleet.reports[name]
        for rejection in report.rolled_back:
            named = _rejected_parts(rejection, fleet.inventory[name], report)
            if new := {part: words for part, words in named.items() if part not in known}:
                rejected.update(new)
                rolled_back.add(name)
    if rejected:
        draft.add(Rejected, author=Author(), rollout=None, parts=rejected, hosts=sorted(rolled_back))


def _enter_exemptions(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    """A rejection from before the log did not bind a host that ran the version, and still does not."""
    for rejection in draft.log.all(Rejected):
        is_from_before_the_log = rejection.author == Author()
        if not is_from_before_the_log:
            continue
        is_new = rejection in draft.entries
        concerned = [name for name in fleet.reports if is_new or name in hosts]
        for part in rejection.parts:
            running = [name for name in concerned if part in parts(_live_as_declared(fleet, name))]
            if running:
                draft.add(Lifted, entry=rejection.id, why="they run it", hosts=running, parts=[part])


def _is_new_to(log: Log, host: str) -> bool:
    return not log.was_ever_reached(host) and host not in log.pasts


def _is_declared(fleet: Fleet, host: str) -> bool:
    declared = fleet.inventory[host].declared
    live = fleet.states[host].live
    return declared is not None and declared.over(live).models == live.models


def _enter_pasts(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    alike: dict[str, Past] = {}
    for name in hosts:
        releases = _past(fleet.inventory[name], fleet.reports[name])
        past = Past(hosts=[], releases=releases, is_declared=_is_declared(fleet, name))
        alike.setdefault(digest_value(past.to_json()), past).hosts.append(name)
    draft.add(TookOver, pasts=list(alike.values()))


def _is_explained(log: Log, fleet: Fleet, name: str) -> bool:
    """Whether the log tells how the host came by what is live on it."""
    host = fleet.inventory[name]
    state = fleet.states[name]
    receipt = fleet.reports[name].receipt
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
        digest_and_versions = (release.digest, *release.versions.values())
        share = shares.setdefault(digest_and_versions, Share(release, hosts=[]))
        share.hosts.append(host)
    return list(shares.values())


def _enter_own_plays(draft: Draft, fleet: Fleet, hosts: Sequence[str]) -> None:
    by_whether_declared: dict[bool, dict[str, Release]] = collections.defaultdict(dict)
    for name in hosts:
        release = _live_as_declared(fleet, name)
        by_whether_declared[_is_declared(fleet, name)][name] = release
    for is_declared, releases in by_whether_declared.items():
        began = draft.add(
            Began, purpose=Purpose.OWN_PLAY, author=Author(), shares=shares_of(releases), is_declared=is_declared
        )
        draft.add(WaveEnded, rollout=began.id, results={Result.FOUND: list(releases)})


def take_over(draft: Draft, fleet: Fleet) -> None:
    new = []
    changed = []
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
        _enter_exemptions(draft, fleet, new)
    if changed:
        _enter_own_plays(draft, fleet, changed)
