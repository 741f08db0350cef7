# GNU General Public License v3.0+ (see COPYING)
"""From the declarations to the log: newcomers join, a retry lifts, and a changed release begins a rollout."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...module_utils._contract.codec import digest_value
from ...module_utils._contract.release import Release
from ...module_utils._errors import Cause, FleetError
from .changes import NOTHING
from .entries import Began, Forced, Joined, Lifted, Purpose, Rejected, Stable, TookOver
from .fleet import Fleet
from .hosts import Declared, Host
from .log import Draft, HostRelease, Log, Objection
from .should_run import canary_failures, wave_failures
from .takeover import shares_of
from .unseen import conflict, is_disputed, should_run_unseen, takes_back
from .wording import some_hosts


def _is_in_a_rollout(log: Log, host: str) -> bool:
    newest = next(log.timeline(host), None)
    return newest is not None and newest.began is not None


def _declaration_digest(declared: Declared) -> str:
    return digest_value(declared.to_json())


def _most_typical(log: Log, fleet: Fleet, hosts: Sequence[str]) -> str:
    """The first of those hosts that should run what most of them should. Those in a rollout are preferred."""
    pool = [name for name in hosts if _is_in_a_rollout(log, name)] or hosts
    rollout_of = {}
    for name in pool:
        step = fleet.should_run(log, name)
        rollout_of[name] = step.rollout if step else None
    commonest, _ = collections.Counter(rollout_of.values()).most_common(1)[0]
    return next(name for name in pool if rollout_of[name] == commonest)


def _peers_by_declaration(log: Log, fleet: Fleet, digests: Collection[str]) -> dict[str, str]:
    """For each digest of a declaration, a host that is declared so and has a release."""
    alike = collections.defaultdict(list)
    for host in fleet.inventory.values():
        if host.declared is None:
            continue
        digest = _declaration_digest(host.declared)
        if digest in digests and log.target(host.name):
            alike[digest].append(host.name)
    return {digest: _most_typical(log, fleet, hosts) for digest, hosts in alike.items()}


def _may_join(log: Log, fleet: Fleet, host: Host, peer: str) -> bool:
    wanted = fleet.wanted(log, host)
    if wanted is None or not wanted.models or takes_back(log, fleet, host.name, wanted):
        return False
    return host.name not in log.pasts or _is_in_a_rollout(log, peer)


def join(draft: Draft, fleet: Fleet) -> None:
    """A newcomer begins no rollout, or a rollback would take its arrival for the newest change."""
    log = draft.log
    newcomers = {
        host.name: _declaration_digest(host.declared)
        for host in fleet.inventory.values()
        if host.name not in log.joins and host.declared and not _is_in_a_rollout(log, host.name)
    }
    if not newcomers:
        return

    peer_by_declaration = _peers_by_declaration(log, fleet, set(newcomers.values()))
    peers = {}
    for name, digest in newcomers.items():
        peer = peer_by_declaration.get(digest)
        if peer is not None and _may_join(log, fleet, fleet.inventory[name], peer):
            peers[name] = peer
    if peers:
        draft.add(Joined, peers=peers)


def _is_still_declared(log: Log, fleet: Fleet, objection: Objection) -> bool:
    """Whether what is rejected is still declared for one of the hosts that it was meant for."""
    for name in objection.rejection.hosts:
        host = fleet.inventory.get(name)
        if host and host.asked and objection in log.objections(name, host.asked.release):
            return True
    return False


def _objection_to_other_build(log: Log, fleet: Fleet, host: Host, wanted: Release) -> Objection | None:
    """A rejected version also binds a host that would build it with other settings, while it is still declared."""
    step = fleet.should_run(log, host.name)
    running = step.release.versions if step else {}
    arriving = {f"{name} {version}" for name, version in wanted.versions.items() if running.get(name) != version}
    for rejection in log.all(Rejected):
        for part, words in rejection.parts.items():
            if words not in arriving or host.name in rejection.hosts or log.is_lifted(rejection, host.name, part):
                continue
            objection = Objection(rejection, part)
            if _is_still_declared(log, fleet, objection):
                return objection
    return None


def objections_to(log: Log, fleet: Fleet, host: Host, wanted: Release) -> list[Objection]:
    if not log.names_of(Rejected):
        return []
    if objections := log.objections(host.name, wanted):
        return objections
    target = log.target(host.name)
    if target and target.release == wanted:
        return []
    objection = _objection_to_other_build(log, fleet, host, wanted)
    return [objection] if objection else []


def lift(draft: Draft, fleet: Fleet, outside_the_ring: Collection[str] = ()) -> None:
    """trt_engines_retry lifts what stands in the way of what is declared, on the run's hosts."""
    log = draft.log
    # The hosts for each entry's id and, if that is a rejection, for each of its parts.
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

    for (entry_id, lifted_part), hosts in lifts.items():
        parts = [lifted_part] if lifted_part else None
        draft.add(Lifted, entry=entry_id, why="trt_engines_retry", hosts=hosts, parts=parts)


def _has_the_named_part(log: Log, fleet: Fleet, host: Host, wanted: Release, target: HostRelease) -> bool:
    """Whether trt_engines_only has nothing for the host. Then the rest of its newest release goes on waiting."""
    if host.only is None:
        return False
    step = fleet.should_run(log, host.name)
    running = step.release if step else NOTHING
    return wanted == running and host.only.over(target.release) == target.release


def _needs_a_rollout(log: Log, fleet: Fleet, host: Host, wanted: Release) -> bool:
    target = log.target(host.name)
    if target is None:
        return wanted != NOTHING
    if target.release == wanted:
        return is_disputed(log, fleet, host.name, target)
    return not _has_the_named_part(log, fleet, host, wanted, target)


def _changed(log: Log, fleet: Fleet) -> dict[str, Release]:
    """The release that a new rollout would give each host."""
    changed = {}
    for host in fleet.inventory.values():
        wanted = fleet.wanted(log, host)
        if wanted is None:
            continue
        if _needs_a_rollout(log, fleet, host, wanted) and not objections_to(log, fleet, host, wanted):
            changed[host.name] = wanted
    return changed


def _without_conflicts(log: Log, fleet: Fleet, changed: Mapping[str, Release]) -> dict[str, Release]:
    """Hosts outside the run are left as the log has them. One inside it stops the run."""
    if fleet.run.policy.take_over and not fleet.run.has_decided:
        return dict(changed)
    allowed = {}
    conflicts = collections.defaultdict(list)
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


def _unheard(draft: Draft, fleet: Fleet, hosts: Iterable[str]) -> list[str]:
    """In a takeover, the silent hosts that no rollout has reached: they may run anything."""
    if not any(isinstance(entry, TookOver) for entry in draft.entries):
        return []
    return [name for name in hosts if name not in fleet.reports and not draft.log.was_ever_reached(name)]


def _begin_rollout(draft: Draft, fleet: Fleet, changed: Mapping[str, Release]) -> None:
    log = draft.log
    superseded = {step.rollout: step.began for step in map(log.target, changed) if step}
    unheard = _unheard(draft, fleet, changed)
    builds_on_unseen = any(fleet.inventory[name].only and should_run_unseen(log, fleet, name) for name in changed)
    _enter_finished(draft, filter(None, superseded.values()))
    draft.add(
        Began,
        parents=(superseded.keys() - {""}) | fleet.obeyed_rollouts,
        purpose=Purpose.CHANGE,
        author=fleet.run.author,
        shares=shares_of(changed),
        is_declared=not builds_on_unseen,
        unheard=unheard,
    )


def _enter_forced(draft: Draft, fleet: Fleet) -> None:
    forced = [host.name for host in fleet.in_run() if host.forces and fleet.state(host.name).plan.builds]
    if forced:
        draft.add(Forced, author=fleet.run.author, hosts=forced)


def begin(draft: Draft, fleet: Fleet) -> None:
    """Begin a rollout of what has changed. Raises FleetError if that would overrule what the operator has not seen."""
    changed = _without_conflicts(draft.log, fleet, _changed(draft.log, fleet))
    if any(name in fleet.states for name in changed):
        _begin_rollout(draft, fleet, changed)
    elif not fleet.run.has_decided:
        _enter_forced(draft, fleet)
