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
from .hosts import Host, Operation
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


def positions(log: Log, fleet: Fleet) -> dict[str, Position]:
    found = {}
    for host in fleet.inventory.values():
        wanted, target = fleet.wanted(log, host), log.target(host.name)
        if target is None and wanted == NOTHING:
            target = _NO_RELEASE
        if target and wanted == target.release:
            is_offered = fleet.run.operation != Operation.ROLLBACK
            found[host.name] = Position(wanted, target if is_offered else None, [])
        else:
            found[host.name] = Position(wanted, None, objections_to(log, fleet, host, wanted) if wanted else [])
    return found


def _is_owed(log: Log, fleet: Fleet, host: str, step: HostRelease) -> bool:
    """A stable release is for every host. But a ring that is set before a run has come to a host still holds there."""
    if not log.is_stable(host, step):
        return False
    if step.began is None or step.began.purpose == Purpose.ROLLBACK or host not in step.began.releases:
        return True
    is_empty = host in fleet.reports and not fleet.states[host].live.models
    return is_empty or host in (log.progress(step.rollout).missed or ())


def _baseline(log: Log, host: str, on_trial: set[str]) -> Release:
    """The stable release that it has had."""
    first = None
    for step in log.timeline(host):
        if step.rollout not in on_trial and log.is_stable(host, step) and not log.is_rejected(host, step):
            if log.has_passed(host, step):
                return step.release
            first = first or step.release
    return first or NOTHING


def _preference(log: Log, fleet: Fleet, host: str, offer: HostRelease) -> Preference | None:
    was_rolled_back, since_its_trial = False, math.inf
    for age, step in enumerate(log.recent(host)):
        if step.rollout == offer.rollout or not log.has_reached(host, step):
            continue
        if log.is_rejected(host, step):
            was_rolled_back = True
        elif not log.is_stable(host, step):
            since_its_trial = min(since_its_trial, age)
    has_failed_it = bool(own_failures(log, host, offer))
    report, state = fleet.reports.get(host), fleet.state(host)
    if report is None and since_its_trial == math.inf and not has_failed_it:
        return None
    has_failed = state.plan.failure is not None or any(turn.failure for turn in state.turns)
    last_pulled = state.pulled.turn if state.pulled else None
    has_failed = has_failed or (last_pulled is not None and last_pulled.failure is not None)
    return Preference(
        has_not_failed_it=not has_failed_it,
        rollouts_since_its_trial=since_its_trial,
        is_unable=report is None or has_failed or is_unlikely_to_answer(fleet, host),
        is_unhealthy=report is not None and report.is_unhealthy,
        is_not_staged=not (report and report.staged),
        was_not_rolled_back=not was_rolled_back,
    )


def _is_inside(log: Log, fleet: Fleet, host: Host, offer: HostRelease) -> bool:
    progress = log.progress(offer.rollout)
    if log.has_reached(host.name, offer) or (host.stages and host.name in progress.staged):
        return True
    return _is_owed(log, fleet, host.name, offer)


def _kind(log: Log, fleet: Fleet, host: Host) -> str | None:
    """By its whole declaration, so that trt_engines_only makes no new kind."""
    turns = (log.progress(step.rollout).classes.get(host.name) for step in log.recent(host.name))
    known = fleet.platforms.get(host.name) or next(filter(None, turns), None)
    return f"{known.split()[0]} {host.declared.release.builds}" if known and host.declared else None


def _may_have_it_unheard(log: Log, fleet: Fleet, host: str, offer: HostRelease) -> bool:
    is_unheard = offer.began is not None and host in offer.began.unheard
    return is_unheard and host not in fleet.reports and host not in log.pasts


def rings(log: Log, fleet: Fleet, where: Mapping[str, Position], differences: Differences) -> Admission:
    ringed = [host for host in fleet.inventory.values() if host.ring and where[host.name].wanted]
    inside = {host.name for host in ringed if (offer := where[host.name].offer) and _is_inside(log, fleet, host, offer)}
    on_trial = {offer.rollout for host in ringed if host.name not in inside and (offer := where[host.name].offer)}

    members = []
    for host in ringed:
        name, wanted, offer = host.name, where[host.name].wanted or NOTHING, where[host.name].offer
        changes = differences.between(_baseline(log, name, on_trial), wanted).all
        if not changes:
            continue
        has, needs = changes, frozenset[str]()
        if name not in inside and not (offer and _may_have_it_unheard(log, fleet, name, offer)):
            step = fleet.should_run(log, name, but=offer.rollout if offer else None)
            lacking = differences.between(step.release if step else NOTHING, wanted)
            has, needs = changes - lacking.all, changes & lacking.changes
        preference = _preference(log, fleet, name, offer) if offer and needs else None
        kind = _kind(log, fleet, host)
        members.append(
            Member(name, str(host.ring), changes, has, needs, kind, host.group, host.is_named_canary, preference)
        )
    return admit(members)


def _holds_more_than_is_named(log: Log, host: Host, step: HostRelease) -> bool:
    """Under trt_engines_only, a run cannot tell whether a ring limits the rest."""
    return host.only is not None and host.only.over(_baseline(log, host.name, {step.rollout})) != step.release


def _may_yet_be_outside(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    """This run counts it as inside its ring, but only since it has staged, or has never been heard from."""
    if not host.ring or log.has_reached(host.name, step):
        return False
    has_staged = host.stages and host.name in log.progress(step.rollout).staged
    return has_staged or _may_have_it_unheard(log, fleet, host.name, step)


def enter_stable(
    draft: Draft, fleet: Fleet, where: Mapping[str, Position], limited: set[str], unproven: set[str]
) -> None:
    """``limited`` are the changes that a ring limits, and ``unproven`` the rollouts that have canaries to pass."""
    log, differences = draft.log, Differences()
    offers: dict[str, dict[str, HostRelease]] = {}
    for name, position in where.items():
        if position.offer and position.offer.rollout not in unproven:
            offers.setdefault(position.offer.rollout, {})[name] = position.offer

    for rollout, steps in offers.items():
        if all(log.is_stable(name, step) for name, step in steps.items()):
            continue
        doubtful = log.progress(rollout).inconclusive
        if not any(log.has_passed(name, step) and name not in doubtful for name, step in steps.items()):
            continue
        if RolloutHealth(log, fleet, rollout).unhealthy:
            continue
        canaries = (failed.host for failed in log.failures if failed.rollout == rollout and failed.is_canary)
        if any(name in steps and not log.has_passed(name, steps[name]) for name in canaries):
            continue
        changes = (differences.between(_baseline(log, name, {rollout}), step.release) for name, step in steps.items())
        if limited and any(difference.all & limited for difference in changes):
            continue
        if any(_holds_more_than_is_named(log, fleet.inventory[name], step) for name, step in steps.items()):
            continue
        if any(_may_yet_be_outside(log, fleet, fleet.inventory[name], step) for name, step in steps.items()):
            continue
        began = next(iter(steps.values())).began
        listed = [*began.releases, *log.joins] if began else [*log.pasts, *log.joins]
        # A host that is not in this inventory may have a ring of its own.
        others = {name for name in listed if name not in steps and any(s.rollout == rollout for s in log.recent(name))}
        draft.add(Stable, rollout=rollout, but=sorted(others))
