# GNU General Public License v3.0+ (see COPYING)
"""From the declarations to the log: newcomers join, a retry lifts, and a changed release begins a rollout."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping

from ...module_utils._contract.codec import digest_value
from ...module_utils._contract.release import Release
from ...module_utils._errors import Cause, FleetError
from .changes import NOTHING
from .entries import Began, Forced, Joined, Lifted, Purpose, Rejected, Stable, TookOver
from .fleet import Fleet
from .hosts import Host
from .log import Draft, HostRelease, Log, Objection
from .should_run import canary_failures, wave_failures
from .takeover import shares_of
from .unseen import conflict, is_disputed, should_run_unseen, takes_back
from .wording import some_hosts


def _is_in_a_rollout(log: Log, host: str) -> bool:
    newest = next(log.timeline(host), None)
    return newest is not None and newest.began is not None


def join(draft: Draft, fleet: Fleet) -> None:
    """A newcomer begins no rollout, or a rollback would take its arrival for the newest change."""
    log = draft.log
    newcomers = [
        host
        for host in fleet.inventory.values()
        if host.name not in log.joins and host.declared and not _is_in_a_rollout(log, host.name)
    ]
    if not newcomers:
        return

    likes = {digest_value(host.declared.to_json()) for host in newcomers if host.declared}
    known = collections.defaultdict(list)
    for host in fleet.inventory.values():
        if host.declared and (like := digest_value(host.declared.to_json())) in likes and log.target(host.name):
            known[like].append(host.name)

    peer_of = {}
    for like, hosts in known.items():
        pool = [name for name in hosts if _is_in_a_rollout(log, name)] or hosts
        running = {name: getattr(fleet.should_run(log, name), "rollout", None) for name in pool}
        commonest = collections.Counter(running.values()).most_common(1)[0][0]
        peer_of[like] = next(name for name in pool if running[name] == commonest)

    peers = {}
    for host in newcomers:
        peer = peer_of.get(digest_value(host.declared.to_json())) if host.declared else None
        wanted = fleet.wanted(log, host)
        if peer is None or wanted is None or not wanted.models or takes_back(log, fleet, host.name, wanted):
            continue
        if host.name not in log.pasts or _is_in_a_rollout(log, peer):
            peers[host.name] = peer
    if peers:
        draft.add(Joined, peers=peers)


def _other_build(log: Log, fleet: Fleet, host: Host, wanted: Release) -> Objection | None:
    """A rejected version with other settings, on a host that it was not meant for, while it is still declared."""
    step = fleet.should_run(log, host.name)
    running = step.release.versions if step else {}
    named = {f"{name} {version}" for name, version in wanted.versions.items() if running.get(name) != version}
    for entry in log.all(Rejected):
        for part, words in entry.parts.items():
            if words not in named or host.name in entry.hosts or log.is_lifted(entry, host.name, part):
                continue
            for other in filter(None, map(fleet.inventory.get, entry.hosts)):
                if other.asked and Objection(entry, part) in log.objections(other.name, other.asked.release):
                    return Objection(entry, part)
    return None


def objections_to(log: Log, fleet: Fleet, host: Host, wanted: Release) -> list[Objection]:
    if not log.names_of(Rejected):
        return []
    if found := log.objections(host.name, wanted):
        return found
    target = log.target(host.name)
    if target and target.release == wanted:
        return []
    other = _other_build(log, fleet, host, wanted)
    return [other] if other else []


def lift(draft: Draft, fleet: Fleet, outside_the_ring: Collection[str] = ()) -> None:
    """trt_engines_retry lifts what stands in the way of what is declared, on the run's hosts."""
    log = draft.log
    lifts: dict[tuple[str, str | None], list[str]] = collections.defaultdict(list)
    for host in fleet.in_run():
        wanted = fleet.wanted(log, host) if host.retries else None
        if wanted is None:
            continue
        for rejection, part in objections_to(log, fleet, host, wanted):
            lifts[rejection.id, part].append(host.name)

        target = log.target(host.name)
        if target is None or target.release != wanted:
            continue
        failures = [
            *canary_failures(log, host.name, target, fleet.platforms.get(host.name)),
            *wave_failures(log, host.name, target.rollout),
        ]
        for failed in failures:
            if failed.host in outside_the_ring or not fleet.can_try_again(log, failed):
                lifts[failed.id, None].append(host.name)

    for (entry, lifted), hosts in lifts.items():
        draft.add(Lifted, entry=entry, why="trt_engines_retry", hosts=hosts, parts=[lifted] if lifted else None)


def _has_the_named_part(log: Log, fleet: Fleet, host: Host, wanted: Release, target: HostRelease) -> bool:
    """Then trt_engines_only has nothing for it, and the rest of its newest release goes on waiting."""
    if host.only is None:
        return False
    step = fleet.should_run(log, host.name)
    return wanted == (step.release if step else NOTHING) and host.only.over(target.release) == target.release


def _changed(log: Log, fleet: Fleet) -> dict[str, Release]:
    changed = {}
    for host in fleet.inventory.values():
        wanted = fleet.wanted(log, host)
        if wanted is None:
            continue
        target = log.target(host.name)
        if target and target.release == wanted and not is_disputed(log, fleet, host.name, target):
            continue
        if target and target.release != wanted and _has_the_named_part(log, fleet, host, wanted, target):
            continue
        if (target or wanted != NOTHING) and not objections_to(log, fleet, host, wanted):
            changed[host.name] = wanted
    return changed


def _without_conflicts(log: Log, fleet: Fleet, changed: Mapping[str, Release]) -> dict[str, Release]:
    """Hosts outside the run are left as the log has them. One inside it stops the run."""
    if fleet.run.policy.take_over and not fleet.run.has_decided:
        return dict(changed)
    allowed, conflicts = {}, collections.defaultdict(list)
    unfinished: dict[str, bool] = {}
    for name, wanted in changed.items():
        why = conflict(log, fleet, name, wanted, unfinished)
        if why is None:
            allowed[name] = wanted
        elif name in fleet.states:
            conflicts[why].append(name)
    if conflicts:
        why, hosts = next(iter(conflicts.items()))
        raise FleetError(
            f"{why} ({some_hosts(hosts)}). Pull the project with its release log, and run again. To go back, use "
            "`rollback --to`. To ship this declaration all the same, add -e rollout_take_over=true.",
            Cause.LOG_BEHIND,
        )
    return allowed


def _enter_finished(draft: Draft, superseded: Iterable[Began]) -> None:
    """A run's last entries reach no device, and no rollout becomes stable once it is superseded."""
    for began in superseded:
        is_unmarked = began.id in draft.log.learned and not draft.log.stable_entries(began.id)
        if is_unmarked and began.releases.keys() <= draft.log.progress(began.id).passed:
            draft.add(Stable, rollout=began.id)


def begin(draft: Draft, fleet: Fleet) -> None:
    """Raises FleetError if that would overrule what this run's operator has not seen."""
    log = draft.log
    changed = _without_conflicts(log, fleet, _changed(log, fleet))
    if any(name in fleet.states for name in changed):
        superseded = {step.rollout: step.began for step in map(log.target, changed) if step}
        _enter_finished(draft, filter(None, superseded.values()))
        obeyed = {report.receipt.rollout for report in fleet.reports.values() if report.receipt}
        is_takeover = any(isinstance(entry, TookOver) for entry in draft.entries)
        unheard = [
            name
            for name in (changed if is_takeover else ())
            if name not in fleet.reports and not any(log.has_reached(name, step) for step in log.timeline(name))
        ]
        draft.add(
            Began,
            parents=(superseded.keys() | obeyed) - {""},
            purpose=Purpose.CHANGE,
            author=fleet.run.author,
            shares=shares_of(changed),
            is_declared=not any(fleet.inventory[name].only and should_run_unseen(log, fleet, name) for name in changed),
            unheard=unheard,
        )
        return

    forced = [
        host.name
        for host in fleet.in_run()
        if host.forces and not fleet.run.has_decided and fleet.state(host.name).plan.builds
    ]
    if forced:
        draft.add(Forced, author=fleet.run.author, hosts=forced)
