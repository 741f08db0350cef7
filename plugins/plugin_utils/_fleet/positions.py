# GNU General Public License v3.0+ (see COPYING)
"""Where each host stands: what is declared for it, what it should run, and whether a ring keeps it out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils._contract.release import Release
from .beginning import objections_to
from .changes import NOTHING, Differences
from .entries import Purpose, Stable
from .fleet import Fleet
from .health import RolloutHealth
from .hosts import Host, HostState, Operation
from .log import Draft, HostRelease, Log, Objection
from .rings import Admission, Member, Preference, admit
from .should_run import own_failures
from .silence import is_unlikely_to_answer

# A host that was never declared with anything is in no rollout, and may yet need its base or its clocks.
_NO_RELEASE = HostRelease("", NOTHING, None, has_run=True, was_stable=True)


class Position(NamedTuple):
    wanted: Release | None
    offer: HostRelease | None  # its newest release, if that is the wanted one
    objections: list[Objection]  # to the wanted one


def _position(log: Log, fleet: Fleet, host: Host) -> Position:
    wanted = fleet.wanted(log, host)
    if wanted is None:
        return Position(wanted, offer=None, objections=[])
    target = log.target(host.name)
    if target is None and wanted == NOTHING:
        target = _NO_RELEASE
    if target is None or target.release != wanted:
        return Position(wanted, offer=None, objections=objections_to(log, fleet, host, wanted))
    if fleet.run.operation == Operation.ROLLBACK:
        return Position(wanted, offer=None, objections=[])
    return Position(wanted, offer=target, objections=[])


def positions(log: Log, fleet: Fleet) -> dict[str, Position]:
    return {host.name: _position(log, fleet, host) for host in fleet.inventory.values()}


def _is_owed(log: Log, fleet: Fleet, host: str, step: HostRelease) -> bool:
    """A stable release is owed to every host. But a ring that is set before a run has come to a host still applies."""
    if not log.is_stable(host, step):
        return False
    if step.began is None or step.began.purpose == Purpose.ROLLBACK or host not in step.began.releases:
        return True
    is_empty = host in fleet.reports and not fleet.states[host].live.models
    was_missed = host in (log.progress(step.rollout).missed or ())
    return is_empty or was_missed


def _baseline(log: Log, host: str, on_trial: set[str]) -> Release:
    """The newest stable release that the host has passed, or else the newest stable one."""
    newest_stable = None
    for step in log.timeline(host):
        if step.rollout in on_trial or not log.is_stable(host, step) or log.is_rejected(host, step):
            continue
        if log.has_passed(host, step):
            return step.release
        if newest_stable is None:
            newest_stable = step.release
    return newest_stable or NOTHING


def _has_any_failure(state: HostState) -> bool:
    if state.plan.failure or any(turn.failure for turn in state.turns):
        return True
    pulled_turn = state.pulled.turn if state.pulled else None
    return pulled_turn is not None and pulled_turn.failure is not None


def _preference(log: Log, fleet: Fleet, host: str, offer: HostRelease) -> Preference | None:
    was_rolled_back = False
    since_its_trial = math.inf
    for age, step in enumerate(log.recent(host)):
        if step.rollout == offer.rollout or not log.has_reached(host, step):
            continue
        if log.is_rejected(host, step):
            was_rolled_back = True
        elif not log.is_stable(host, step):
            since_its_trial = min(since_its_trial, age)

    has_failed_it = bool(own_failures(log, host, offer))
    keeps_its_place = has_failed_it or since_its_trial != math.inf
    report = fleet.reports.get(host)
    if report is None and not keeps_its_place:
        return None
    return Preference(
        has_not_failed_it=not has_failed_it,
        rollouts_since_its_trial=since_its_trial,
        is_unable=report is None or _has_any_failure(fleet.state(host)) or is_unlikely_to_answer(fleet, host),
        is_unhealthy=report is not None and report.is_unhealthy,
        is_not_staged=not (report and report.staged),
        was_not_rolled_back=not was_rolled_back,
    )


def _has_staged(log: Log, host: Host, step: HostRelease) -> bool:
    """Staging takes a place in a ring only in a run that stages."""
    return host.stages and host.name in log.progress(step.rollout).staged


def _is_inside(log: Log, fleet: Fleet, host: Host, offer: HostRelease) -> bool:
    if log.has_reached(host.name, offer) or _has_staged(log, host, offer):
        return True
    return _is_owed(log, fleet, host.name, offer)


def _kind(log: Log, fleet: Fleet, host: Host) -> str | None:
    """The host's module, and what its whole declaration builds, so that trt_engines_only makes no new kind."""
    classes_at_its_turns = (log.progress(step.rollout).classes.get(host.name) for step in log.recent(host.name))
    platform_or_class = fleet.platforms.get(host.name) or next(filter(None, classes_at_its_turns), None)
    if not platform_or_class or not host.declared:
        return None
    module = platform_or_class.split()[0]
    return f"{module} {host.declared.release.builds_digest}"


def _may_have_it_unheard(log: Log, fleet: Fleet, host: str, offer: HostRelease) -> bool:
    is_unheard = offer.began is not None and host in offer.began.unheard
    return is_unheard and host not in fleet.reports and host not in log.pasts


def admit_to_rings(log: Log, fleet: Fleet, position_of: Mapping[str, Position], differences: Differences) -> Admission:
    ringed = [host for host in fleet.inventory.values() if host.ring and position_of[host.name].wanted]
    inside = set()
    on_trial = set()  # the rollouts that some host has yet to be admitted to
    for host in ringed:
        offer = position_of[host.name].offer
        if offer is None:
            continue
        if _is_inside(log, fleet, host, offer):
            inside.add(host.name)
        else:
            on_trial.add(offer.rollout)

    members = []
    for host in ringed:
        name = host.name
        wanted = position_of[name].wanted or NOTHING
        offer = position_of[name].offer
        changes = differences.between(_baseline(log, name, on_trial), wanted).all
        if not changes:
            continue
        may_have_it_unheard = offer is not None and _may_have_it_unheard(log, fleet, name, offer)
        if name in inside or may_have_it_unheard:
            has = changes
            needs = frozenset[str]()
        else:
            step = fleet.should_run(log, name, but=offer.rollout if offer else None)
            lacking = differences.between(step.release if step else NOTHING, wanted)
            has = changes - lacking.all
            needs = changes & lacking.changes
        member = Member(
            host=name,
            ring=str(host.ring),
            changes=changes,
            has=has,
            needs=needs,
            kind=_kind(log, fleet, host),
            group=host.group,
            is_named=host.is_named_canary,
            preference=_preference(log, fleet, name, offer) if offer and needs else None,
        )
        members.append(member)
    return admit(members)


def _changes_more_than_is_named(log: Log, host: Host, step: HostRelease) -> bool:
    """Under trt_engines_only, a run cannot tell whether a ring limits the rest."""
    if host.only is None:
        return False
    return host.only.over(_baseline(log, host.name, {step.rollout})) != step.release


def _may_yet_be_outside(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    """Whether this run counts the host as inside its ring only since it has staged, or has never been heard from."""
    if not host.ring or log.has_reached(host.name, step):
        return False
    return _has_staged(log, host, step) or _may_have_it_unheard(log, fleet, host.name, step)


def _has_proved_itself(log: Log, fleet: Fleet, rollout: str, steps: Mapping[str, HostRelease]) -> bool:
    """Whether some host has passed the rollout beyond doubt, none is unhealthy, and no canary's failure is left."""
    inconclusive = log.progress(rollout).inconclusive
    if not any(log.has_passed(name, step) and name not in inconclusive for name, step in steps.items()):
        return False
    if RolloutHealth(log, fleet, rollout).unhealthy:
        return False
    failed_canaries = (failed.host for failed in log.failures if failed.rollout == rollout and failed.is_canary)
    return all(log.has_passed(name, steps[name]) for name in failed_canaries if name in steps)


def _may_be_limited(
    log: Log, fleet: Fleet, steps: Mapping[str, HostRelease], limited: set[str], differences: Differences
) -> bool:
    """Whether a ring limits the rollout of those steps, or may do so for all that this run can tell."""
    for name, step in steps.items():
        host = fleet.inventory[name]
        if limited:
            difference = differences.between(_baseline(log, name, {step.rollout}), step.release)
            if difference.all & limited:
                return True
        if _changes_more_than_is_named(log, host, step) or _may_yet_be_outside(log, fleet, host, step):
            return True
    return False


def _not_offered(log: Log, rollout: str, steps: Mapping[str, HostRelease]) -> list[str]:
    """The rollout's other hosts. One that is not in this inventory may have a ring of its own."""
    began = next(iter(steps.values())).began
    listed = began.releases.keys() if began else log.pasts.keys()
    others = (listed | log.joins.keys()) - steps.keys()
    return sorted(name for name in others if any(step.rollout == rollout for step in log.recent(name)))


def enter_stable(
    draft: Draft, fleet: Fleet, position_of: Mapping[str, Position], limited: set[str], unproven: set[str]
) -> None:
    """``limited`` are the changes that a ring limits, and ``unproven`` the rollouts that have canaries to pass."""
    log = draft.log
    differences = Differences()
    offers: dict[str, dict[str, HostRelease]] = {}  # by rollout and host
    for name, position in position_of.items():
        if position.offer and position.offer.rollout not in unproven:
            offers.setdefault(position.offer.rollout, {})[name] = position.offer

    for rollout, steps in offers.items():
        is_stable_already = all(log.is_stable(name, step) for name, step in steps.items())
        if is_stable_already or not _has_proved_itself(log, fleet, rollout, steps):
            continue
        if not _may_be_limited(log, fleet, steps, limited, differences):
            draft.add(Stable, rollout=rollout, but=_not_offered(log, rollout, steps))
